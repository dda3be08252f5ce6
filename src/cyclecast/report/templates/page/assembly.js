const LINE = 20, DEEPEST = 8, WIDEST_TEXT = 52, WIDEST_MARK = 46;

// A function's instructions, each beside its cycles, its part in the bottleneck and its source line.
class Assembly {
  constructor(code, page, choose, follow) {
    Object.assign(this, { code, page, choose, follow, rows: [], firstRows: [] });
    this.depths = new Uint16Array(code.blocks.length);
    for (const loop of code.loops) for (const block of loop.blocks) this.depths[block]++;
    const headed = new Map(code.loops.map(loop => [loop.header, loop]));
    code.blocks.forEach((block, index) => {
      this.firstRows.push(this.rows.length);
      if (headed.has(index)) this.rows.push({ index, loop: headed.get(index) });
      this.rows.push({ index });
      let offset = 0;
      block.texts.split("\n").forEach((text, position) => {
        this.rows.push({ index, text, position, offset });
        offset += block.sizes[position] ?? 0;
      });
    });

    this.hasShares = code.blocks.some(block => block.shares);
    this.hasSource = code.blocks.some(block => block.lines?.some(Boolean));
    const widths = {
      gutter: 6 + 7 * Math.min(DEEPEST, largest(this.depths, depth => depth)),
      address: code.blocks.at(-1).address.length + 4,
      text: Math.min(WIDEST_TEXT, largest(this.rows, row => row.text?.length)) + 3,
      mark: Math.min(WIDEST_MARK, largest(code.blocks.flatMap(b => Object.values(b.marks ?? {})), m => m.length)),
    };
    const mark = widths.mark && 6.4 * widths.mark + 12;
    const least = widths.gutter + 7.6 * (8 + widths.address + widths.text) + mark + 240 * this.hasSource;
    this.node = styled(element("div", "assembly"), {
      gutter: `${widths.gutter}px`,
      address: `${widths.address}ch`,
      text: `${widths.text}ch`,
      mark: `${mark}px`,
      width: `${least}px`,
    });
    this.node.tabIndex = 0;
    this.window = new RowWindow(this.node, LINE, row => this.drawRow(this.rows[row]));
    this.node.addEventListener("pointerover", ({ target }) => {
      const line = target.closest(".row")?.dataset.line;
      for (const row of this.window.rows.children) row.classList.toggle("same-line", !!line && row.dataset.line === line);
    });
  }

  show(chosen, scrolls) {
    this.chosen = chosen;
    this.window.refill(this.rows.length);
    const fits = this.rows.length * LINE <= this.node.clientHeight;
    if (scrolls) this.window.scrollTo(fits ? 0 : this.firstRows[chosen] - 1);
  }

  drawRow(row) {
    const { index, loop, text } = row, block = this.code.blocks[index];
    const gutter = styled(element("span", "gutter"), { depth: `${7 * Math.min(DEEPEST, this.depths[index])}px` });
    let node;
    if (text === undefined) {
      const said = loop ? loop.story.title : block.facts;
      const classes = `row heading${loop ? " loop" : ""}${index === this.chosen ? " chosen" : ""}`;
      node = element("div", classes, gutter, hinted(element("span", "", said), said));
    } else {
      node = this.drawInstruction(block, row, gutter);
    }
    node.addEventListener("click", () => index !== this.chosen && getSelection().isCollapsed && this.choose(index));
    return node;
  }

  drawInstruction(block, { text, position, offset }, gutter) {
    const cycles = block.shares?.[position], mark = block.marks?.[position], line = block.lines?.[position];
    const share = element("span", "share", cycles && cycles.toFixed(cycles < 100 ? 2 : 0));
    if (cycles) withBar(share, cycles / Math.max(1, largest(block.shares, each => each)));
    const calls = block.callee !== undefined && position === block.sizes.length - 1;
    const followCall = event => {
      event.stopPropagation();
      this.follow(block.callee);
    };
    const node = element(
      "div",
      `row${mark ? (block.is_chain ? " chain" : " busy") : ""}`,
      gutter,
      this.hasShares && hinted(share, cycles && "cycles of its loop's or block's figure"),
      element("span", "address", (BigInt(`0x${block.address}`) + BigInt(offset)).toString(16)),
      hinted(element("span", "text", calls ? button("", followCall, text) : text), text.length > WIDEST_TEXT && text),
      hinted(element("span", "mark", mark), mark),
    );
    if (!this.hasSource) return node;
    const source = node.appendChild(element("span", "source"));
    if (line) node.dataset.line = line;
    if (line && line !== block.lines[position - 1]) {
      const [name, file, content] = this.page.lines[line - 1];
      hinted(filled(source, "", [hinted(element("span", "soft", name), file), content]), content);
    }
    return node;
  }
}

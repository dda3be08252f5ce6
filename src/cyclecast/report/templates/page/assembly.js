const LINE = 20, DEEPEST = 8, WIDEST_TEXT = 52, WIDEST_MARK = 60, WIDEST_PORTS = 18;
const TIMING_TITLES = ["latency", "thruput", "slots", "ports"];

// A function's instructions, each beside its cycles, its part in the bottleneck and its source line.
class Assembly {
  // Where `room`, in pixels, is too little for a column of source, each line goes above its instructions.
  // With less still, the table's figures are only hints.
  constructor(code, page, room, choose, follow) {
    Object.assign(this, { code, page, choose, follow, rows: [], firstRows: [] });
    const { blocks } = code;
    this.depths = new Uint16Array(blocks.length);
    for (const loop of code.loops) for (const block of loop.blocks) this.depths[block]++;
    const texts = blocks.map(block => block.texts.split("\n"));
    const marks = blocks.flatMap((block, index) => Object.entries(block.marks ?? {}).map(([at, mark]) => [texts[index][at], mark]));
    const lines = blocks.flatMap(block => block.lines ?? []).filter(Boolean);
    const gutter = 6 + 7 * Math.min(DEEPEST, largest(this.depths, depth => depth));
    const address = blocks.at(-1).address.length + 4;
    const text = Math.min(WIDEST_TEXT, largest(texts.flat(), each => each.length)) + 3;
    const mark = marks.length && 6.4 * Math.min(WIDEST_MARK, largest(marks, ([, each]) => each.length)) + 12;
    const timings = blocks.flatMap(block => block.timings ?? []).filter(Boolean);
    const ports = 2 + Math.min(WIDEST_PORTS, Math.max(5, largest(timings, each => page.timings[each - 1][3].length)));
    const least = gutter + 7.6 * (8 + address + text), timing = 7.6 * (ports + 21);
    this.hasTimings = timings.length > 0 && room >= least + timing + Math.min(mark, 150);
    const isNarrow = room < least + (this.hasTimings && timing) + mark + (lines.length && 260);
    this.hasShares = blocks.some(block => block.shares);
    this.hasColumn = !isNarrow && lines.length > 0;

    const headed = new Map(code.loops.map(loop => [loop.header, loop]));
    blocks.forEach((block, index) => {
      this.firstRows.push(this.rows.length);
      if (headed.has(index)) this.rows.push({ index, loop: headed.get(index) });
      this.rows.push({ index });
      let offset = 0;
      texts[index].forEach((text, position) => {
        const line = block.lines?.[position], opens = line !== block.lines?.[position - 1] && line;
        if (isNarrow && opens) this.rows.push({ index, line });
        this.rows.push({ index, text, position, offset, line, opens });
        offset += block.sizes[position];
      });
    });
    this.node = styled(element("div", isNarrow ? "assembly narrow" : "assembly"), {
      gutter: `${gutter}px`,
      address: `${address}ch`,
      text: `${isNarrow ? largest(marks, ([each]) => each.length) + 2 : text}ch`,
      mark: `${mark}px`,
      ports: `${ports}ch`,
      place: `${Math.min(20, largest(lines, line => page.lines[line - 1][0].length))}ch`,
    });
    this.node.tabIndex = 0;
    if (this.hasTimings) this.node.append(this.drawTitles());
    this.window = new RowWindow(this.node, LINE, row => this.drawRow(this.rows[row]));
    this.node.addEventListener("pointerover", ({ target }) => {
      const line = target.closest(".row")?.dataset.line;
      for (const row of this.window.rows.children) row.classList.toggle("same-line", !!line && row.dataset.line === line);
    });
  }

  show(chosen, scrolls) {
    this.chosen = chosen;
    this.window.refill(this.rows.length);
    const fits = (this.rows.length + this.hasTimings) * LINE <= this.node.clientHeight;
    if (scrolls) this.window.scrollTo(fits ? 0 : this.firstRows[chosen] - 1);
  }

  drawRow(row) {
    const { index, loop, text } = row, block = this.code.blocks[index];
    const gutter = styled(element("span", "gutter"), { depth: `${7 * Math.min(DEEPEST, this.depths[index])}px` });
    let node;
    if (text === undefined && row.line) {
      node = element("div", "row", gutter, this.drawSource(row.line));
    } else if (text === undefined) {
      const said = loop ? loop.story.title : block.facts;
      const classes = `row heading${loop ? " loop" : ""}${index === this.chosen ? " chosen" : ""}`;
      node = element("div", classes, gutter, hinted(element("span", "", said), said));
    } else {
      node = this.drawInstruction(block, row, gutter);
    }
    if (row.line) node.dataset.line = row.line;
    node.addEventListener("click", () => index !== this.chosen && getSelection().isCollapsed && this.choose(index));
    return node;
  }

  drawInstruction(block, { text, position, offset, opens }, gutter) {
    const cycles = block.shares?.[position], mark = block.marks?.[position];
    const share = element("span", "share", cycles && cycles.toFixed(cycles < 100 ? 2 : 0));
    if (cycles) withBar(share, cycles / Math.max(1, largest(block.shares, each => each)));
    const calls = block.callee !== undefined && position === block.sizes.length - 1;
    const timing = this.page.timings[(block.timings?.[position] ?? 0) - 1];
    const facts = !this.hasTimings && timing && TIMING_TITLES.flatMap((title, at) => (timing[at] ? `${title} ${timing[at]}` : [])).join(", ");
    const followCall = event => {
      event.stopPropagation();
      this.follow(block.callee);
    };
    const node = element(
      "div",
      `row${mark ? (block.links?.includes(position) ? " chain" : " busy") : ""}`,
      gutter,
      this.hasShares && hinted(share, cycles && "cycles of the figure of its loop, call or block"),
      this.hasTimings && this.drawTiming(timing),
      element("span", "address", (BigInt(`0x${block.address}`) + BigInt(offset)).toString(16)),
      hinted(element("span", "text", calls ? button("", followCall, text) : text), [text.length > WIDEST_TEXT && text, facts].filter(Boolean).join(": ")),
      hinted(element("span", "mark", mark), mark),
    );
    if (this.hasColumn) node.append(this.drawSource(opens));
    return node;
  }

  drawTiming(cells = []) {
    return hinted(element("span", "timing", ...TIMING_TITLES.map((_, index) => element("span", "", cells[index]))), cells.at(-1));
  }

  drawTitles() {
    return element("div", "row titles", element("span", "gutter"), element("span", "share", "cycles"), this.drawTiming([...TIMING_TITLES, ""]));
  }

  drawSource(line) {
    if (!line) return element("span", "source");
    const [name, file, content] = this.page.lines[line - 1];
    return hinted(element("span", "source", hinted(element("span", "soft", name), file), content), content);
  }
}

const ROW = 24;
const textOf = cell => (typeof cell === "string" ? cell : cell[1]);
const keyOf = cell => (typeof cell === "string" ? cell.toLowerCase() || null : cell[0]);

// The tabs at the top: sortable, searchable rows, one of which is open below.
class Lists {
  constructor(lists, open) {
    const byId = id => document.getElementById(id);
    Object.assign(this, { open, scroller: byId("list"), search: byId("search"), matches: byId("matches") });
    this.head = this.scroller.appendChild(element("div", "head"));
    this.window = new RowWindow(this.scroller, ROW, index => this.drawRow(this.shown[index]));
    this.tabs = lists.map(list => {
      const count = element("small", "", list.rows.length.toLocaleString("en"));
      list.tab = button("", () => this.show(list), list.title, count);
      list.tab.role = "tab";
      return byId("tabs").appendChild(list.tab);
    });
    const fitting = Math.max(4, Math.floor(innerHeight / 5 / ROW));
    const rows = Math.min(fitting, largest(lists, list => list.rows.length));
    this.scroller.style.height = `${(rows + 1) * ROW + (rows === fitting ? ROW / 2 : 4)}px`;
    this.search.addEventListener("input", () => this.arrange());
    addEventListener("keydown", event => this.press(event));
    this.show(lists[0]);
  }

  show(list) {
    this.list = list;
    for (const tab of this.tabs) tab.ariaSelected = String(tab === list.tab);
    list.used ??= this.measure(list);
    const tracks = list.used.map(({ width, grows }) => (grows ? `minmax(${width}px, 1fr)` : `${width}px`));
    const width = list.used.reduce((sum, column) => sum + column.width, 0);
    styled(this.scroller, { columns: tracks.join(" "), width: `${width}px` });
    this.arrange();
  }

  measure({ columns, rows }) {
    return columns.flatMap((column, index) => {
      const longest = largest(rows, row => textOf(row.cells[index]).length);
      if (!longest && index) return [];
      const isFigure = rows.some(row => typeof row.cells[index] !== "string");
      const grows = !index || longest > 36;
      const width = grows ? 170 : 22 + Math.max(8.4 * longest, 7.2 * column.title.length + 12);
      // A few huge figures would leave every other bar empty.
      const keys = column.has_bars ? rows.map(row => keyOf(row.cells[index]) ?? 0).sort((a, b) => b - a) : [];
      const full = column.title.startsWith("Cycles") ? keys[Math.floor(keys.length / 100)] : keys[0];
      return { ...column, index, isFigure, grows, width, full };
    });
  }

  arrange() {
    const { list } = this;
    const words = this.search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const text = row => (row.text ??= row.cells.map(textOf).join("\n").toLowerCase());
    this.shown = list.rows.filter(row => words.every(word => text(row).includes(word)));
    if (list.order) {
      const { index, sign } = list.order;
      const keyed = this.shown.map(row => [keyOf(row.cells[index]), row]);
      keyed.sort(([a], [b]) => (a === null) - (b === null) || sign * ((a > b) - (a < b)));
      this.shown = keyed.map(([, row]) => row);
    }
    const counts = [this.shown, list.rows].map(rows => rows.length.toLocaleString("en"));
    this.matches.value = words.length ? counts.join(" of ") : "";
    this.head.replaceChildren(...list.used.map(column => this.drawTitle(column)));
    this.scroller.scrollTop = 0;
    this.choose(this.shown.includes(this.chosen) ? this.chosen : this.shown[0]);
  }

  drawTitle({ title, hint, index, isFigure }) {
    const { order } = this.list;
    const sort = () => {
      this.list.order = { index, sign: order?.index === index ? -order.sign : isFigure ? -1 : 1 };
      this.arrange();
    };
    const node = hinted(button(isFigure ? "figure" : "", sort, title), hint);
    node.role = "columnheader";
    if (order?.index === index) node.ariaSort = order.sign > 0 ? "ascending" : "descending";
    return node;
  }

  drawRow(row) {
    const cells = this.list.used.map(({ index, isFigure, grows, full }) => {
      const cell = row.cells[index];
      const node = hinted(element("span", isFigure ? "figure" : "", textOf(cell)), grows && textOf(cell));
      node.role = "gridcell";
      return full ? withBar(node, Math.min(1, keyOf(cell) / full)) : node;
    });
    const node = element("div", `row ${row.tone ?? ""}`, ...cells);
    Object.assign(node, { role: "row", ariaSelected: String(row === this.chosen) });
    node.addEventListener("click", () => this.choose(row));
    return node;
  }

  choose(row) {
    const isNew = row !== this.chosen || !row;
    this.chosen = row;
    this.window.refill(this.shown.length);
    if (isNew) this.open(row);
  }

  press(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "/" && event.target !== this.search) {
      this.search.select();
    } else if (step && !event.target.closest(".pane")) {
      const index = this.shown.indexOf(this.chosen) + step;
      if (this.shown[index]) this.choose(this.shown[index]);
      const { scrollTop, clientHeight } = this.scroller;
      this.scroller.scrollTop = Math.min(index * ROW, Math.max(scrollTop, (index + 2) * ROW - clientHeight));
    } else {
      return;
    }
    event.preventDefault();
  }
}

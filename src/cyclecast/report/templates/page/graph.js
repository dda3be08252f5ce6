const LEGIBLE = 0.5, LEAST_OPENING = 0.8; // scales
const MOST_BLOCKS = 80, NEIGHBOURS = 40; // of a larger function, only the selection's neighbours are drawn at first

function segmentPath({ start, end, isBack }) {
  const half = NODE.height / 2, way = isBack ? -1 : 1;
  if (start === end) {
    const x = start.x + NODE.width / 2, { y } = start;
    return `M${x} ${y + 9}c22 8 22-26 0-18m6-5l-6 5 7 3`;
  }
  // An edge meets a block off centre, on the side that it comes from; a back edge further out still.
  const port = (vertex, other) => {
    const lean = Math.max(-18, Math.min(18, (other.x - vertex.x) / 4));
    return vertex.x + (vertex.isLane ? 0 : isBack ? (other.x < vertex.x - 20 ? -28 : 28) : lean);
  };
  const x1 = port(start, end), y1 = start.y + way * half, x2 = port(end, start), y2 = end.y - way * half;
  const middle = (y1 + y2) / 2;
  const ending = end.isLane ? `v${way * NODE.height}` : `m-3.5 ${-5 * way}l3.5 ${5 * way} 3.5 ${-5 * way}`;
  return `M${x1} ${y1}C${x1} ${middle} ${x2} ${middle} ${x2} ${y2}${ending}`;
}

// A function's control flow. Only what is in view is drawn.
class Graph {
  constructor(code, meaning, choose) {
    Object.assign(this, { code, meaning, hottest: largest(code.blocks, block => block.heat) });
    this.isWhole = code.blocks.length <= MOST_BLOCKS;
    this.legend = element("div", "legend");
    this.svg = shape("svg", "", { role: "img", "aria-label": "Control-flow graph" });
    const zoom = element(
      "div",
      "zoom",
      hinted(button("", () => this.zoom(1.4), "+"), "Zoom in (Ctrl and the wheel)"),
      hinted(button("", () => this.zoom(1 / 1.4), "−"), "Zoom out"),
      hinted(button("", () => this.showAll(), "all"), "Show the whole function"),
    );
    this.node = element("div", "graph", this.svg, zoom, this.legend);
    new ResizeObserver(() => this.redraw()).observe(this.node);
    this.svg.addEventListener("wheel", event => {
      event.preventDefault();
      if (event.ctrlKey || event.metaKey) this.zoom(Math.exp(-Math.max(-40, Math.min(40, event.deltaY)) / 150));
      else this.move(event.deltaX, event.deltaY);
    }, { passive: false });
    this.svg.addEventListener("pointerdown", event => {
      this.press = { block: event.target.closest(".node")?.dataset.block, travel: 0 };
      this.svg.setPointerCapture(event.pointerId);
    });
    this.svg.addEventListener("pointermove", ({ movementX, movementY }) => {
      if (!this.press) return;
      this.press.travel += Math.hypot(movementX, movementY);
      this.move(-movementX, -movementY);
    });
    this.svg.addEventListener("lostpointercapture", () => {
      if (this.press.block && this.press.travel < 5) choose(Number(this.press.block));
      this.press = null;
    });
  }

  arrange(part, least) {
    const total = this.code.blocks.length;
    this.layout = layOut(this.code, part);
    this.legend.textContent = this.meaning + (part.length < total ? `; ${part.length} of ${total.toLocaleString("en")} blocks` : "");
    this.fit(least);
  }

  showAll() {
    if (this.isWhole) return this.fit(0);
    this.isWhole = true;
    this.arrange([...this.code.blocks.keys()], 0);
  }

  fit(least) {
    const { left, right, top, bottom } = this.layout, { clientWidth, clientHeight } = this.node;
    const scale = Math.min(1.1, clientWidth / (right - left + GAP), (clientHeight - 30) / (bottom - top));
    this.view = { x: (left + right) / 2, y: (top + bottom + 20) / 2, scale: Math.max(least, scale, 0.002) };
    this.redraw();
  }

  // Select a block, and bring it into view.
  show(chosen, loop) {
    const { code } = this, isDrawn = block => this.layout?.nodes.has(block);
    if (this.isWhole ? !this.layout : ![chosen, ...code.blocks[chosen].successors].every(isDrawn)) {
      this.arrange(this.isWhole ? [...code.blocks.keys()] : neighbourhood(code, chosen, loop, NEIGHBOURS), LEAST_OPENING);
    }
    if (this.view.scale < LEGIBLE) this.view.scale = LEAST_OPENING;
    this.chosen = chosen;
    const { view, layout } = this, { x, y } = layout.nodes.get(chosen);
    const width = this.node.clientWidth / view.scale / 2, height = this.node.clientHeight / view.scale / 2;
    const within = (wanted, low, high, half) => Math.max(low + half, Math.min(high - half, wanted));
    if (Math.abs(x - view.x) > width - NODE.width / 2) view.x = within(x, layout.left, layout.right, width);
    if (Math.abs(y - view.y) > height - LAYER / 2) view.y = within(y, layout.top, layout.bottom + 30, height);
    this.draw();
  }

  zoom(factor) {
    this.view.scale = Math.max(0.002, Math.min(3, this.view.scale * factor));
    this.move(0, 0);
  }

  move(right, down) {
    const { view, layout } = this;
    view.x = Math.max(layout.left, Math.min(layout.right, view.x + right / view.scale));
    view.y = Math.max(layout.top, Math.min(layout.bottom, view.y + down / view.scale));
    this.redraw();
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      this.draw();
    });
  }

  draw() {
    const { x, y, scale } = this.view, { nodes, edges, segments } = this.layout;
    const width = this.node.clientWidth / scale, height = this.node.clientHeight / scale;
    this.svg.setAttribute("viewBox", `${x - width / 2} ${y - height / 2} ${width} ${height}`);
    const meets = (a, b, centre, size) => Math.min(a, b) < centre + size / 2 + 80 && Math.max(a, b) > centre - size / 2 - 80;
    const isSeen = ({ start, end }) => meets(start.x, end.x, x, width) && meets(start.y, end.y, y, height);

    const near = new Set();
    for (const edge of edges) {
      if (edge.from !== this.chosen && edge.to !== this.chosen) continue;
      for (let each = edge.first; each && !near.has(each); each = each.end.onward) near.add(each);
    }
    const paths = { "": [], back: [], near: [], "near back": [] };
    for (const segment of scale > 0.08 ? segments : near) {
      if (!isSeen(segment)) continue;
      const kind = [near.has(segment) && "near", segment.isBack && "back"].filter(Boolean).join(" ");
      paths[kind].push((segment.path ??= segmentPath(segment)));
    }
    const drawn = document.createDocumentFragment();
    for (const kind in paths) drawn.append(shape("path", kind, { d: paths[kind].join("") }));
    nodes.forEach((node, index) => isSeen({ start: node, end: node }) && drawn.append(this.drawNode(index)));
    this.svg.replaceChildren(drawn);
  }

  drawNode(index) {
    const block = this.code.blocks[index], { x, y } = this.layout.nodes.get(index);
    const classes = `node${index === this.chosen ? " chosen" : ""}${block.heat === null ? " unpriced" : ""}`;
    const box = { x: x - NODE.width / 2, y: y - NODE.height / 2, ...NODE, rx: 6 };
    const node = shape("g", classes, { "data-block": index }, shape("rect", "", box));
    if (this.view.scale > LEGIBLE) {
      node.append(
        shape("text", "", { x, y: y - 3 }, block.address.slice(-10)),
        shape("text", "", { x, y: y + 11 }, block.label),
        shape("title", "", {}, block.facts),
      );
    }
    return styled(node, { heat: `${Math.round(100 * (block.heat / this.hottest || 0) ** 0.7)}%` });
  }
}

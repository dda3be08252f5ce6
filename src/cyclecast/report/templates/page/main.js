const withCode = text => text.split("`").map((part, index) => (index % 2 ? element("code", "", part) : part));

// One function: what it costs, what limits the selected loop, its graph and its assembly.
class Pane {
  constructor(page, node, { code, block, caption }) {
    Object.assign(this, { page, caption, node });
    if (page.codes[code]?.blocks.length) this.open(code, block);
    else this.node.append(element("p", "empty", caption || "There is no code to show."));
  }

  open(index, block) {
    const code = (this.code = this.page.codes[index]);
    const caption = this.caption && element("span", "caption", this.caption);
    const title = element("div", "", caption, hinted(element("h2", "", code.name), code.name), element("span", "soft", code.facts));
    this.story = element("div", "story");
    this.graph = new Graph(code, this.page.heat, chosen => this.choose(chosen, true));
    const room = 0.78 * this.node.clientWidth; // what the graph leaves
    this.assembly = new Assembly(code, this.page, room, chosen => this.choose(chosen, false), callee => this.open(callee));
    this.pipeline = element("div", "pipeline");
    const about = element("div", "about", title, element("p", "caveat", code.remarks.join("; ")));
    this.node.replaceChildren(about, this.story, this.graph.node, this.assembly.node, this.pipeline);
    this.choose(block ?? this.hottest(), true, block === undefined || block === null);
  }

  // The hottest block, or the header of its loop; one that is explained, if any is.
  hottest() {
    const { blocks } = this.code;
    const rank = block => (block.heat ?? 0) + (this.page.heat === "cycles" && block.marks ? 1e9 : 0);
    const best = blocks.reduce((best, block, index) => (rank(block) > rank(blocks[best]) ? index : best), 0);
    return this.loopOf(best)?.header ?? best;
  }

  loopOf(index) {
    return this.code.loops.findLast(loop => loop.blocks.includes(index));
  }

  // A function that is opened as a whole tells of its call.
  choose(index, scrolls, isWhole = false) {
    const block = this.code.blocks[index];
    const loop = this.loopOf(index), call = (isWhole || (!loop && block.shares)) && this.code.story;
    const story = call || (block.story ?? loop?.story) || { title: `block at 0x${block.address}, ${block.facts}` };
    const { title, summary = "", remarks = [] } = story;
    const toggle = button("toggle", () => {
      this.showsPipeline = !this.showsPipeline;
      this.choose(index, true, isWhole);
    }, this.showsPipeline ? "Show the assembly" : story.timeline ? "Show units and timeline" : "Show units");
    const isShown = Boolean(this.showsPipeline && story.pressure);
    this.node.classList.toggle("shows-pipeline", isShown);
    this.pipeline.replaceChildren(...(isShown ? drawPipeline(story) : []));
    this.story.replaceChildren(
      ...(story.pressure ? [toggle] : []),
      element("strong", "", title),
      element("p", "", ...withCode(summary)),
      ...remarks.map(remark => element("p", "soft", ...withCode(remark))),
    );
    this.graph.show(index, this.loopOf(index));
    this.assembly.show(index, scrolls);
  }
}

async function start() {
  const text = atob(document.getElementById("data").textContent), bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  const page = await new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
  const panes = document.getElementById("panes");
  new Lists(page.lists, row => {
    document.getElementById("remarks").replaceChildren(spelled((row?.remarks ?? []).join("; ")));
    const shown = row?.panes ?? [{ code: null, caption: "There is no row to show." }];
    panes.replaceChildren(...shown.map(() => element("section", "pane card")));
    shown.forEach((pane, index) => new Pane(page, panes.children[index], pane));
  });
}

start();

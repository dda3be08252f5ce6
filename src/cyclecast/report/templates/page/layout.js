// A layered layout. Back edges are turned round, and a long edge passes each layer in a lane, which all
// edges to one block share: that keeps a switch of a thousand cases as small as its blocks.
const NODE = { width: 78, height: 34 };
const LAYER = 62, GAP = 16, LANE = 10, SWEEPS = 4, MOST_LANES = 400000, HUB = 8;

function search(blocks, entry) {
  const state = new Uint8Array(blocks.length), order = [], edges = [];
  for (const root of [entry, ...blocks.keys()]) {
    const stack = state[root] ? [] : [[root, 0]];
    while (stack.length) {
      const top = stack.at(-1), [from] = top, to = blocks[from].successors[top[1]++];
      state[from] = 1;
      if (to === undefined) {
        state[from] = 2;
        order.push(stack.pop()[0]);
      } else {
        edges.push({ from, to, isBack: state[to] === 1 });
        if (!state[to]) stack.push([to, 0]);
      }
    }
  }
  return { order: order.reverse(), edges };
}

// The places nearest to those wanted that keep the layer's order and spacing: pool adjacent violators.
function settle(layer, wanted) {
  const pools = [];
  let offset = 0;
  layer.forEach((vertex, index) => {
    if (index) offset += (layer[index - 1].width + vertex.width) / 2;
    vertex.x = offset;
    const weight = vertex.isLane ? 2 : 1;
    const pool = { sum: weight * (wanted[index] - offset), weight, count: 1 };
    while (pools.length && pools.at(-1).sum / pools.at(-1).weight > pool.sum / pool.weight) {
      const before = pools.pop();
      for (const field in pool) pool[field] += before[field];
    }
    pools.push(pool);
  });
  let index = 0;
  for (const { sum, weight, count } of pools) {
    for (let left = count; left; left--) layer[index++].x += sum / weight;
  }
}

function sweep(layers, side, reorders) {
  for (const layer of side === "above" ? layers : layers.toReversed()) {
    for (const vertex of layer) {
      const near = vertex[side];
      vertex.wanted = near.length ? near.reduce((sum, other) => sum + other.x, 0) / near.length : vertex.x;
    }
    if (reorders) layer.sort((a, b) => a.wanted - b.wanted);
    settle(layer, layer.map(vertex => vertex.wanted));
  }
}

// The blocks nearest to one, whichever way the edges run; those of its loop come first.
function neighbourhood({ blocks }, centre, loop, most) {
  const near = blocks.map(block => [...block.successors]);
  blocks.forEach((block, from) => block.successors.forEach(to => near[to].push(from)));
  const found = new Set([centre, ...(loop?.blocks.length <= most ? loop.blocks : [])]);
  for (const block of found) {
    const isHub = block !== centre && near[block].length > HUB;
    for (const other of isHub ? [] : near[block]) if (found.size < most) found.add(other);
  }
  return [...found].sort((a, b) => a - b);
}

// Lays out the blocks that `part` lists. The result is indexed as the function's blocks are.
function layOut(code, part) {
  const places = new Map(part.map((block, index) => [block, index]));
  const within = block => code.blocks[block].successors.filter(to => places.has(to)).map(to => places.get(to));
  const layout = layOutAll(part.map(block => ({ successors: within(block) })), places.get(code.entry) ?? 0);
  const edges = layout.edges.map(edge => ({ ...edge, from: part[edge.from], to: part[edge.to] }));
  return { ...layout, edges, nodes: new Map(part.map((block, index) => [block, layout.nodes[index]])) };
}

function layOutAll(blocks, entry) {
  const { order, edges } = search(blocks, entry);
  const ranks = new Int32Array(blocks.length), leaving = blocks.map(() => []);
  for (const edge of edges) if (!edge.isBack) leaving[edge.from].push(edge.to);
  for (const from of order) for (const to of leaving[from]) ranks[to] = Math.max(ranks[to], ranks[from] + 1);

  const layers = [], lanes = new Map();
  const add = (rank, width, isLane) => {
    const vertex = { rank, width, isLane, x: 0, y: rank * LAYER, above: [], below: [] };
    (layers[rank] ??= []).push(vertex);
    return vertex;
  };
  const join = (upper, lower) => {
    upper.below.push(lower);
    lower.above.push(upper);
  };
  const nodes = blocks.map((block, index) => add(ranks[index], NODE.width + GAP, false));
  // Each vertex on the way to a block knows the next, so that a shared lane is stored and drawn once.
  const segments = [];
  for (const edge of edges) {
    const { from, to, isBack } = edge, step = isBack ? -1 : 1;
    let vertex = nodes[from];
    if (from === to) vertex.width += GAP;
    for (let isNew = true; isNew; ) {
      const rank = vertex.rank + step, key = `${to} ${rank}`;
      const arrives = from === to || rank === ranks[to] || (lanes.size > MOST_LANES && !lanes.has(key));
      isNew = !arrives && !lanes.has(key);
      if (isNew) lanes.set(key, add(rank, LANE, true));
      const next = arrives ? nodes[to] : lanes.get(key);
      const segment = { start: vertex, end: next, isBack };
      segments.push(segment);
      if (vertex.isLane) vertex.onward = segment;
      else edge.first = segment;
      if (from !== to) isBack ? join(next, vertex) : join(vertex, next);
      vertex = next;
    }
  }
  for (let pass = 0; pass < 2 * SWEEPS; pass++) sweep(layers, pass % 2 ? "below" : "above", true);
  for (const side of ["above", "below", "above"]) sweep(layers, side, false);

  const left = layers.reduce((least, [first]) => Math.min(least, first.x - first.width / 2), Infinity);
  const right = layers.reduce((most, layer) => Math.max(most, layer.at(-1).x + layer.at(-1).width / 2), left);
  return { nodes, edges, segments, left, right, top: -LAYER / 2, bottom: (layers.length - 0.5) * LAYER };
}

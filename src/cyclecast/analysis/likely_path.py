"""The likely path through a function, and through one iteration of each loop.

Each level of nesting is a graph without cycles once its inner loops are single nodes and its back edges are
ends. One pass from the last node to the first gives every node the score of its best way to an end.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from cyclecast.analysis.blocks import Graph
from cyclecast.analysis.components import components
from cyclecast.analysis.dominators import Search
from cyclecast.analysis.loops import Nest
from cyclecast.analysis.program import Block
from cyclecast.isa import backend

_END = -1  # a return, or the way back to the header
# Each consideration outweighs any amount of those after it.
_DEAD_END = -(1 << 120)
_COLD = -(1 << 90)
_VECTOR_BYTE = 1 << 40
_LOOP = 1
_SMALL_LOOP = 32  # blocks

Edge = tuple[int, int]
Edges = Sequence[list[int]] | dict[int, list[int]]


def straight_path(graph: Graph, search: Search) -> list[int]:
    """The likely path of a function that has no cycles."""
    edges = [block.successors for block in graph.blocks]
    for node in graph.exits:
        edges[node] = [*edges[node], _END]
    return _best_path(graph.entry, search.postorder, edges, dict.fromkeys(graph.cold, _COLD))


def rare_arms(reader: Any, graph: Graph, nest: Nest, unlikely: set[Edge]) -> set[Edge]:
    """The edges within small innermost loops that the compiler's habits show to be seldom taken."""
    found, outer = set(), {loop.parent for loop in nest.loops}
    for index, loop in enumerate(nest.loops):
        if not 2 < len(loop.blocks) <= _SMALL_LOOP or index in outer:
            continue
        members = set(loop.blocks) - {loop.header}
        if not graph.cold.isdisjoint(members) or sum([bool(graph.blocks[at].callee) for at in members]) > 1:
            continue
        for node in loop.blocks:
            ways = graph.blocks[node].successors
            if len(ways) == 2 and members.issuperset(ways):
                rare = _rare_way(reader, graph.blocks, node)
                if rare is not None and (node, ways[not rare]) not in unlikely:
                    found.add((node, ways[rare]))
    return found


def _rare_way(reader: Any, blocks: list[Block], node: int) -> int | None:
    """A compiler puts the usual arm at the top of a loop, so a branch back to there is likely."""
    block = blocks[node]
    falls, taken = (reader.is_rare_arm(blocks[way].code) for way in block.successors)
    if falls != taken:
        return int(taken)
    if block.successors[1] > node:
        return None
    semantics = backend(reader.isa, "semantics")
    condition = semantics.meaning(semantics.decode(block.address, block.code)[0][-1]).condition
    return None if condition in (None, "mi") else 0  # few numbers are negative


def nested_paths(
    graph: Graph,
    search: Search,
    nest: Nest,
    vector_bytes: list[int],
    unlikely: Collection[Edge] = (),
) -> tuple[list[int], bool]:
    """Give each loop its path. Returns the function's, and whether that crosses an irreducible cycle."""
    loops = nest.loops
    levels = _levels(graph, search, nest, unlikely)
    worth = [_LOOP + _VECTOR_BYTE * width for width in vector_bytes]
    bonuses: dict[int | None, dict[int, int]] = {
        level: dict.fromkeys(graph.cold.intersection(edges), _COLD) for level, edges in levels.items()
    }
    for index in reversed(range(len(loops))):
        loop = loops[index]
        loop.path = _best_path(loop.header, list(levels[index]), levels[index], bonuses[index])
        loop.irreducible = bool(nest.irreducible) and _crosses_cycle(loop.path, levels[index])
        worth[index] += sum(max(bonuses[index].get(node, 0), 0) for node in loop.path)
        bonuses[loop.parent].setdefault(loop.header, worth[index])
    path = _best_path(graph.entry, list(levels[None]), levels[None], bonuses[None])
    return path, bool(nest.irreducible) and _crosses_cycle(path, levels[None])


def _levels(
    graph: Graph, search: Search, nest: Nest, unlikely: Collection[Edge]
) -> dict[int | None, dict[int, list[int]]]:
    """The edges of each loop's level (None is the function's), with nodes in postorder."""
    loops, innermost = nest.loops, nest.innermost
    levels: dict[int | None, dict[int, list[int]]] = defaultdict(dict)
    for node in search.postorder:
        level = innermost[node]
        levels[level][node] = []
        if level is not None and loops[level].header == node:
            levels[loops[level].parent][node] = []
    # Postorder puts a loop's later exits, its normal end among them, ahead of its early breaks.
    root, blocks, decided = search.root, graph.blocks, {node for node, _ in unlikely}
    for node in search.postorder:
        own = innermost[node]
        header, ways = -1 if own is None else loops[own].header, levels[own][node]
        for successor in blocks[node].successors:
            if root[successor] != root[node] or (node in decided and (node, successor) in unlikely):
                continue
            if innermost[successor] == own:
                ways.append(_END if successor == header else successor)
                continue
            level, source = own, node
            while level is not None and successor not in levels[level]:
                source, level = loops[level].header, loops[level].parent
            is_back = level is not None and successor == loops[level].header
            levels[level][source].append(_END if is_back else successor)
        if node in graph.exits and (node, _END) not in unlikely:
            level, source = innermost[node], node
            while level is not None:
                source, level = loops[level].header, loops[level].parent
            levels[None][source].append(_END)
    return levels


def _best_path(start: int, postorder: list[int], edges: Edges, bonus: dict[int, int]) -> list[int]:
    scores = {_END: 0}
    choices = {}
    for node in postorder:
        best, choice = _DEAD_END, None
        for successor in edges[node]:  # a tie goes to the first, which is the fall-through
            # There is no score yet along an edge that closes an irreducible cycle.
            if successor in scores and (choice is None or scores[successor] > best):
                best, choice = scores[successor], successor
        scores[node] = best + bonus[node] if node in bonus else best
        choices[node] = choice
    path = [start]
    while (following := choices[path[-1]]) is not None and following != _END:
        path.append(following)
    return path


def _crosses_cycle(path: list[int], edges: dict[int, list[int]]) -> bool:
    """Whether a node of `path` shares a strongly connected component with another."""
    number = {node: index for index, node in enumerate(edges)}
    forward = [[number[successor] for successor in edges[node] if successor != _END] for node in edges]
    on_path = {number[node] for node in path}
    return any(len(component) > 1 and not on_path.isdisjoint(component) for component in components(forward))

"""The likely path through a function, and through one iteration of each loop.

Each level of nesting is a graph without cycles once its inner loops are single nodes and its back edges are
ends. One pass from the last node to the first gives every node the score of its best way to an end.
"""

from collections import defaultdict
from collections.abc import Container, Sequence

from cyclecast.analysis.blocks import Graph
from cyclecast.analysis.components import components
from cyclecast.analysis.dominators import Search
from cyclecast.analysis.loops import Nest

_END = -1  # a return, or the way back to the header
# Each consideration outweighs any amount of those after it.
_DEAD_END = -(1 << 120)
_COLD = -(1 << 90)
_VECTOR_BYTE = 1 << 40
_LOOP = 1

Edges = Sequence[list[int]] | dict[int, list[int]]


def straight_path(graph: Graph, search: Search) -> list[int]:
    """The likely path of a function that has no cycles."""
    edges = [block.successors for block in graph.blocks]
    for node in graph.exits:
        edges[node] = [*edges[node], _END]
    return _best_path(graph.entry, search.postorder, edges, dict.fromkeys(graph.cold, _COLD))


def nested_paths(
    graph: Graph,
    search: Search,
    nest: Nest,
    vector_bytes: list[int],
    unlikely: Container[tuple[int, int]] = (),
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
    graph: Graph, search: Search, nest: Nest, unlikely: Container[tuple[int, int]]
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
    root, blocks = search.root, graph.blocks
    for node in search.postorder:
        own = innermost[node]
        header = -1 if own is None else loops[own].header
        for successor in blocks[node].successors:
            if root[successor] != root[node] or (unlikely and (node, successor) in unlikely):
                continue
            if innermost[successor] == own:
                levels[own][node].append(_END if successor == header else successor)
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
            score = scores.get(successor)  # none yet along an edge that closes an irreducible cycle
            if score is not None and (choice is None or score > best):
                best, choice = score, successor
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

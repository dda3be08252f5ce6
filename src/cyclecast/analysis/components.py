"""Strongly connected components, by Kosaraju's method and without recursion."""

from cyclecast.analysis.dominators import depth_first


def components(successors: list[list[int]]) -> list[list[int]]:
    """Every component, each before any that it leads to."""
    if len(successors) == 1:
        return [[0]]
    predecessors: list[list[int]] = [[] for _ in successors]
    for node, following in enumerate(successors):
        for successor in following:
            predecessors[successor].append(node)
    found, placed = [], set()
    for leader in reversed(depth_first(successors, 0).postorder) if successors else ():
        if leader not in placed:
            placed.add(leader)
            component = [leader]
            for node in component:
                fresh = set(predecessors[node]) - placed
                placed |= fresh
                component += fresh
            found.append(component)
    return found

"""Control flow and explanations for results that keep only their blocks' bytes, as a profile does."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from cyclecast.analysis.program import INDIRECT, Block, Function, Loop
from cyclecast.core.folder import Model
from cyclecast.core.lookup import find_model
from cyclecast.errors import CyclecastError
from cyclecast.explanation.api import why_unexplainable
from cyclecast.isa import backend, control

NO_TABLES = (
    "Graphs lack the edges of jumps through tables, and only innermost loops without calls are explained."
)


class Outline(NamedTuple):
    header: int
    depth: int
    blocks: Sequence[int]  # addresses


def rebuilt_function(
    name: str,
    address: int,
    isa: str,
    blocks: list[Block],
    outlines: Iterable[Outline],
    counts: Mapping[int, int],
) -> Function:
    """`blocks` are by address. A loop's path is empty unless it is plain: no call and no inner loop.

    A path takes the commoner side of each branch, by the `counts` of executions at each address.
    """
    numbers = {block.address: index for index, block in enumerate(blocks)}
    _connect(blocks, numbers, isa)
    function = Function(name, address, 0, blocks, [], [numbers.get(address, 0)], isa=isa)
    for header, depth, members in sorted(outlines, key=lambda outline: outline.depth):
        if header in numbers:
            inside = [numbers[member] for member in members if member in numbers]
            function.loops.append(Loop(numbers[header], inside, None, depth, []))
    headers = {loop.header for loop in function.loops}
    for loop in function.loops:
        path = _iteration(blocks, loop, counts)
        if headers.isdisjoint(path[1:]) and not any(blocks[index].callee for index in path):
            loop.path = path
    return function


def explaining_model(cpu: str, isa: str) -> Model | None:
    try:
        model = find_model(cpu, None, isa)
    except CyclecastError:  # the result came from a model folder
        return None
    return None if why_unexplainable(model) or model.card.isa != isa else model


def _connect(blocks: list[Block], numbers: Mapping[int, int], isa: str) -> None:
    offset, keyed = 0, []
    for block in blocks:  # blocks that lie end to end share a key, and so a reader
        keyed.append((block.address - offset, block))
        offset += len(block.code)
    for _, group in groupby(keyed, key=lambda pair: pair[0]):
        run = [block for _, block in group]
        reader = backend(isa, "control").Reader(b"".join(block.code for block in run), run[0].address)
        for block in run:
            _, kind, target = reader.run(block.address, bytearray(len(block.code)), block.address)
            following = [block.address + len(block.code)] * (kind <= control.LAST_TO_CONTINUE)
            following += [target] * (kind in (control.BRANCH, control.JUMP))
            block.successors = [numbers[each] for each in dict.fromkeys(following) if each in numbers]
            if control.CALL <= kind <= control.CALL_INDIRECT:
                block.callee = block.callee or INDIRECT


def _iteration(blocks: list[Block], loop: Loop, counts: Mapping[int, int]) -> list[int]:
    left, path = set(loop.blocks), [loop.header]
    while True:
        choices = [index for index in blocks[path[-1]].successors if index in left]
        if not choices:
            return []
        chosen = max(choices, key=lambda index: counts.get(blocks[index].address, 0))
        if chosen == loop.header:
            return path
        path.append(chosen)
        left.remove(chosen)

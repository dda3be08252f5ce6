"""What an account is made from, however the model is read."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cyclecast.analysis.program import Block
from cyclecast.explanation.result import Account, Bound, Link, Share
from cyclecast.isa import backend
from cyclecast.prediction.pricing import DECIMALS
from cyclecast.prediction.result import BlockCost, FunctionCost, LoopCost

ATOMIC = "atomic operations"
ONLY_A_BRANCH = "Only a branch, which a block's figure leaves out."
EACH = {"loop": "iteration", "block": "copy", "function": "call"}

# A block comes with its function's name, or its row's.
Subject = LoopCost | FunctionCost | tuple[str, BlockCost]


class Diagnosis(NamedTuple):
    bottleneck: Bound
    bounds: list[Bound]
    links: list[Link]
    shares: NDArray[np.floating] | list[float]  # for each instruction
    unforwarded: list[tuple[int, int]]  # (store, load)


class Timelines(NamedTuple):
    iterations: int | None = None  # in each; None for a few
    most: int | None = None  # accounts that get one, from the first


def cost_of(subject: Subject) -> LoopCost | FunctionCost | BlockCost:
    return subject[1] if isinstance(subject, tuple) else subject


def blank(
    kind: Literal["loop", "block", "function"],
    address: int,
    function: str,
    cost: LoopCost | BlockCost | FunctionCost,
) -> Account:
    return Account(
        kind=kind, address=address, function=function, cost=cost, summary="There is no figure to explain."
    )


def texts_of(isa: str, block: Block) -> list[tuple[int, str]]:
    """Each instruction's address and text."""
    lines = [
        (address, text) for address, _, text in backend(isa, "listing").listing(block.code, block.address)
    ]
    if block.callee:
        lines[-1] = lines[-1][0], f"{lines[-1][1]}  <{block.callee}>"
    return lines


def listed(isa: str, block: Block) -> list[Share]:
    return [Share(address=address, text=text, cycles=0.0) for address, text in texts_of(isa, block)]


def rounded(shares: Sequence[float], figure: float, decimals: int = DECIMALS) -> list[float]:
    """Scaled to add up to the figure, and still adding up to it once they are rounded."""
    unit = 10**decimals
    whole = round(figure * unit)
    scale = whole / (sum(shares) or 1)
    exact = [share * scale for share in shares]
    counts = list(map(int, exact))
    if missing := whole - sum(counts):
        for index in sorted(range(len(exact)), key=lambda i: counts[i] - exact[i])[: max(missing, 0)]:
            counts[index] += 1
    return [count / unit for count in counts]

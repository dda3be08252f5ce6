"""The result of `explain`. Instructions are named by their place in `Account.instructions`."""

from typing import Literal

from msgspec import Struct

from cyclecast.prediction.result import BlockCost, LoopCost, Prediction

Cause = Literal[
    "chain", "forwarding", "units", "width", "branch", "window", "stalls", "serial", "mix", "blocks"
]
Via = Literal["register", "address", "flags", "memory"]


class Share(Struct, kw_only=True, omit_defaults=True):
    """An instruction, and its part of the figure."""

    address: int
    text: str
    cycles: float
    file: str | None = None
    line: int | None = None
    source: str | None = None  # the text of that line


class Link(Struct, kw_only=True, omit_defaults=True):
    """A dependency. `cycles` runs from the producer's result to the consumer's, or is the stall's length."""

    producer: int
    consumer: int
    via: Via
    carrier: str  # a register's name, "flags" or "memory"
    iterations: int  # between the two
    cycles: float
    note: str | None = None


class Bound(Struct, kw_only=True):
    """One limit on the pace, and the cycles that it would take were there no other."""

    cause: Cause
    name: str
    cycles: float
    instructions: tuple[int, ...]


class Account(Struct, kw_only=True):
    """Where the cycles of one loop or block go."""

    kind: Literal["loop", "block"]
    address: int
    function: str  # or, for a table, which row
    cost: LoopCost | BlockCost  # as `predict` gives it
    summary: str
    bottleneck: Bound | None = None  # None where there is no figure to explain
    bounds: list[Bound] = []  # the other limits, the tightest first
    headroom: float | None = None  # cycles from the figure down to the first of those
    links: list[Link] = []  # the bottleneck's chain in order, or its stalls
    instructions: list[Share] = []
    elsewhere: float | None = 0.0  # cycles in callees and inner loops, which no share holds
    notes: list[str] = []


class Explanation(Prediction, kw_only=True):
    explained: list[Account]  # the costliest first
    omitted: int  # loops and blocks left out of it

    def __repr__(self) -> str:
        return f"<Explanation of {self.input} on {self.cpu}: {len(self.explained)} loops or blocks>"

"""What a label can be a label of, and where it can come from."""

from typing import Literal, get_args

Quantity = Literal["cycles", "energy"]
Definition = Literal["unrolled", "loop", "context"]
Source = Literal["measured", "simulated", "modelled"]

QUANTITIES: tuple[Quantity, ...] = get_args(Quantity)
DEFINITIONS: tuple[Definition, ...] = ("unrolled", "loop")  # those of a block on its own
IN_CONTEXT: Definition = "context"
SOURCES: tuple[Source, ...] = get_args(Source)
UNSTATED = "unattributed"  # the source on a card whose table gave none, which is never taken for measured

COLUMNS: dict[Quantity, str] = {"cycles": "cycles", "energy": "energy_nj"}
UNITS: dict[Quantity, str] = {"cycles": "cycles", "energy": "nJ"}
MEANINGS: dict[Definition, str] = {
    "unrolled": "steady state per copy of a block, without its final branch",
    "loop": "steady state per iteration, with the taken branch",
    "context": "cost of one execution inside a running program, with the final branch",
}

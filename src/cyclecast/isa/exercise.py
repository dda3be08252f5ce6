"""A loop's body that is made to show one fact about a core."""

from collections.abc import Mapping
from typing import NamedTuple

# Kinds of exercise. A chain's kind is "latency from X", "other_result from X" or "flags_result from X".
THROUGHPUT, SLOTS, CONFLICT, MIX, ROUND_TRIP, REPEATS, FIGURE = (
    "throughput",
    "slots",
    "conflict",
    "mix",
    "round trip",
    "repeats",
    "figure",
)
# What may run beside a form, apart from a unit's blocker and a move such as "general to vector".
IDLE = "idle slots"  # an instruction that takes an issue slot and no port
STEP = "steps"  # one cycle of a chain
ELEMENTS = "elements"  # that a string instruction goes over


class Exercise(NamedTuple):
    pieces: list[bytes]  # its instructions
    kind: str
    subject: str  # the name of a form's row or of a core's figure
    copies: int  # of the subject
    beside: Mapping[str, int]  # what else one iteration holds, and how many

    @property
    def code(self) -> bytes:
        return b"".join(self.pieces)


class Unit(NamedTuple):
    """A kind of work that some ports do."""

    blockers: tuple[str, ...]  # forms that keep those ports busy; the first that a CPU has is used
    within: str | None = None  # the unit that its ports usually belong to
    also: str | None = None  # a unit that its blocker needs too

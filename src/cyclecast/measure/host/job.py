"""What an instruction set's stub builder hands to the runner."""

from collections.abc import Sequence
from dataclasses import dataclass

from cyclecast.labels.kinds import DEFINITIONS

UNROLLED, LOOP = DEFINITIONS
ROUNDS = 8
MOST_PAGES = 48
MOST_BLOCK_BYTES = 1 << 16
COUNTERS = -4096  # a page for a stub's own counters, relative to the code
CHAIN_CYCLES = 6000


def starting_pointer(register: int) -> int:
    """Distinct, and 256-byte aligned."""
    return 0x0100_0000 + register * 0x11_1100


class Rejected(Exception):
    """A block gets no label. The message is the reason."""


@dataclass(frozen=True)
class Stub:
    """One of the two runs whose difference is the label."""

    offset: int  # of its entry in the job's code
    registers: bytes  # the general registers on entry, as 64-bit words


@dataclass(frozen=True)
class Job:
    code: bytes  # loaded at a fixed address; the runner writes the address to return to in the first 8 bytes
    fewer: Stub
    more: Stub
    extra_executions: int  # of the block, in a round of `more` over a round of `fewer`
    entries: int  # into a stub for all its rounds: ROUNDS, or 1 if it counts them itself
    most_pages: int = MOST_PAGES
    scout: "Job | None" = None  # run once before, to find pages that this job uses without faulting


@dataclass(frozen=True)
class Plan:
    """How to time a block: by the first of `jobs` that stays within its pages."""

    jobs: Sequence[Job]
    loop_control: str | None = None
    control_alone: Job | None = None  # the added loop control, if it could be slower than the block

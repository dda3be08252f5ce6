"""What a campaign measures, and how."""

from dataclasses import dataclass

from cyclecast.errors import CyclecastError
from cyclecast.measure.board.settings import BoardSettings
from cyclecast.measure.host.energy import EnergySettings
from cyclecast.measure.host.job import LOOP, UNROLLED

MOST_PASSES = 99


@dataclass(frozen=True)
class Settings:
    definition: str = UNROLLED
    passes: int = 5
    jobs: int | None = None  # the most cores to use; None for all that the affinity mask allows
    shard: tuple[int, int] = (1, 1)  # (I, N): every Nth row, starting from the Ith
    energy: EnergySettings | None = None
    board: BoardSettings | None = None  # None for this machine

    def __post_init__(self) -> None:
        if self.definition not in (UNROLLED, LOOP):
            raise CyclecastError(f"the definition must be {UNROLLED} or {LOOP}, not '{self.definition}'")
        if not 1 <= self.passes <= MOST_PASSES:
            raise CyclecastError(f"--passes must be from 1 to {MOST_PASSES}")
        if self.jobs is not None and self.jobs < 1:
            raise CyclecastError("--jobs must be at least 1")
        if not 1 <= self.shard[0] <= self.shard[1]:
            raise CyclecastError("--shard I/N needs I from 1 to N")
        if self.board and (self.definition != UNROLLED or self.jobs):
            raise CyclecastError(f"a board has one core and only the {UNROLLED} definition")
        if self.board and bool(self.energy) != bool(self.board.monitor):
            raise CyclecastError("on a board, --energy and --monitor go together")

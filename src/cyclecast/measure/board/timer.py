"""Labelling blocks on a board, as many at a time as its memory holds."""

import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from statistics import median

from cyclecast.errors import CyclecastError
from cyclecast.isa import THUMB
from cyclecast.isa.blocks import decode_blocks
from cyclecast.measure.board.body import MOST_BYTES, Body, read_body
from cyclecast.measure.board.energy import BoardMeter, find_hertz
from cyclecast.measure.board.firmware import CLOCKS, SLOTS
from cyclecast.measure.board.monitor import Monitor
from cyclecast.measure.board.remote import Remote
from cyclecast.measure.board.settings import BoardSettings
from cyclecast.measure.board.stubs import assemble_job
from cyclecast.measure.board.target import Target
from cyclecast.measure.host.energy import spread_of
from cyclecast.measure.host.job import Rejected
from cyclecast.measure.host.outcome import Outcome
from cyclecast.measure.settings import Settings
from cyclecast.progress import note

_ONE_CYCLE = bytes.fromhex("4018")  # adds r0, r0, r1
_EIGHT_LOADS = bytes.fromhex("4746ffcf")  # mov r7, r8; ldm r7, {r0-r7}
_DECODED_AT_ONCE = 1024


class BoardTimer:
    """The board, until `stack` closes."""

    def __init__(
        self, stack: ExitStack, settings: Settings, board: BoardSettings, deadline: float | None
    ) -> None:
        self._board, self._passes, self._deadline = board, settings.passes, deadline
        self._meter: BoardMeter | None = None
        if board.monitor:
            monitor = stack.enter_context(closing(Monitor(board.monitor)))
            monitor.watts(0)  # a monitor that does not work should cost the board nothing
        remote = stack.enter_context(Remote(board.host, board.port))
        self._target = stack.enter_context(closing(Target(remote, board)))
        code = self._target.layout.code
        memory = f"{'flash' if board.flash else 'ram'} {code.start:#010x}"
        self.labels = {"source": "simulated" if board.emulated else "measured", "code_memory": memory}
        if board.flash:
            note(f"overwriting the board's flash at {code}")
        control = self._check_clock(memory)
        if board.monitor and settings.energy:
            given = board.monitor.megahertz
            hertz = given * 1e6 if given else find_hertz(self._target, control)
            self._meter = BoardMeter(self._target, monitor, settings.energy, hertz)

    def should_stop(self) -> bool:
        return self._deadline is not None and time.monotonic() >= self._deadline

    def trusts(self, _: Outcome) -> bool:
        return True

    def warn(self) -> None:
        """Nothing else runs on the core, so there is nothing to warn of."""

    def label(
        self, blocks: Sequence[bytes], rows: Sequence[int]
    ) -> Generator[dict[int, Outcome], None, None]:
        """Outcomes by row, a batch at a time."""
        for jobs, rejected in self._loads(blocks, rows):
            if rejected:
                yield rejected
            waiting, size = list(jobs.items()), 1 if self._meter else SLOTS
            for first in range(0, len(waiting), size):
                batch = dict(waiting[first : first + size])
                passes = self._time([address for address, _ in batch.values()])
                yield {
                    row: self._conclude(*batch[row], each) for row, each in zip(batch, passes, strict=True)
                }
                if self.should_stop():
                    return

    def _loads(
        self, blocks: Sequence[bytes], rows: Sequence[int]
    ) -> Iterator[tuple[dict[int, tuple[int, Body]], dict[int, Outcome]]]:
        """Fill the board's memory again and again. Gives each job's address, and the rows that have none."""
        code, firmware = self._target.layout.code, self._target.firmware
        first, room = code.start + len(firmware.image), code.size - len(firmware.image)
        image = b""
        jobs: dict[int, tuple[int, Body]] = {}
        rejected: dict[int, Outcome] = {}
        for start in range(0, len(rows), _DECODED_AT_ONCE):
            chunk = rows[start : start + _DECODED_AT_ONCE]
            decoded = decode_blocks([blocks[row][:MOST_BYTES] for row in chunk], THUMB)
            for index, row in enumerate(chunk):
                try:
                    body = read_body(decoded, index, blocks[row], self._board.cpu)
                    job = assemble_job(body, first + len(image), firmware)
                    if len(job) > room:
                        raise Rejected("is too long for four copies to fit in the board's memory")
                except Rejected as rejection:
                    rejected[row] = Outcome(reason=str(rejection))
                    continue
                if len(image) + len(job) > room:
                    self._target.load(image)
                    yield jobs, rejected
                    image, jobs, rejected, job = b"", {}, {}, assemble_job(body, first, firmware)
                jobs[row] = first + len(image), body
                image += job
        if jobs:
            self._target.load(image)
        yield jobs, rejected

    def _time(self, jobs: Sequence[int]) -> list[list[float] | str]:
        """For each job, the cycles of every pass or the reason why it has none."""
        found: dict[int, list[float] | str] = {job: [] for job in jobs}
        for _ in range(self._passes):
            sound = {job: passes for job, passes in found.items() if isinstance(passes, list)}
            for job, result in zip(sound, self._target.time(list(sound)), strict=True):
                found[job] = result if isinstance(result, str) else [*sound[job], result]
        return list(found.values())

    def _conclude(self, job: int, body: Body, passes: list[float] | str) -> Outcome:
        if isinstance(passes, str):
            return Outcome(reason=passes)
        if median(passes) <= 0:
            return Outcome(reason="more executions took no longer than fewer")
        outcome = Outcome(round(median(passes), 4), spread_of(passes))
        if body.removed:
            outcome = replace(outcome, removed=" ".join(body.removed), hex=body.block.hex())
        return replace(outcome, energy=self._meter.measure(job)) if self._meter else outcome

    def _check_clock(self, memory: str) -> int:
        """Time two known blocks, and give the address of the first's job.

        An emulator can be set to one tick an instruction, but gives a load of eight registers no more.
        """
        ((jobs, _),) = self._loads([_ONE_CYCLE, _EIGHT_LOADS], range(2))
        mailbox = self._target.describe()
        if mailbox.clock not in (1, 2):
            raise CyclecastError("the board has neither a DWT cycle counter nor a SysTick timer that runs")
        addresses = [address for address, _ in jobs.values()]
        tries = [self._target.time(addresses) for _ in range(5)]
        adds, loads = (
            [0.0 if isinstance(cycles, str) else cycles for cycles in each]
            for each in zip(*tries, strict=True)
        )
        if not self._board.emulated and not counts_cycles(adds, loads):
            raise CyclecastError(
                f"a real core would not time an add at {_range(adds)} cycles and a move with eight loads at "
                f"{_range(loads)}, so no label could be trusted: "
                "the board is emulated, or its timer does not count core cycles"
            )
        clock, protection = CLOCKS[mailbox.clock], "with" if mailbox.has_mpu else "without"
        note(f"timing on a {self._board.cpu} with the {clock}, from {memory}, {protection} an MPU")
        if (add := median(adds)) > 1.05 and not self._board.emulated:
            note(f"warning: an add takes {add:.2f} cycles, so the labels include waits for this memory")
        return addresses[0]


def _range(cycles: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys(f"{each:.2f}" for each in (min(cycles), max(cycles))))


def counts_cycles(adds: Sequence[float], loads: Sequence[float]) -> bool:
    """Whether these timings of the two known blocks could come from a real Cortex-M."""
    add, load = median(adds), median(loads)
    repeats = all(max(each) - min(each) <= 0.05 * median(each) for each in (adds, loads))
    return repeats and 0.95 <= add <= 16 and load >= 2 * add + 2

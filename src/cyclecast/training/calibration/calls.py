"""Labelling whole calls on this machine: of generated kernels to fit, and of everyday ones to judge by."""

import math
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice
from pathlib import Path
from random import Random
from threading import Event, Lock
from typing import NamedTuple

from cyclecast.corpus.compiling import BUNDLED, Build, Toolchain, find_compilers, random_build, usual_builds
from cyclecast.corpus.kernels import EVERYDAY, kernel_program
from cyclecast.errors import CyclecastError
from cyclecast.labels.calls import TimedProgram
from cyclecast.measure.host.calls import PASSES, TIMER, time_calls
from cyclecast.measure.host.contention import WidthGate
from cyclecast.measure.host.cores import choose_cores
from cyclecast.measure.host.pace import pinned
from cyclecast.measure.host.runner import host_stubs
from cyclecast.progress import note, progress_bar

FEWEST_CYCLES = 30  # a shorter call hides behind the fence that ends it
KERNELS_A_PROGRAM = 150
_JUDGING_PASSES = 5
_NO_TABLE = re.compile(
    r"(undefined|multiple definition|duplicate symbol).*\b(kernels|main)'?(;|$)"
)  # from a linker


class _Job(NamedTuple):
    name: str
    source: Path
    build: Build


def label_calls(
    seconds: float,
    seed: int = 0,
    *,
    jobs: int | None = None,
    compilers: Sequence[str] | None = None,
    most_programs: int | None = None,
    kernels_a_program: int = KERNELS_A_PROGRAM,
) -> list[TimedProgram]:
    """Generate, build and time programs of kernels on up to `jobs` cores until `seconds` have passed.

    The seed and the compilers fix each program, and the time decides only how many there are.
    """
    deadline = time.monotonic() + seconds
    usable = list(compilers or find_compilers())

    def planned(folder: Path) -> Iterator[_Job]:
        for number in islice(count(), most_programs):
            random = Random(f"{seed} {number}")
            source = folder / f"{number}.c"
            source.write_text(kernel_program(random.getrandbits(64), kernels_a_program))
            build = random_build(random, usable)
            yield _Job(f"s{seed}-{number}-{build.name}", source, build)

    with progress_bar("timing calls", round(seconds), unit="s") as bar:

        def show() -> None:
            bar.update(round(min(seconds, seconds - deadline + time.monotonic())) - bar.n)

        return _label(planned, jobs, PASSES, deadline, show, is_strict=bool(compilers))


def label_everyday(
    seconds: float = math.inf, *, jobs: int | None = None, compilers: Sequence[str] | None = None
) -> list[TimedProgram]:
    """The everyday kernels in a few builds. They are for judging a model, so never fit one to them."""
    builds = usual_builds(compilers or find_compilers())
    planned = [_Job(f"everyday-{build.name}", EVERYDAY, build) for build in builds]
    deadline = time.monotonic() + seconds
    return _label(lambda _: planned, jobs, _JUDGING_PASSES, deadline, is_strict=bool(compilers))


def label_sources(
    sources: Sequence[Path], builds: Sequence[Build], jobs: int | None = None
) -> list[TimedProgram]:
    """Each C file of kernels in each build."""
    planned = [_Job(f"{path.stem}-{build.name}", path, build) for path in sources for build in builds]
    try:
        return _label(lambda _: planned, jobs, _JUDGING_PASSES, math.inf, is_strict=True)
    except CyclecastError as error:
        if not _NO_TABLE.search(str(error)):
            raise
        failure = str(error).partition(": ")[0]
        raise CyclecastError(
            f"{failure}: a file of kernels needs a table called `kernels`, and no `main`"
        ) from None


def _label(
    plan: Callable[[Path], Iterable[_Job]],
    jobs: int | None,
    passes: int,
    deadline: float,
    show: Callable[[], None] = lambda: None,
    *,
    is_strict: bool,
) -> list[TimedProgram]:
    """Each core builds a program and then times it. Unless `is_strict`, a system compiler may fail."""
    host_stubs()  # refuses a host that cannot be measured
    cores, gate, lock, stopped = choose_cores()[:jobs], WidthGate(), Lock(), Event()
    timed: dict[int, TimedProgram] = {}
    broken: set[str] = set()
    with tempfile.TemporaryDirectory(prefix="cyclecast-") as folder, ThreadPoolExecutor(len(cores)) as pool:
        toolchain, queue = Toolchain(Path(folder), TIMER), enumerate(plan(Path(folder)))

        def next_job() -> tuple[int, _Job] | None:
            with lock:
                show()
                return None if stopped.is_set() or time.monotonic() >= deadline else next(queue, None)

        def run(number: int, job: _Job) -> None:
            left = None if deadline == math.inf else deadline - time.monotonic()
            program = toolchain.compile(job.source, job.build, left)
            measured = time_calls(program, gate, passes, deadline)
            if cycles := {name: value for name, value in measured.items() if value >= FEWEST_CYCLES}:
                timed[number] = TimedProgram(job.name, program.read_bytes(), cycles)

        def work(core: int) -> None:
            with pinned(core):
                for number, job in iter(next_job, None):
                    try:
                        if job.build.compiler not in broken:
                            run(number, job)
                    except subprocess.TimeoutExpired:
                        continue
                    except CyclecastError as error:
                        if is_strict or job.build.compiler == BUNDLED:
                            stopped.set()
                            raise
                        broken.add(job.build.compiler)
                        note(f"going on without {job.build.compiler}: {error}")

        try:
            list(pool.map(work, cores))
        finally:
            stopped.set()
    return [timed[number] for number in sorted(timed)]

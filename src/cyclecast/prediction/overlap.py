"""Running jobs on other cores while this thread is still making them."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable

Job = Callable[[], None]

_MOST_THREADS = 8
_MOST_QUEUED = 96  # bounds the memory that waiting jobs hold
# A job takes the interpreter lock back after each native call. By default it would wait 5 ms every time.
_SWITCH_SECONDS = 3e-4


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_jobs(jobs: Iterable[Job], are_many: bool) -> None:
    """For jobs that spend nearly all their time outside the interpreter lock."""
    cores = _cores() if are_many else 1
    if cores == 1:
        for job in jobs:
            job()
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    queued: deque[tuple[Future[None], Job]] = deque()

    def help_out(until: int) -> None:
        """This thread has a core to itself, and takes the newest jobs when it is well ahead."""
        while len(queued) > until:
            future, job = queued.popleft() if queued[0][0].done() else queued.pop()
            if future.cancel():
                job()
            else:
                future.result()

    usual_interval = sys.getswitchinterval()
    pool = ThreadPoolExecutor(min(cores - 1, _MOST_THREADS))
    try:
        sys.setswitchinterval(_SWITCH_SECONDS)
        for job in jobs:
            queued.append((pool.submit(job), job))
            help_out(until=_MOST_QUEUED)
        help_out(until=0)
    finally:
        sys.setswitchinterval(usual_interval)
        pool.shutdown(cancel_futures=True)

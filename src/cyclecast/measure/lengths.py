"""How long the two runs of each definition are, on any instruction set."""

from cyclecast.measure.host.job import MOST_PAGES

Budget = tuple[tuple[int, int], int]  # two trip counts, and the pages that they may touch

# Pairs of trip counts, best first. Long runs dilute the exit's cost; the timer skips a short pair if this
# core foresees only one of its two exits. Between the two ranges, prediction is erratic.
TRIP_COUNTS = ((256, 768), (24, 72), (64, 256), (20, 44))
STRIDE = 64  # where a register starts that a loop adds to an address
_LAST_RESORT = (4, 16)
_MOST_LOOP_INSTRUCTIONS = 8192  # in one run
_SPARE_PAGES = 5  # beyond one for each address, which keeps the data well inside a 32 KB cache
_UNROLLED_INSTRUCTIONS = 500


def unrolled_copies(instructions: int) -> int:
    """In the shorter run. The longer has twice as many."""
    return max(2, -(-_UNROLLED_INSTRUCTIONS // instructions))


def loop_budgets(instructions: int, addresses: int, bytes_per_trip: int = 0) -> list[Budget]:
    """`bytes_per_trip` is for machines whose pages may be too large to bound the data by."""
    pages = min(addresses + _SPARE_PAGES, MOST_PAGES)
    fitting = [
        (fewer, more)
        for fewer, more in TRIP_COUNTS
        if more * instructions <= _MOST_LOOP_INSTRUCTIONS and more * bytes_per_trip <= _SPARE_PAGES * 4096
    ]
    return [*((trips, pages) for trips in fitting), (_LAST_RESORT, MOST_PAGES)]

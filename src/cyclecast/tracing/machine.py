"""The caches and branch predictor that a trace's events are modelled with."""

from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from cyclecast.errors import CyclecastError

MOST_LEVELS = 4
SAME_SET = MOST_LEVELS  # added to the amount of a strided miss that is marked as a clash
Cache = tuple[Annotated[int, Meta(ge=4, le=1 << 20)], Annotated[int, Meta(ge=1, le=32)]]  # KiB, ways


class Machine(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The default has neither caches nor a predictor."""

    caches: Annotated[tuple[Cache, ...], Meta(max_length=MOST_LEVELS)] = ()  # for data, nearest first
    fetch_cache: Cache | None = None  # its misses go on to the second of `caches`
    line_bits: Annotated[int, Meta(ge=4, le=7)] = 6
    pages: Annotated[tuple[Annotated[int, Meta(ge=8, le=1 << 16)], ...], Meta(max_length=2)] = ()  # TLB sizes
    predicts: bool = False
    # The predictor has a table of 2 ** table_bits entries for each of these counts of past taken branches.
    histories: Annotated[tuple[Annotated[int, Meta(ge=1, le=1000)], ...], Meta(max_length=8)] = ()
    table_bits: Annotated[int, Meta(ge=4, le=16)] = 10
    follows_strides: bool = False  # its prefetcher does, even from page to page
    marks_clashes: bool = False  # strides of whole pages, which only a table has figures for

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def parse(cls, text: str | None) -> "Machine":
        try:
            return msgspec.json.decode(text or "{}", type=cls)
        except msgspec.DecodeError as error:
            raise CyclecastError(f"the description of the machine's caches is not valid: {error}") from None


def large_core(
    caches: list[Cache], fetch_cache: Cache, pages: tuple[int, ...] = (96, 4096), follows_strides: bool = True
) -> Machine:
    """These caches, with the predictor of a recent large core."""
    if len(caches) == MOST_LEVELS - 1:  # other cores take a share of the last level, so its rest costs more
        caches = [*caches[:-1], (max(caches[-1][0] // 4, caches[-2][0]), 8), caches[-1]]
    return Machine(tuple(caches), fetch_cache, 6, pages, True, (3, 7, 16, 40, 100, 250), 13, follows_strides)


def host_machine() -> Machine:
    """The caches as Linux reports them, with the translation buffers and predictor of a recent large core."""
    found: dict[str, list[Cache]] = {"Data": [], "Unified": [], "Instruction": []}
    for index in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/ways_of_associativity")):
        kind, size, ways = (
            index.with_name(name).read_text().strip() for name in ("type", "size", index.name)
        )
        found[kind].append((int(size.removesuffix("K")), min(int(ways) or 16, 16)))
    caches = [*found["Data"], *found["Unified"]][: MOST_LEVELS - 1] or [(32, 8), (1024, 16)]
    return large_core(caches, next(iter(found["Instruction"]), (32, 8)))

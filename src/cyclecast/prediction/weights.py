"""Weighting a prediction by a profile that the user already has."""

from bisect import bisect_left
from collections import Counter
from math import fsum
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.segments import NoteSegment

from cyclecast.errors import CyclecastError
from cyclecast.inputs.mappings import UNMAPPED
from cyclecast.inputs.perf_data import Profile, read_profile
from cyclecast.prediction.result import PathCost, Prediction
from cyclecast.progress import note
from cyclecast.text import listed

_BUILD_ID_DIGITS = 40  # perf cuts longer ids to this, and older versions pad shorter ones


def read_weights(perf_data: Path, binary: Path) -> dict[int, float]:
    """For each sampled link-time address of the binary, its share of the whole profile."""
    loads, build_id = _layout(binary)
    profile = read_profile(perf_data)
    paths, total = _paths_of(binary, build_id, profile, perf_data), profile.periods.total()
    periods: Counter[int] = Counter()
    for (path, offset), period in profile.periods.items():
        if path in paths:
            for offsets, address in loads:
                if offset in offsets:
                    periods[address + offset - offsets.start] += period
    if not periods:
        raise CyclecastError(
            f"the samples in {perf_data} lie outside the code of {binary}: it is another build"
        )
    if not profile.measures_time:
        note(f"{perf_data} has no event for time, so the weights are shares of {profile.event}")
    return {address: period / total for address, period in sorted(periods.items())}


def apply_weights(result: Prediction, weights: dict[int, float]) -> None:
    """A loop's weight includes its inner loops. No weight includes a callee."""
    addresses = sorted(weights)
    of_block = {}
    for block in result.blocks:
        first, last = (bisect_left(addresses, block.address + size) for size in (0, len(block.hex) // 2))
        block.weight = of_block[block.address] = fsum(weights[at] for at in addresses[first:last])
    groups: list[PathCost] = [*result.loops, *result.functions]
    for group in groups:
        group.weight = fsum(of_block[address] for address in group.blocks)


def _layout(binary: Path) -> tuple[list[tuple[range, int]], str | None]:
    """The file offsets and address of each segment of code, and the build id."""
    try:
        with binary.open("rb") as file:
            segments = list(ELFFile(file).iter_segments())
            notes = [
                entry for part in segments if isinstance(part, NoteSegment) for entry in part.iter_notes()
            ]
    except OSError as error:
        raise CyclecastError(f"cannot read {binary}: {error.strerror}") from None
    except ELFError:
        segments, notes = [], []
    loads = [
        (range(part["p_offset"], part["p_offset"] + part["p_filesz"]), part["p_vaddr"])
        for part in segments
        if part["p_type"] == "PT_LOAD" and part["p_flags"] & 1
    ]
    if not loads:
        raise CyclecastError(
            f"weights need the program or shared library that was profiled; {binary} is neither"
        )
    return loads, next((entry["n_desc"] for entry in notes if entry["n_type"] == "NT_GNU_BUILD_ID"), None)


def _paths_of(binary: Path, build_id: str | None, profile: Profile, perf_data: Path) -> set[str]:
    """What the profile calls the binary: found by build id, else by real path, else by file name."""
    files: Counter[str] = Counter()
    for (path, _), period in profile.periods.items():
        files[path] += period
    recorded = {path: _fitted(profile.build_ids[path]) for path in files if path in profile.build_ids}
    if build_id and (same := {path for path in recorded if recorded[path] == _fitted(build_id)}):
        return same
    real = binary.resolve()
    named = {str(real)} & files.keys() or {
        path for path in files if Path(path).name in (real.name, binary.name)
    }
    if not named:
        busiest = [Path(path).name for path, _ in files.most_common() if path != UNMAPPED]
        elsewhere = f"; it has some in {listed(busiest, 3)}" if busiest else ""
        raise CyclecastError(f"{perf_data} has no samples in {binary}{elsewhere}")
    if not (named := named - recorded.keys()):
        raise CyclecastError(f"{perf_data} was recorded from another build of {binary.name}; record it again")
    if len(named) > 1:
        raise CyclecastError(
            f"{perf_data} has no build ids to tell {listed(sorted(named))} apart; give one of them"
        )
    return named


def _fitted(build_id: str) -> str:
    return build_id[:_BUILD_ID_DIGITS].ljust(_BUILD_ID_DIGITS, "0")

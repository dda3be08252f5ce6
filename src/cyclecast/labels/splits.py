"""Holding labels out of training, by program wherever the table allows it."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from cyclecast.errors import CyclecastError
from cyclecast.labels.labelled import Labelled
from cyclecast.labels.traces import Traces
from cyclecast.text import listed

_SPLIT_NAMES = ("train", "validation", "test")
_SHARE = 0.1

Labels = TypeVar("Labels", Labelled, Traces)
Held = tuple[NDArray[np.bool_], str]  # which items, and how they were chosen


class Owned(Protocol):
    """Items that each belong to a program, and may be marked with a split."""

    @property
    def name(self) -> str: ...
    @property
    def programs(self) -> NDArray[np.str_]: ...
    @property
    def splits(self) -> NDArray[np.str_]: ...


class Split(NamedTuple, Generic[Labels]):
    kept: Labels
    held_out: Labels
    method: str  # in words, for the card


def hold_out(
    labelled: Labelled, marked: str, share: float = _SHARE, programs: Sequence[str] = ()
) -> Split[Labelled]:
    """Set aside the named programs, else the rows whose split is `marked`, else about `share` of the blocks.

    Generated blocks go wherever the program they were made from goes, but are never judged on.
    """
    is_held, method = _held(labelled, marked, programs, pick_programs(labelled, share))
    if not is_held.any():
        is_held = np.array([_draw(marked.encode() + code) < share for code in labelled.codes], bool)
        method = "by block, for want of enough programs, so twins may fall on both sides"
    is_real = ~labelled.is_generated if not labelled.is_generated.all() else labelled.is_generated
    return Split(labelled.take(~is_held), labelled.take(is_held & is_real), method)


def hold_out_traces(
    traces: Traces, marked: str, share: float = _SHARE, programs: Sequence[str] = ()
) -> Split[Traces]:
    """Likewise for about `share` of the paths. All the builds of a program stay together."""
    is_held, method = held_programs(traces, marked, programs, share)
    if not is_held.any():
        is_held = np.array([_draw(f"{marked}{path}".encode()) < share for path in range(len(traces))], bool)
        method = "by path, for want of enough programs, so a block may fall on both sides"
    return Split(traces.take(~is_held), traces.take(is_held), method)


def held_programs(labels: Owned, marked: str, named: Sequence[str], share: float = _SHARE) -> Held:
    """The items of the named programs, else those marked, else those of programs that own about `share`."""
    return _held(labels, marked, named, programs_holding(labels.programs, share))


def _held(labels: Owned, marked: str, named: Sequence[str], picked: Sequence[str]) -> Held:
    if strange := sorted(set(labels.splits.tolist()) - {"", *_SPLIT_NAMES}):
        raise CyclecastError(f"{labels.name}: split {listed(strange)} is not one of {listed(_SPLIT_NAMES)}")
    if missing := sorted(set(named) - set(labels.programs.tolist())):
        raise CyclecastError(f"{labels.name} has no program called {listed(missing)}")
    if not named and (is_marked := labels.splits == marked).any():
        return is_marked, f"the rows marked {marked}"
    programs = sorted(named or picked)
    return np.isin(labels.programs, programs), f"by program: {listed(programs, 12)}"


def _draw(key: bytes) -> float:
    """A fixed number in [0, 1), so that a split does not depend on row order or on the seed."""
    return int.from_bytes(sha256(key).digest()[:4]) / 2**32


def pick_programs(labelled: Labelled, share: float = _SHARE) -> list[str]:
    """Programs that hold about `share` of the real blocks."""
    return programs_holding(labelled.programs[~labelled.is_generated], share)


def programs_holding(owners: NDArray[np.str_], share: float = _SHARE) -> list[str]:
    """Programs that own about `share` of these items; none where there are too few to choose from."""
    names, counts = np.unique(owners, return_counts=True)
    sizes = dict(zip(names.tolist(), (counts / max(1, counts.sum())).tolist(), strict=True))
    if len(sizes) < 3 or sizes.pop("", 0) > 0.5:
        return []
    picked, total = [], 0.0
    for most in (2 * share, 0.4):  # take a large program only if the small ones will not do
        for name in sorted(sizes, key=lambda name: _draw(name.encode())):
            if total < 0.8 * share and name not in picked and total + sizes[name] <= most:
                picked.append(name)
                total += sizes[name]
    return picked if total >= 0.3 * share else []

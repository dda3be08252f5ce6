"""The figures by which two functions or two loops can be compared."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from cyclecast.comparison.matching import base_name
from cyclecast.comparison.result import Unit
from cyclecast.prediction.result import PathCost
from cyclecast.text import listed

_PLACE = re.compile(r" in block 0x\w+|(?<=^sub)_\w+")
_FAR_ALONG = 0.5  # of the way from the shortest path to the longest
_WORTH_SAYING = 1.1


class Figures(NamedTuple):
    old: float
    new: float
    notes: tuple[str, ...] = ()


def compared_by(unit: Unit, found: Figures) -> dict[str, Any]:
    """The fields of a Change."""
    percent = round(100 * (found.new / found.old - 1), 1) + 0.0 if found.old else 0.0
    return {
        "verdict": "slower" if percent > 0 else "faster" if percent < 0 else "same",
        "unit": unit,
        "old_cycles": float(f"{found.old:.6g}"),
        "new_cycles": float(f"{found.new:.6g}"),
        "percent": percent,
        "notes": found.notes,
    }


def call_names(names: Iterable[str]) -> set[str]:
    """Without what differs between two builds of the same call."""
    return {base_name(_PLACE.sub("", name)) for name in names}


def figures(old: PathCost, new: PathCost, has_same_callees: bool) -> Figures | str:
    """Cycles for one run of each path, or why there are none to compare."""
    if old.cycles is not None and new.cycles is not None:
        found = _whole(old, new, old.cycles, new.cycles)
    elif has_same_callees and old.own_cycles is not None and new.own_cycles is not None:
        found = Figures(old.own_cycles, new.own_cycles, ("without its callees, which are compared apart",))
    else:
        return f"in the old build, {old.unpriced}" if old.unpriced else f"in the new build, {new.unpriced}"
    before, after = call_names(old.uncosted_calls), call_names(new.uncosted_calls)
    gained, lost = sorted(after - before), sorted(before - after)
    # A call that has no cost can only add to its side, so it may leave the direction certain.
    if gained and (lost or found.new <= found.old):
        return f"only the new build calls {listed(gained, 3)}, whose cost is not known"
    if lost and found.new >= found.old:
        return f"only the old build calls {listed(lost, 3)}, whose cost is not known"
    if not found.old and found.new:
        return "it cost nothing in the old build"
    notes = [
        f"without the {side} call to {listed(names, 3)}"
        for side, names in (("new", gained), ("old", lost))
        if names
    ]
    if unseen := list(dict.fromkeys(old.unseen + new.unseen)):
        notes.append(f"never seen in training: {listed([repr(form) for form in unseen], 3)}")
    return found._replace(notes=(*found.notes, *notes))


def _whole(old: PathCost, new: PathCost, before: float, after: float) -> Figures:
    """Along the likely paths, unless a change of layout made those two different paths."""
    if not (old.longest and new.longest and before) or old.shortest is None or new.shortest is None:
        return Figures(before, after)
    old_range, new_range = old.longest - old.shortest, new.longest - new.shortest
    is_plain = _has_no_loops(old) and _has_no_loops(new)
    if is_plain and old_range > 0 and new_range > 0:
        shift = (after - new.shortest) / new_range - (before - old.shortest) / old_range
        if abs(shift) > _FAR_ALONG:
            return Figures(old.longest, new.longest, ("along the longest path, as the likely one changed",))
    if is_plain and new.longest / old.longest > _WORTH_SAYING * max(1, after / before):
        return Figures(before, after, (f"its longest path is {new.longest / old.longest - 1:.0%} slower",))
    return Figures(before, after)


def _has_no_loops(cost: PathCost) -> bool:
    """Where loops weigh most, the longest path goes through a fallback and says little."""
    return 4 * (cost.own_cycles or 0) >= (cost.cycles or 0)

"""The verdict on each main loop."""

import re
from typing import Any, NamedTuple

from msgspec import structs

from cyclecast.analysis.program import Function
from cyclecast.comparison.costs import Figures, call_names, compared_by, figures
from cyclecast.comparison.pairing import Changed, Pairing
from cyclecast.comparison.priced import Priced
from cyclecast.comparison.result import LoopChange
from cyclecast.comparison.work import Work, common_scale
from cyclecast.isa.idioms import LIBRARY_LOOPS
from cyclecast.prediction.pricing import Pricer
from cyclecast.prediction.result import LoopCost
from cyclecast.text import listed

_LIBRARY = {
    "copy": re.compile(r"_*(aeabi_)?mem(p?cpy|move).*"),
    "fill": re.compile(r"_*(aeabi_)?(memset|memclr|bzero).*"),
}


class LoopJudge(NamedTuple):
    pairing: Pairing
    old: Priced
    new: Priced

    def same_callees(self, old: Function, old_path: list[int], new: Function, new_path: list[int]) -> bool:
        """As far as those without a figure go."""
        before = (self.pairing.partners.get(at, -1) for at in self.old.unpriced_callees(old, old_path))
        return sorted(before) == sorted(self.new.unpriced_callees(new, new_path))

    def verdict(self, changed: Changed, old: Work | None, new: Work | None) -> LoopChange:
        place: dict[str, Any] = {"old_address": old and old.header, "new_address": new and new.header}
        if not (old and new):
            return LoopChange(**place, **self._lone_loop(changed, old, new))
        scale = common_scale(old, new)
        if isinstance(scale, str):
            return LoopChange(**place, verdict="not compared", reason=scale)
        has_same_callees = self.same_callees(old.function, old.loop.path, new.function, new.loop.path)
        before, after = (
            _per_unit(side.loops[work.header], units)
            for side, work, units in ((self.old, old, scale.old), (self.new, new, scale.new))
        )
        found = figures(before, after, has_same_callees)
        if isinstance(found, str):
            return LoopChange(**place, verdict="not compared", reason=found)
        notes = [
            "lost its vectorisation" * (old.is_vector > new.is_vector),
            "now vectorised" * (old.is_vector < new.is_vector),
            f"was in {old.function.name}" * (old.function is not changed.old),
            f"now in {new.function.name}" * (new.function is not changed.new),
        ]
        if old.header in self.old.bounds or new.header in self.new.bounds:
            notes.append(f"{before.iterations} and {after.iterations} iterations")
        found = found._replace(notes=(*filter(None, notes), *found.notes))
        return LoopChange(**place, **compared_by(scale.unit, found), old_work=scale.old, new_work=scale.new)

    def _lone_loop(self, changed: Changed, old: Work | None, new: Work | None) -> dict[str, Any]:
        """A loop that only one build has. The other may call the C library in its place."""
        work, own, other, side = (
            (old, changed.old, changed.new, self.old) if old else (new, changed.new, changed.old, self.new)
        )
        assert work is not None
        instead = sorted(_calls(other) - _calls(own))
        job = "copy" if work.loaded else "fill"
        routines = [name for name in instead if _LIBRARY[job].fullmatch(name)]
        stand_in = LIBRARY_LOOPS.get((work.function.isa, job))
        cycles = side.loops[work.header].cycles
        if routines and stand_in and work.stored and cycles:
            pricer = Pricer.of((self.new if old else self.old).model, "loop", "unrolled")
            library = (pricer([stand_in.code], [0])[0].cycles or float("inf")) / stand_in.size
            compiled = cycles / max(work.stored)
            if library < compiled:  # otherwise only the real library could tell
                note = (f"{'now' if old else 'was'} a call to {routines[0]}, priced as a plain vector loop",)
                found = Figures(compiled, library, note) if old else Figures(library, compiled, note)
                return compared_by("byte", found) | {"old_work" if old else "new_work": max(work.stored)}
        if instead:
            fate = "may have become" if old else "may stand in for"
            return {
                "verdict": "not compared",
                "reason": f"a loop {fate} a call to {listed(routines or instead, 3)}",
            }
        return {"verdict": "removed"} if old else {"verdict": "added", "reason": "it has a new loop"}


def _per_unit(cost: LoopCost, units: int) -> LoopCost:
    amounts = {name: getattr(cost, name) for name in ("cycles", "own_cycles", "shortest", "longest")}
    return structs.replace(cost, **{name: amount and amount / units for name, amount in amounts.items()})


def _calls(function: Function) -> set[str]:
    """Those that come back."""
    return call_names(b.callee for b in function.blocks if b.callee and (b.successors or b.returns))

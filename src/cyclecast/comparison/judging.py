"""The verdict on each function, and whether it fails the gate."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

from cyclecast.analysis.program import Function
from cyclecast.comparison.costs import Figures, compared_by, figures
from cyclecast.comparison.loop_judging import LoopJudge
from cyclecast.comparison.matching import is_unnamed
from cyclecast.comparison.pairing import Changed, Pairing
from cyclecast.comparison.priced import Priced
from cyclecast.comparison.result import Change, FunctionChange, LoopChange, Pair
from cyclecast.text import counted

_RANKS = {"slower": 0, "not compared": 1, "faster": 2, "same": 3, "added": 4, "removed": 5}


def _rank(change: FunctionChange) -> tuple[bool, int, float]:
    return not change.fails, _RANKS[change.verdict], -abs(change.percent or 0)


class Judge:
    def __init__(self, pairing: Pairing, old: Priced, new: Priced, fail_above: float | None) -> None:
        self._pairing, self._old, self._new, self._limit = pairing, old, new, fail_above
        self._loops = LoopJudge(pairing, old, new)

    def pair(self) -> Pair:
        pairing = self._pairing
        changes = [self._function(changed) for changed in pairing.changed]
        changes += [self._alone(function, False, pairing.added) for function in pairing.removed]
        changes += [self._alone(function, True, pairing.removed) for function in pairing.added]
        return Pair(
            old=self._old.prediction,
            new=self._new.prediction,
            unchanged=len(pairing.unchanged),
            functions=sorted(changes, key=_rank),
        )

    def _is_over(self, change: Change) -> bool:
        return self._limit is not None and change.percent is not None and change.percent > self._limit

    def _alone(self, function: Function, is_new: bool, others: Sequence[Function]) -> FunctionChange:
        is_unsure = bool(others) and is_unnamed(function.name)
        return FunctionChange(
            name=function.name,
            verdict="added" if is_new else "removed",
            old_address=None if is_new else function.address,
            new_address=function.address if is_new else None,
            reason="it has no name, and may be one that could not be matched" if is_unsure else None,
        )

    def _function(self, changed: Changed) -> FunctionChange:
        old, new = changed.old, changed.new
        loops = [self._loops.verdict(changed, *works) for works in changed.loops]
        fields, is_covered = self._figure(changed, loops)
        name = old.name if is_unnamed(new.name) and not is_unnamed(old.name) else new.name
        change = FunctionChange(
            name=name, old_address=old.address, new_address=new.address, loops=loops, **fields
        )
        apart = [loop for loop, covered in zip(loops, is_covered, strict=True) if not covered]
        for loop in apart:
            loop.fails = self._is_over(loop)
        change.fails = self._is_over(change) or any(loop.fails for loop in apart)
        change.reason = next((loop.reason for loop in apart if loop.reason), change.reason)
        has_same_loops = all(a and b and a is not b and a.shape == b.shape for a, b in changed.loops)
        if change.verdict == "same" and change.unit != "call" and has_same_loops:
            change.notes += ("only code outside its main loops changed, and that is not compared",)
        if old.name != new.name and not (is_unnamed(old.name) or is_unnamed(new.name)):
            change.notes += (f"was {old.name}",)
        return change

    def _figure(self, changed: Changed, loops: list[LoopChange]) -> tuple[dict[str, Any], list[bool]]:
        """The function's figure, and the loops for which that decides the gate in place of their own."""
        old, new = changed.old, changed.new
        is_likely = [any(work and work.is_likely for work in works) for works in changed.loops]
        has_same_callees = not any(is_likely) and self._loops.same_callees(old, old.path, new, new.path)
        per_call = figures(
            self._old.functions[old.address], self._new.functions[new.address], has_same_callees
        )
        if isinstance(per_call, Figures):
            return compared_by("call", per_call), is_likely
        if total := self._per_byte(changed, loops, is_likely):
            summed = [
                likely and loop.verdict != "not compared"
                for loop, likely in zip(loops, is_likely, strict=True)
            ]
            is_regrouped = any(loop.unit is None for loop in compress(loops, summed))  # fused or split
            return compared_by("byte", total), [is_regrouped and each for each in summed]
        fields: dict[str, Any] = {"verdict": "not compared", "reason": per_call}
        if compared := [loop for loop in loops if loop.percent is not None]:
            worst = max(compared, key=lambda loop: loop.percent or 0)
            fields = {
                name: getattr(worst, name)
                for name in ("verdict", "unit", "old_cycles", "new_cycles", "percent")
            }
            fields["notes"] = (f"the worst of {counted(len(compared), 'loop')}",) * (len(compared) > 1)
        return fields, [False] * len(loops)

    def _per_byte(self, changed: Changed, loops: list[LoopChange], is_likely: list[bool]) -> Figures | None:
        """The sum over the loops that a call goes through, as if each went over the same data."""
        totals = [0.0, 0.0]
        for works, loop, likely in zip(changed.loops, loops, is_likely, strict=True):
            if not likely or loop.verdict == "not compared":
                continue
            if loop.unit == "byte":
                totals = [totals[0] + (loop.old_cycles or 0), totals[1] + (loop.new_cycles or 0)]
                continue
            side = int(works[0] is None)
            work = works[side]
            if loop.unit or not work or not work.size:
                return None
            cost = (self._old, self._new)[side].loops[work.header]
            if cost.cycles is None or cost.uncosted_calls:
                return None
            totals[side] += cost.cycles / work.size
        if not any(loop.unit == "byte" and likely for loop, likely in zip(loops, is_likely, strict=True)):
            return None
        return Figures(totals[0], totals[1], ("the sum over its loops",) * (sum(is_likely) > 1))

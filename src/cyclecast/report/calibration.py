"""What `calibrate` found, and what it did about it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from cyclecast.core.card import LENGTH_GROUPS, HeldOut
from cyclecast.core.folder import Model
from cyclecast.report.columns import columns

if TYPE_CHECKING:
    from cyclecast.training.calibration.adapting import Verdict


def describe_calibration(verdicts: "Sequence[Verdict]", base: Model, in_use: Model | None) -> str:
    def row(what: str, which: str, judged: HeldOut, outcome: str = "") -> list[str]:
        errors = {group.lengths: f"{group.error:.1%}" for group in judged.by_length}
        by_length = (errors.get(group, "-") for group in LENGTH_GROUPS)
        return [what, which, f"{judged.error:.1%}", *by_length, f"{judged.blocks:,}", outcome]

    rows = []
    for verdict in verdicts:
        what = f"{verdict.definition} {verdict.quantity}"
        if verdict.base and base != in_use:
            rows.append(row(what, f"base, {base.card.cpu}", verdict.base))
        if verdict.in_use and in_use:
            rows.append(row(what, f"before, {in_use.card.cpu}", verdict.in_use))
        rows.append(row(what, "after", verdict.new, "" if verdict.is_better else "no better, so not kept"))
    header = ["predicts", "model", "error", *LENGTH_GROUPS, "blocks", ""]
    title = f"Mean error on held-out blocks ({verdicts[0].new.split}), also by instructions in the block"
    return "\n".join([title, *columns(header, rows, "<<>>>><")])

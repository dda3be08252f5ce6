"""The DeepPM paper's experiments, as lists of models to train."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

STUDIES = {
    "baselines": "DeepPM against the LSTMs",
    "ablations": "Ablations",
    "transfer": "Transfer from another CPU",
}
PRESETS = ("small", "paper")

_TRANS = {"weighted": False, "normalised": True, "stacked": False}
_ENCODERS: dict[str, dict[str, bool]] = {
    "DeepPM": {},
    "Trans": _TRANS,
    "Trans_WA": _TRANS | {"weighted": True},
    "Trans_RN": _TRANS | {"normalised": False},
    "Trans_3E": _TRANS | {"stacked": True},
}
_SMALL_EXTENDED_WIDTH = 128  # as in the paper, enough to give the LSTM more parameters than DeepPM has


@dataclass(frozen=True)
class Entry:
    """One model. Entries of different studies that name the same folder are trained once."""

    title: str
    folder: str
    architecture: str
    preset: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    data: Literal["all", "tenth", "other"] = "all"  # the target's table, a tenth of it, or the other CPU's
    base: "Entry | None" = None
    adapters: bool = False


def table_models(preset: str) -> dict[str, Entry]:
    """The twelve models of the paper's table. A trailing + marks DeepPM's tokenizer."""
    models = [(name, "deeppm", switches) for name, switches in _ENCODERS.items()] + [
        ("Ithemal", "ithemal", {})
    ]
    return {
        name + mark: Entry(
            name + mark, name.lower() + suffix, architecture, preset, switches | {"tokenizer": tokenizer}
        )
        for name, architecture, switches in models
        for mark, suffix, tokenizer in (("+", "-plus", "deeppm"), ("", "", "ithemal"))
    }


def entries_of(study: str, preset: str) -> list[Entry]:
    models = table_models(preset)
    deeppm, lstm = models["DeepPM+"], models["Ithemal"]
    if study == "ablations":
        return list(models.values())
    if study == "baselines":
        extended = replace(lstm, title="Ithemal_Extended", folder="ithemal-extended")
        if preset == "paper":
            extended = replace(extended, preset="extended")
        else:
            extended = replace(extended, settings={**lstm.settings, "width": _SMALL_EXTENDED_WIDTH})
        return [deeppm, models["Ithemal+"], lstm, extended]
    base, tenth = replace(deeppm, folder="transfer-base", data="other"), replace(deeppm, data="tenth")
    return [
        replace(base, title="no adaptation"),
        replace(tenth, title="adapters, a tenth", folder="transfer-adapters", base=base, adapters=True),
        replace(tenth, title="full fine-tuning, a tenth", folder="transfer-full", base=base),
        replace(tenth, title="from scratch, a tenth", folder="transfer-scratch"),
        replace(deeppm, title="from scratch, all"),
    ]

"""Putting a new table in a model folder, with only those networks that should stand beside it."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from cyclecast.core.card import HeldOut, Network
from cyclecast.core.folder import CARD, Model, model_files, open_model, save_model
from cyclecast.core.lookup import BUNDLED, user_data
from cyclecast.labels.labelled import Labelled
from cyclecast.training.calibration.verdicts import block_error


class Rival(NamedTuple):
    """The CPU's best network for unrolled blocks, beside the new table on the same held-out blocks."""

    model: Model
    network: HeldOut
    table: HeldOut

    @property
    def wins(self) -> bool:
        return self.network.error < self.table.error


def replaced_folder(cpu: str) -> Path:
    return user_data() / "replaced" / cpu


def own_models(cpu: str, models: Iterable[Model | None]) -> list[Model]:
    """Those of this CPU, and then its bundled one."""
    bundled = [open_model(BUNDLED / cpu)] if (BUNDLED / cpu / CARD).exists() else []
    return list(dict.fromkeys(model for model in (*models, *bundled) if model and model.card.cpu == cpu))


def best_rival(new: Model, models: Sequence[Model], judges: Labelled) -> Rival | None:
    table = block_error(new, judges)
    rivals = [
        Rival(model, error, table)
        for model in models
        if table and model.card.network("cycles", "unrolled") and (error := block_error(model, judges))
    ]
    return min(rivals, key=lambda rival: rival.network.error, default=None)


def install(new: Model, rival: Rival | None, in_use: Model | None, destination: Path) -> list[Network]:
    """A network hides the table for rows and traces, so one for cycles stays only where it has won.

    Those that the folder loses are saved in `replaced_folder` first, and are returned.
    """
    kept: list[tuple[Model, Network]] = []
    if rival and rival.wins and (network := rival.model.card.network("cycles", "unrolled")):
        kept.append((rival.model, network))
    if in_use and in_use.card.cpu == new.card.cpu:
        kept += [(in_use, network) for network in in_use.card.networks if network.quantity != "cycles"]
    networks, files = [network for _, network in kept], model_files(new, new.card.core)
    for model, network in kept:
        files |= model_files(model, network)
    old = open_model(destination) if (destination / CARD).exists() else None
    lost = [network for network in old.card.networks if network not in networks] if old else []
    if old and lost:
        card = structs.replace(old.card, networks=lost, core=None)
        save_model(replaced_folder(card.cpu), card, model_files(old, *lost))
    save_model(destination, structs.replace(new.card, networks=networks), files, keeps_others=False)
    return lost

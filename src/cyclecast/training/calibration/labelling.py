"""Collecting and measuring as many blocks as the time allows."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from cyclecast.corpus.collecting import Wanted, collect_corpus
from cyclecast.errors import CyclecastError
from cyclecast.labels.kinds import Definition, Quantity
from cyclecast.labels.labelled import Labelled, read_labels
from cyclecast.labels.table import Table, write_table
from cyclecast.measure.campaign import measure_table
from cyclecast.measure.settings import Settings
from cyclecast.progress import note

FEWEST_LABELS = 200
_MOST_BLOCKS = 500_000


@dataclass(frozen=True)
class Subject:
    """The CPU to measure, how to measure it, and the programs to take blocks from."""

    cpu: str
    isa: str
    settings: Settings
    paths: Sequence[Path]
    excluded: Sequence[str] = ()


class _Campaign(NamedTuple):
    quantity: Quantity
    definition: Definition
    share: float  # of the time for labelling
    collecting: float  # the part of that share which may go on the corpus
    blocks_a_second: float  # of the share, to ask the corpus for


def label(subject: Subject, seconds: float, folder: Path) -> list[Labelled]:
    """Unrolled cycles, then any other labels that could be had. Each table is also kept in `folder`."""
    campaigns = [_Campaign("cycles", "unrolled", 3, 0.4, 150 if subject.settings.board else 700)]
    if not subject.settings.board:
        campaigns.append(_Campaign("cycles", "loop", 1, 0.65, 200))
    if subject.settings.energy:
        # First, so that a missing meter is reported at once.
        campaigns.insert(0, _Campaign("energy", "unrolled", 4, 0.05, 20))
    folder.mkdir(parents=True, exist_ok=True)
    found, total = [], sum(campaign.share for campaign in campaigns)
    for campaign in campaigns:
        try:
            table = _run(subject, campaign, seconds * campaign.share / total)
            path = folder / f"{subject.cpu}-{campaign.quantity}-{campaign.definition}.parquet"
            labelled = read_labels(replace(table, name=path.name), campaign.quantity)
            if len(labelled) < FEWEST_LABELS:
                raise CyclecastError(
                    f"only {len(labelled)} blocks got {campaign.definition} {campaign.quantity} labels, "
                    f"and a model needs {FEWEST_LABELS}; give more --minutes or more programs"
                )
        except CyclecastError as error:
            if campaign.definition != "loop":
                raise
            note(f"going on without loop labels: {error}")
            continue
        write_table(table, path)
        found.append(labelled)
    return sorted(found, key=lambda labelled: labelled.quantity != "cycles")


def _run(subject: Subject, campaign: _Campaign, seconds: float) -> Table:
    blocks = min(_MOST_BLOCKS, max(5 * FEWEST_LABELS, round(campaign.blocks_a_second * seconds)))
    wanted = Wanted(
        blocks=blocks,
        definition=campaign.definition,
        excluded=subject.excluded,
        isa=subject.isa,
        cpu=subject.cpu,
        most_files=max(12, blocks // 600),
    )
    started = time.monotonic()
    corpus = collect_corpus(subject.paths, wanted, started + seconds * campaign.collecting)
    energy = subject.settings.energy if campaign.quantity == "energy" else None
    settings = replace(subject.settings, definition=campaign.definition, energy=energy)
    deadline = max(started + seconds, time.monotonic() + seconds * (1 - campaign.collecting))
    return measure_table(corpus, settings, deadline=deadline)

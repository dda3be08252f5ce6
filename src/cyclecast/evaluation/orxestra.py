"""The ORXESTRA paper's experiments, on one table of traces."""

from collections.abc import Callable, Collection, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cyclecast.errors import CyclecastError
from cyclecast.evaluation.drawing import (
    GROUP_BLOCKS,
    LENGTH_GROUPS,
    SHORT_AND_LONG,
    draw,
    fresh_pairs,
    with_splits,
)
from cyclecast.evaluation.judge import Evaluation, executed_lengths
from cyclecast.evaluation.metrics import best_rate
from cyclecast.evaluation.runs import Setup, run_once
from cyclecast.evaluation.throughput import throughput
from cyclecast.labels.labelled import Labelled
from cyclecast.labels.pairs import judged_pairs
from cyclecast.labels.traces import SAMPLED, Traces
from cyclecast.prediction.predictor import Floats
from cyclecast.progress import note
from cyclecast.targets.folder import Model, open_model
from cyclecast.text import listed
from cyclecast.training import pretrained as encoders
from cyclecast.training.judging import pricer
from cyclecast.training.listings import Listings
from cyclecast.training.pretrained import Pretrained

STUDIES = ("models", "context", "levels", "speed", "path")
CONTEXT_SIZES = (0, 1, 3, 6, 20)
PALMTREE = "PalmTree"
EVERY_BUILD = "all"
_PAPERS_BUILD = "O3"
_MODELS = {
    "MLP": "mlp",
    "Ithemal": "ithemal",
    "CATREEN": "catreen",
    PALMTREE: "palmtree",
    "ORXESTRA": "orxestra",
}
_WITH_CONTEXT = ("CATREEN", "ORXESTRA")
_PRETRAINED = (PALMTREE, "ORXESTRA")


@dataclass(frozen=True)
class TraceSetup(Setup):
    examples: int | None = None  # the most that a model learns from
    build: str | None = None  # to train on
    path_preset: str | None = None
    by_cpu_time: bool = False  # which the minutes are then of


class Entrant(NamedTuple):
    model: Model
    cpu_seconds: float | None  # to train it, with its preparation and export
    reads_events: bool = False


class ContextError(NamedTuple):
    validation: float
    test: float


@dataclass
class Findings:
    traces: Traces
    setup: TraceSetup
    remarks: list[str]
    entrants: dict[str, Entrant] = field(default_factory=dict)
    encoders: dict[str, Pretrained] = field(default_factory=dict)
    contexts: dict[str, list[ContextError]] = field(default_factory=dict)  # at each of CONTEXT_SIZES
    sets: dict[str, Evaluation] = field(default_factory=dict)  # "1", "2" and "lengths"
    levels: dict[str, Evaluation] = field(default_factory=dict)
    speeds: dict[str, list[float]] = field(default_factory=dict)
    executions: dict[str, Floats] = field(default_factory=dict)  # for each test program, by block length


class TraceExperiments:
    def __init__(
        self, traces: Traces, setup: TraceSetup, folder: Path, given: Mapping[str, Pretrained]
    ) -> None:
        """`given` holds encoders, by architecture, to use in place of pre-training on the traces."""
        self._folder, self._given = folder, given
        traces, method = with_splits(traces)
        self._builds = sorted(set(traces.builds.tolist()))
        build = setup.build or (_PAPERS_BUILD if _PAPERS_BUILD in self._builds else EVERY_BUILD)
        if build not in (EVERY_BUILD, *self._builds):
            raise CyclecastError(
                f"{traces.name} has no build '{build}'; it has {listed(self._builds) or 'none'}"
            )
        self._setup = setup = replace(setup, build=build)
        self._chosen = traces if build == EVERY_BUILD else traces.take(traces.builds == build)
        self._training = self._chosen.take(self._chosen.splits != "test")
        self._tests = traces.take(traces.splits == "test")
        self._trained_on = set(self._part("train").paths.compacted().codes)
        self._test_pairs = self._pairs("test")
        known = Evaluation(judged_pairs(self._part("train")))
        if not len(known.labelled):
            raise CyclecastError(f"the training programs of {traces.name} have no labels in build {build}")
        self._rate = best_rate(known.labelled.values, known.lengths, known.labelled.floor)
        self._set_1 = draw(self._test_pairs, SHORT_AND_LONG)

        paths = self._chosen.paths.compacted()
        arrays = paths.block, paths.starts, paths.addresses, self._chosen.cycles
        self._digest = sha256(repr((replace(setup, path_preset=None), traces.cpu, dict(given))).encode())
        self._digest.update(
            b"".join([*paths.codes, *(array.tobytes() for array in (*arrays, self._chosen.splits))])
        )
        remarks = [f"Test programs: {method}. Their blocks that a training program has too are left out."]
        remarks += [f"The {name} encoder was given, so its corpus may hold test programs." for name in given]
        self._findings = Findings(traces, setup, remarks)

    def _part(self, split: str) -> Traces:
        return self._chosen.take(self._chosen.splits == split)

    def _pairs(self, split: str) -> Labelled:
        pairs = fresh_pairs(self._part(split), self._trained_on)
        if not len(pairs):
            raise CyclecastError(f"the {split} programs of {pairs.name} have no labelled block of their own")
        return pairs

    def run(self, studies: Collection[str]) -> Findings:
        found, sizes = self._findings, {}
        if "context" in studies and found.traces.method == SAMPLED:
            reason = "a sampled label is its block's mean, the same in every context"
            if set(studies) == {"context"}:
                raise CyclecastError(f"context sizes cannot be compared: {reason}")
            found.remarks.append(f"Context sizes are not compared: {reason}.")
        elif "context" in studies:
            sizes = self._compare_contexts()
        if {"models", "levels", "speed"} & set(studies):
            found.entrants |= {title: self._entrant(title, sizes.get(title)) for title in _MODELS}
        if "path" in studies:
            found.entrants |= self._path_entrants()
        if found.entrants:
            self._judge_sets()
        if "levels" in studies and len(self._builds) < 2:
            found.remarks.append("Optimisation levels are not compared: the table has one build.")
        elif "levels" in studies:
            self._judge_levels()
        if "speed" in studies:
            note("timing the models")
            found.speeds = {
                title: throughput(entrant.model, self._shown(self._set_1, entrant))
                for title, entrant in found.entrants.items()
            }
        return found

    def _compare_contexts(self) -> dict[str, int]:
        """Each model's best size, by its error on the validation programs."""
        validation, best = draw(self._pairs("validation"), SHORT_AND_LONG), {}
        for title in _WITH_CONTEXT:
            entrants = {str(size): self._entrant(title, size) for size in CONTEXT_SIZES}
            errors = [
                [v.metrics.mape for v in self._judge(p, entrants).verdicts[1:]]
                for p in (validation, self._set_1)
            ]
            self._findings.contexts[title] = list(map(ContextError, *errors))
            best[title] = CONTEXT_SIZES[int(np.argmin(errors[0]))]
        return best

    def _judge_sets(self) -> None:
        found = self._findings
        fitting = self._test_pairs
        if PALMTREE in found.entrants:
            fitting = draw(fitting, (1,), 3 * GROUP_BLOCKS)
            fitting = fitting.take(~np.isnan(pricer(found.entrants[PALMTREE].model, fitting)(fitting).value))
        note("judging on the test sets")
        found.sets["1"] = self._judge(self._set_1, self._for_any_length())
        if len(fitting):
            found.sets["2"] = self._judge(draw(fitting, (1,), 2 * GROUP_BLOCKS), found.entrants)
        found.sets["lengths"] = self._judge(draw(self._test_pairs, LENGTH_GROUPS), self._for_any_length())
        test = self._part("test")
        for program in sorted(set(test.programs.tolist())):
            found.executions[program] = executed_lengths(test.take(test.programs == program))

    def _judge_levels(self) -> None:
        for build in self._builds:
            pairs = fresh_pairs(self._tests.take(self._tests.builds == build), self._trained_on)
            if build == self._setup.build:
                self._findings.levels[build] = self._findings.sets["1"]
            elif len(pairs):
                self._findings.levels[build] = self._judge(
                    draw(pairs, SHORT_AND_LONG), self._for_any_length()
                )

    def _for_any_length(self) -> dict[str, Entrant]:
        return {title: entrant for title, entrant in self._findings.entrants.items() if title != PALMTREE}

    @staticmethod
    def _shown(pairs: Labelled, entrant: Entrant) -> Labelled:
        return (
            pairs
            if entrant.reads_events
            else replace(pairs, paths=pairs.paths and pairs.paths.without_events())
        )

    def _judge(self, pairs: Labelled, entrants: Mapping[str, Entrant]) -> Evaluation:
        """The first verdict is the trivial baseline's."""
        evaluation = Evaluation(pairs)
        evaluation.add_predictions("length × constant", self._rate * evaluation.lengths.astype(float))
        for title, entrant in entrants.items():
            evaluation.add_model(title, entrant.model, self._shown(pairs, entrant))
        return evaluation

    def _entrant(self, title: str, context: int | None) -> Entrant:
        from cyclecast.training.sequences import usual_context

        name = _MODELS[title]
        preset = f"orxestra-{self._setup.preset}" if name == "ithemal" else self._setup.preset
        settings = (
            usual_context(self._training.cpu, name, preset) if context is None else {"context": context}
        )
        folder = f"{name}-{settings['context']}" if settings else name
        encoder = self._encoder(title) if title in _PRETRAINED else None
        return self._trained(folder, self._training, name, preset, settings=settings, pretrained=encoder)

    def _path_entrants(self) -> dict[str, Entrant]:
        entrants, bare = (
            {},
            replace(self._training, paths=self._training.paths.without_events(), machine=None),
        )
        has_events = bool(len(self._training.paths.events))
        for reads_events in (False, True) if has_events else (False,):
            for settings in ({"context": 0}, {}):
                title = "path" + ", no context" * bool(settings) + ", events" * reads_events
                folder, preset = title.replace(",", "").replace(" ", "-"), self._setup.path_preset
                traces = self._training if reads_events else bare
                entrant = self._trained(folder, traces, "path", preset, settings=settings)
                entrants[title] = entrant._replace(reads_events=reads_events)
        return entrants

    def _trained(self, folder: str, traces: Traces, name: str, preset: str | None, **choices: Any) -> Entrant:
        def train(plan: Any, place: Path) -> None:
            from cyclecast.training.sequences import train_traces

            train_traces(traces, plan, place)

        seconds = self._run(folder, train, name, preset, choices)
        return Entrant(open_model(self._folder / folder), seconds)

    def _encoder(self, title: str) -> Pretrained:
        """Pre-trained on the training programs alone. The test programs give its perplexity."""
        name, known = _MODELS[title], self._findings.encoders

        def train(plan: Any, place: Path) -> None:
            from cyclecast.training.pretrain import pretrain

            listings = Listings(self._chosen.name)
            listings.add_traces(self._chosen)
            pretrain(listings, plan, place)

        if title not in known and name not in self._given:
            self._run(f"{name}-encoder", train, name, self._setup.preset, {}, card=encoders.CARD)
            known[title] = encoders.open_pretrained(self._folder / f"{name}-encoder")
        return known.get(title) or known.setdefault(title, self._given[name])

    def _run(
        self,
        folder: str,
        train: Callable[[Any, Path], None],
        name: str,
        preset: str | None,
        choices: Mapping[str, Any],
        **options: str,
    ) -> float | None:
        from cyclecast.training.loop import timed_by_cpu
        from cyclecast.training.train import Plan

        setup, place, digest = self._setup, self._folder / folder, self._digest.copy()
        budget = {"epochs": setup.epochs, "minutes": setup.minutes, "most_examples": setup.examples}
        plan = Plan(name, preset, seed=setup.seed, **budget, **choices)  # type: ignore[arg-type]
        digest.update(repr(plan).encode())
        if folder.endswith("events"):  # no other model depends on them
            digest.update(self._training.paths.events.tobytes())
        note(f"model {folder}")
        with timed_by_cpu() if setup.by_cpu_time else nullcontext():
            return run_once(place, digest.hexdigest(), lambda: train(plan, place), **options)

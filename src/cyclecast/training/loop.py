"""The one training loop, for every architecture, from scratch or from a trained model."""

import math
import pickle
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from cyclecast.errors import CyclecastError
from cyclecast.files import replacing
from cyclecast.isa.blocks import Integers
from cyclecast.networks.encoding import Encoded, cut_batches
from cyclecast.progress import note, progress_bar
from cyclecast.training.architectures.registry import run_network
from cyclecast.training.optimizers import build_optimizers
from cyclecast.training.process_group import ProcessGroup
from cyclecast.training.recipes import Recipe

CHECKPOINT_SECONDS = 30.0
_CLOCK: ContextVar[Callable[[], float]] = ContextVar("clock", default=time.monotonic)


@contextmanager
def timed_by_cpu() -> Iterator[None]:
    """Within this, a budget's minutes are of CPU time, so that a busy machine favours no model."""
    token = _CLOCK.set(time.process_time)
    try:
        yield
    finally:
        _CLOCK.reset(token)


class Examples(NamedTuple):
    encoded: Encoded
    labels: NDArray[np.float32]  # in the network's units
    # For examples that have a loss of their own: adds one's gradients, at a weight, and gives its error.
    teach: Callable[[nn.ModuleDict, int, float], float] | None = None


class Budget(NamedTuple):
    """Training ends at whichever comes first, and the schedule is stretched to end there too."""

    epochs: float = math.inf
    minutes: float = math.inf


@dataclass
class Progress:
    epoch: int = 0
    step: int = 0  # within the epoch
    epochs: float = 0.0
    seconds: float = 0.0
    best_error: float = math.inf
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def share_of(self, budget: Budget) -> float:
        return min(1.0, max(self.epochs / budget.epochs, self.seconds / 60 / budget.minutes))


class Trainer:
    """Picks up from `checkpoint` where that exists, and keeps it fresh."""

    def __init__(
        self, network: nn.ModuleDict, recipe: Recipe, processes: ProcessGroup, seed: int, checkpoint: Path
    ) -> None:
        self.network, self.recipe, self.processes, self.seed = (
            network.to(processes.device),
            recipe,
            processes,
            seed,
        )
        self.checkpoint = checkpoint
        self.parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self.optimizers = build_optimizers(network, recipe)
        self.halves = recipe.halves and processes.has_bfloat16
        self.progress = Progress()
        self._resume()

    def fit(self, training: Examples, validation: Examples | None, budget: Budget) -> Progress:
        progress, clock = self.progress, _CLOCK.get()
        saved_at, started = progress.seconds, clock() - progress.seconds
        with progress_bar(
            "training",
            100,
            initial=100 * progress.share_of(budget),
            disable=not self.processes.leads,
            bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}",
        ) as bar:
            recent = math.nan
            while progress.share_of(budget) < 1:
                steps = self._steps(training.encoded)
                while progress.step < len(steps) and (share := progress.share_of(budget)) < 1:
                    blocks, usual = steps[progress.step], len(training.labels) / len(steps)
                    error = self._accumulate(
                        training, blocks[self.processes.rank :: self.processes.size], usual
                    )
                    # The leader's clock is everyone's, so that all stop at the same step.
                    seconds = (clock() - started) * self.processes.leads
                    error, progress.seconds = self.processes.pool(
                        self.parameters, (error / len(blocks), seconds)
                    )
                    self._update(self.recipe.schedule(share, progress.epoch))
                    progress.step += 1
                    progress.epochs = progress.epoch + progress.step / len(steps)

                    recent = 0.99 * recent + 0.01 * error if math.isfinite(recent) else error
                    bar.set_postfix_str(f"epoch {progress.epochs:.1f}, error {recent:.1%}", refresh=False)
                    bar.update(min(100 * progress.share_of(budget), 99.999) - bar.n)
                    if progress.seconds - saved_at >= CHECKPOINT_SECONDS:
                        self._save()
                        saved_at = progress.seconds
                if validation is not None and self.recipe.keeps_best_epoch:
                    self._keep_if_best(validation)
                progress.epoch, progress.step = progress.epoch + 1, 0
        if progress.best_weights:
            self.network.load_state_dict(progress.best_weights)
        return progress

    def _steps(self, encoded: Encoded) -> list[Integers]:
        """This epoch's blocks, step by step. They depend on the seed and epoch alone, so a run resumes."""
        random = np.random.default_rng([self.seed, self.progress.epoch])
        order = random.permutation(len(encoded.sizes))
        is_drawn = random.random(len(order)) * self._rarity(encoded, order) < 1
        order = order[is_drawn] if is_drawn.any() else order
        if count := self.recipe.step_blocks:
            return np.split(order, range(count, len(order), count))
        batches = cut_batches(encoded, order, self.recipe.batch_size)
        return [batches[index] for index in random.permutation(len(batches))]

    def _rarity(self, encoded: Encoded, blocks: Integers) -> NDArray[np.float32]:
        """In one epoch out of how many each block is drawn."""
        return np.maximum(1, encoded.sizes[blocks] / self.recipe.thins_above).astype(np.float32)

    def _accumulate(self, examples: Examples, blocks: Integers, usual_blocks: float) -> float:
        """Set the gradients, and return the blocks' summed relative error, for the progress bar."""
        self.network.train().zero_grad()
        if examples.teach:
            return sum(examples.teach(self.network, index, 1 / usual_blocks) for index in blocks.tolist())
        error = 0.0
        size = self.recipe.batch_size
        for batch in cut_batches(examples.encoded, blocks, size) if self.recipe.step_blocks else [blocks]:
            if len(batch):
                outputs = run_network(self.network, examples.encoded.batch(batch), self.halves)
                labels = torch.as_tensor(examples.labels[batch], device=self.processes.device)
                # Dividing by the usual count, not this step's, gives every block the same weight.
                rarity = torch.as_tensor(self._rarity(examples.encoded, batch), device=self.processes.device)
                (self.recipe.loss(outputs, labels) @ rarity / usual_blocks).backward()
                error += float(self.recipe.error(outputs, labels).detach().clamp(max=1).sum())
        return error

    def _update(self, rate_factor: float) -> None:
        if not nn.utils.clip_grad_norm_(self.parameters, self.recipe.clip, foreach=True).isfinite():
            return  # one overflowing batch must not poison the weights
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = self.recipe.learning_rate * rate_factor
            optimizer.step()

    @torch.no_grad()
    def _keep_if_best(self, validation: Examples) -> None:
        self.network.eval()
        error, everything = 0.0, np.arange(len(validation.labels))
        for batch in cut_batches(validation.encoded, everything, self.recipe.batch_size):
            outputs = run_network(self.network, validation.encoded.batch(batch))
            labels = torch.as_tensor(validation.labels[batch], device=self.processes.device)
            error += float(self.recipe.error(outputs, labels).sum()) / len(everything)
        if error < self.progress.best_error:
            self.progress.best_error, self.progress.best_weights = error, deepcopy(self.network.state_dict())

    def _save(self) -> None:
        if self.processes.leads:
            optimizers = [optimizer.state_dict() for optimizer in self.optimizers]
            state = {
                "network": self.network.state_dict(),
                "optimizers": optimizers,
                "progress": vars(self.progress),
            }
            with replacing(self.checkpoint) as scratch, scratch.open("wb") as file:
                torch.save(state, file)

    def _resume(self) -> None:
        state: dict[str, Any] | None = None
        if self.processes.leads and self.checkpoint.exists():
            try:
                state = torch.load(self.checkpoint, map_location="cpu", weights_only=True)
            except (RuntimeError, OSError, EOFError, pickle.UnpicklingError):
                raise CyclecastError(f"{self.checkpoint} is damaged; delete it to start afresh") from None
            note(f"resuming from epoch {state['progress']['epochs']:.1f}")
        if state := self.processes.from_leader(state):
            self.network.load_state_dict(state["network"])
            for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
                optimizer.load_state_dict(saved)
            self.progress = Progress(**state["progress"])

"""Pricing executed blocks with a network that reads a fixed number of the blocks before each."""

import numpy as np

from cyclecast.analysis.paths import BlockPaths
from cyclecast.core.folder import Model
from cyclecast.isa.blocks import Integers
from cyclecast.labels.kinds import IN_CONTEXT, Quantity
from cyclecast.labels.pairs import context_keys
from cyclecast.networks.encoding import cut_batches
from cyclecast.networks.vocabulary import Vocabulary
from cyclecast.papers.orxestra.windows import encode_windows, windows_of
from cyclecast.prediction.costs import Costs
from cyclecast.prediction.predictor import Predictor

_BATCH_SIZE = 2048


class SequencePredictor(Predictor):
    """For ORXESTRA and its baselines, which ignore a path's events."""

    def __init__(self, model: Model, quantity: Quantity = "cycles") -> None:
        super().__init__(model, quantity, IN_CONTEXT)
        words = model.words(self.network)
        self._vocabulary = Vocabulary(words.words, self._encoding.UNKNOWN, words.tokenizer)

    def __call__(self, paths: BlockPaths, steps: Integers) -> Costs:  # type: ignore[override]
        """One entry for each of these steps. Those that the network cannot tell apart are run once."""
        keys = context_keys(paths, steps, self.network.config.get("context", 0))
        _, firsts, place = np.unique(keys, return_index=True, return_inverse=True)
        costs = self._price(paths, steps[firsts])
        arrays = costs.value, costs.low, costs.high, costs.predicted_error, costs.instructions, costs.lengths
        spread = Costs(*(array[place] for array in arrays))  # type: ignore[arg-type]
        for entry in np.flatnonzero(np.isin(place, [*costs.unpriced, *costs.unseen, *costs.raised])).tolist():
            window = int(place[entry])
            if window in costs.unpriced:
                spread.unpriced[entry] = costs.unpriced[window]
            if window in costs.unseen:
                spread.unseen[entry] = costs.unseen[window]
            if window in costs.raised:
                spread.raised.add(entry)
        return spread

    def _price(self, paths: BlockPaths, steps: Integers) -> Costs:
        network = self.network
        windows = windows_of(paths, steps, network.config, self.card.isa)
        costs = self.blank(windows.blocks, windows.targets)
        if not len(steps):
            return costs
        encoded, fits = encode_windows(network.encoding, windows, self._vocabulary, network.config)
        for window in np.flatnonzero(~fits).tolist():
            costs.unpriced.setdefault(window, f"it has more tokens than a {network.architecture} model reads")
        is_priced = ~np.isin(np.arange(len(steps)), list(costs.unpriced))
        costs.value[is_priced] = 0  # which a block of no bytes keeps
        for chosen in cut_batches(encoded, np.flatnonzero(is_priced & (costs.lengths > 0)), _BATCH_SIZE):
            self._run(encoded.batch(chosen), chosen, costs)
        self.finish(costs)
        return costs

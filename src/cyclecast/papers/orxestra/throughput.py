"""How many instructions a network for labels in context prices in a second."""

import time

import numpy as np

from cyclecast.core.folder import Model
from cyclecast.labels.kinds import IN_CONTEXT
from cyclecast.labels.labelled import Labelled
from cyclecast.labels.pairs import JUDGED_CONTEXT, own_paths
from cyclecast.prediction.context import context_predictor

BATCHES = (1, 32)
_EXAMPLES = 128


def throughput(model: Model, pairs: Labelled) -> list[float]:
    """For each batch size, the priced blocks' instructions over the CPU time from bytes to cycles.

    The context's instructions are not counted. A first pass has filled the decoders' caches.
    """
    predictor = context_predictor(model)
    paths, steps = own_paths(pairs.take(np.arange(min(_EXAMPLES, len(pairs)))))
    network = model.card.network("cycles", IN_CONTEXT)
    assert network is not None
    context = network.config.get("context", 0)
    windows = paths.contexts(steps, JUDGED_CONTEXT if context is None else context)
    predictor(windows.compacted(), windows.last_steps)
    rates = []
    for size in BATCHES:
        everything = np.arange(len(windows))
        batches = [windows.take(everything[first : first + size]).compacted() for first in everything[::size]]
        started = time.process_time()
        costs = [predictor(batch, batch.last_steps) for batch in batches]
        seconds = max(time.process_time() - started, 1e-6)
        rates.append(sum(int(each.instructions[~np.isnan(each.value)].sum()) for each in costs) / seconds)
    return rates

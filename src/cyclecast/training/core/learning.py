"""Training the correction. It is small enough for NumPy, so calibrating needs no PyTorch."""

import math
from itertools import pairwise

import numpy as np

from cyclecast.core.correction import LEAST_ERROR, LIMIT, MOST_LOG_ERROR, Correction, features, floor
from cyclecast.core.machine import Floats

_HIDDEN = (96, 48)
_BATCH, _RATE, _DECAY = 256, 3e-3, 0.25
_SMOOTH = 0.01  # log errors below this pull less
_OUTLIER = 0.4  # and so do those above this
_ERROR_WEIGHT = 0.03


def learn_correction(
    totals: Floats, cycles: Floats, labels: Floats, weights: Floats, steps: int, seed: int = 0
) -> Correction:
    """AdamW on |log error|, with a Laplace likelihood for the predicted error. `weights` are for the draw."""
    random, inputs = np.random.default_rng(seed), features(totals, cycles)
    mean, spread = inputs.mean(0), inputs.std(0) + 0.03
    inputs = (inputs - mean) / spread
    wanted, lowest = np.log(labels / cycles), np.log(floor(totals, cycles).clip(1e-9) / cycles)
    sizes = inputs.shape[1], *_HIDDEN, 2
    layers = [
        np.vstack((random.normal(0, a**-0.5, (a, b)), np.zeros(b))).astype(np.float32)
        for a, b in pairwise(sizes)
    ]
    layers[-1] *= 0.05
    network, moments = Correction(layers), [np.zeros((2, *layer.shape), np.float32) for layer in layers]
    for step, chosen in enumerate(random.choice(len(labels), (steps, _BATCH), p=weights / weights.sum()), 1):
        *values, output = network.hidden(inputs[chosen])
        change, error = np.tanh(output[:, 0]), np.exp(np.minimum(output[:, 1], MOST_LOG_ERROR) - 3)
        miss = np.maximum(change * math.log(LIMIT), lowest[chosen]) - wanted[chosen]
        is_held = (change * math.log(LIMIT) < lowest[chosen]) & (miss > 0)
        pull = np.clip(miss / _SMOOTH, -1, 1) / (1 + np.abs(miss) / _OUTLIER) * ~is_held
        surprise = (1 - np.abs(miss) / (error + LEAST_ERROR)).clip(-8) * error / (error + LEAST_ERROR)
        surprise *= (output[:, 1] < MOST_LOG_ERROR) | (surprise > 0)
        gradient = np.stack((pull * (1 - change**2) * math.log(LIMIT), _ERROR_WEIGHT * surprise), 1).astype(
            np.float32
        )
        rate = _RATE * min(step / 100, 1 - step / (steps + 1)) * math.sqrt(1 - 0.99**step)
        for layer, value, (first, second) in zip(layers[::-1], values[::-1], moments[::-1], strict=True):
            of_layer = np.vstack((value.T @ gradient, gradient.sum(0)))
            gradient = gradient @ layer[:-1].T * (value > 0)
            first += 0.1 * (of_layer - first)
            second += 0.01 * (of_layer**2 - second)
            layer -= rate * (first / (np.sqrt(second) + 1e-8) + _DECAY * layer)
    layers[0][:-1] /= spread[:, None]
    layers[0][-1] -= mean @ layers[0][:-1]
    return network

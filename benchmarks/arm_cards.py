"""What the Arm benchmarks share: choosing models, and writing their error against hardware into a card."""

from pathlib import Path

import msgspec
import numpy as np

from cyclecast.core.card import HardwareCheck
from cyclecast.core.folder import open_model, save_model
from cyclecast.core.lookup import BUNDLED


def add_arguments(parser):
    parser.add_argument("--models", type=Path, default=BUNDLED, help="a folder with a model for each CPU")
    parser.add_argument(
        "--record",
        nargs=2,
        metavar=("WHAT", "CREDIT"),
        help="put the model's error in its card, so described",
    )


def mean_error(predicted, measured):
    return float(np.abs(np.asarray(predicted, float) / measured - 1).mean())


def record(folder, definition, description, predicted, measured):
    what, credit = description
    card = open_model(folder).card
    network = card.network("cycles", definition)
    check = HardwareCheck(what, len(measured), round(mean_error(predicted, measured), 4), credit)
    checks = [other for other in network.hardware_checks if other.what != what] + [check]
    network = msgspec.structs.replace(network, hardware_checks=checks)
    save_model(folder, msgspec.structs.replace(card, networks=[network]), {})

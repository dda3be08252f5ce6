"""Saved path networks depend on these features, so changing them needs a new encoding or a migration."""

from hashlib import sha256

import numpy as np

from cyclecast.analysis.joined import join
from cyclecast.analysis.paths import EVENT_NAMES, BlockPaths
from cyclecast.isa.blocks import decode_blocks
from cyclecast.networks.path import PathEncoding, encode_paths
from cyclecast.networks.vocabulary import Vocabulary

CODES = [bytes.fromhex(text) for text in ("488b47084801c248891775f4", "c5edfed14883c7104803074839f7", "c3")]


def test_the_features_of_each_executed_instruction_are_those_of_format_1():
    events = [(kind, kind % 3, kind, 1 + kind % 4) for kind in range(len(EVENT_NAMES))]
    steps = np.array([0, 0, 1] * 4 + [2])
    paths = BlockPaths(CODES, np.array([0, 12, 64]), steps, np.array([0, len(steps)]), np.array(events))
    blocks, vocabulary = decode_blocks(CODES, "x86-64", with_branch=True), Vocabulary(["?"], "?")
    vocabulary.extend(PathEncoding.words(blocks))
    batch = encode_paths(join(paths, blocks), vocabulary)
    words, node = np.array(vocabulary.words)[batch["traits"]], batch["node"]
    by_node = (
        words[batch["record"]],
        words[batch["previous"]],
        batch["marks"][batch["signature"]],
        batch["constant"],
    )
    features = [EVENT_NAMES, batch["forwarded"].tolist(), *(each[node].tolist() for each in by_node)]
    assert sha256(repr(features).encode()).hexdigest()[:16] == "c15a5a3521c79eb7"

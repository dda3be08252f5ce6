"""Released models must go on meaning what they did, so the features that they read may not drift."""

from hashlib import sha256

import numpy as np
import pytest

from cyclecast.isa.blocks import decode_blocks
from cyclecast.networks.encoding import encoding_named
from cyclecast.networks.vocabulary import Vocabulary

CODE = {
    "x86-64": "488b47084801c2c4e3fbf0d207c5edfed14883c710 5389078b0f488b17f3480fb8c15b "
    "f0480fc10f62f1744958470275f3",
    "aarch64": "0414c1a88208039b4244c5ca210400f181ffff54 400040b9007c031b004400b8",
    "thumb": "0868013a0144fbd1 f0b5002a14bf01204ff40070f0bd",
}


@pytest.mark.parametrize(
    ("name", "isa", "digest"),
    [
        ("graph", "x86-64", "aab6e263bd6b"),
        ("graph", "aarch64", "8340ea7034f9"),
        ("graph", "thumb", "2db645cd959b"),
        ("deeppm", "x86-64", "d7d062dfb2f1"),
        ("deeppm", "thumb", "3d3b32ce228a"),
        ("ithemal", "x86-64", "a87a3afe46d9"),
    ],
)
def test_the_features_are_those_of_format_1(name, isa, digest):
    blocks = decode_blocks([bytes.fromhex(text) for text in CODE[isa].split()], isa, with_branch=True)
    encoding = encoding_named(name)
    vocabulary = Vocabulary(encoding.RESERVED, encoding.UNKNOWN)
    vocabulary.extend(encoding.words(blocks))
    batch = encoding(blocks, vocabulary).batch(np.arange(len(blocks)))
    features = vocabulary.words, {key: batch[key].tolist() for key in sorted(batch)}
    assert not blocks.faults
    assert sha256(repr(features).encode()).hexdigest()[:12] == digest

"""The folder that `pretrain` makes: a tokenizer, an encoder's weights, and a card that names them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from cyclecast.core.card import NETWORKS_FORMAT, FileName, Training
from cyclecast.core.folder import file_name, save_files
from cyclecast.errors import CyclecastError
from cyclecast.inputs.reading import decoded

CARD = "pretrained.json"
_TOKENIZER, _WEIGHTS = ("tokenizer", "model"), ("encoder", "safetensors")


class PretrainedCard(msgspec.Struct, frozen=True, kw_only=True):
    format: int = NETWORKS_FORMAT
    isa: str
    architecture: str
    preset: str
    config: dict[str, Any]
    pieces: int
    training: Training
    split: str  # which code was held out
    hidden_tokens: int  # of that code
    perplexity: float | None  # over those
    unigram_perplexity: float | None  # of guessing each piece as often as training held it
    tokenizer: FileName
    weights: FileName


@dataclass(frozen=True)
class Pretrained:
    card: PretrainedCard
    tokenizer: bytes = field(repr=False)
    weights: bytes = field(repr=False)


def save_pretrained(folder: Path, tokenizer: bytes, weights: bytes, **facts: Any) -> Pretrained:
    """As in a model folder, names hold checksums and the card comes last."""
    card = PretrainedCard(
        tokenizer=file_name(*_TOKENIZER, tokenizer), weights=file_name(*_WEIGHTS, weights), **facts
    )
    files = {card.tokenizer: tokenizer, card.weights: weights}
    save_files(folder, files, CARD, card, set(files))
    return Pretrained(card, tokenizer, weights)


def open_pretrained(folder: Path) -> Pretrained:
    if not (folder / CARD).is_file():
        raise CyclecastError(f"{folder} has no {CARD}; 'cyclecast pretrain' makes such folders")
    try:
        card = msgspec.json.decode(decoded((folder / CARD).read_bytes()), type=PretrainedCard)
    except (msgspec.DecodeError, RecursionError) as error:
        raise CyclecastError(f"{folder / CARD} is damaged ({error}); pre-train again") from None
    if card.format != NETWORKS_FORMAT:
        raise CyclecastError(f"{folder} has format {card.format}; upgrade cyclecast to read it")

    def read(name: str, kind: tuple[str, str]) -> bytes:
        content = (folder / name).read_bytes()
        if name != file_name(*kind, content):
            raise CyclecastError(f"{folder / name} does not match its checksum; pre-train again")
        return content

    return Pretrained(card, read(card.tokenizer, _TOKENIZER), read(card.weights, _WEIGHTS))

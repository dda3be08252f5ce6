"""The card: what a model folder says about itself, in card.json."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from cyclecast.labels.kinds import Definition, Quantity

# Weights mean nothing without the features that they were trained on, so those are part of the format too.
FORMAT_VERSION = 1
LONG = 20  # instructions from which a block counts as long
LENGTH_GROUPS = f"1-{LONG - 1}", f"{LONG}+"

Positive = Annotated[float, Meta(gt=0, lt=1e15)]
FileName = Annotated[str, Meta(pattern=r"^[a-z0-9][a-z0-9.-]*\Z")]


class Training(Struct, frozen=True, omit_defaults=True):
    tables: list[str]
    blocks: int
    programs: int
    seed: int
    epochs: float
    minutes: float
    credit: str | None = None
    base: str | None = None  # the CPU of the model that this one was fine-tuned from
    pretrained_perplexity: float | None = None  # of the encoder that it started from


class GroupError(Struct, frozen=True):
    lengths: str  # such as "1-19"
    blocks: int
    error: float  # mean absolute percentage error, as a fraction


class HeldOut(Struct, frozen=True):
    split: str
    blocks: int
    error: float
    by_length: list[GroupError]


class HardwareCheck(Struct, frozen=True):
    """Error against real hardware, for a network whose held-out error is only against a simulator."""

    what: str  # such as "calls of AES functions"
    rows: int
    error: float
    credit: str


class Interval(Struct, frozen=True):
    """From this block length on, 90% of held-out log(label / prediction) ÷ its predicted error lay here."""

    shortest: int
    low: Annotated[float, Meta(le=0)]
    high: Annotated[float, Meta(ge=0)]


class Network(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One trained network, which predicts one quantity under one definition."""

    quantity: Quantity
    definition: Definition
    label_source: str
    architecture: str
    preset: str
    config: dict[str, Any]
    encoding: str
    parameters: int
    scale: Positive  # the label that an output of 1 stands for
    least: Positive  # the smallest training label
    training: Training
    held_out: HeldOut | None = None
    hardware_checks: list[HardwareCheck] = []
    intervals: list[Interval] = []
    # Each file's name holds the start of its SHA-256.
    vocabulary: FileName
    weights: FileName
    adapters: FileName | None = None
    graphs: Annotated[list[FileName], Meta(min_length=1, max_length=2)]

    @property
    def files(self) -> list[str]:
        return [self.vocabulary, *self.weight_files, *self.graphs]

    @property
    def weight_files(self) -> list[str]:
        return [self.weights, *filter(None, [self.adapters])]


class Card(Struct, frozen=True, kw_only=True):
    format: int
    cpu: str
    isa: str
    extensions: list[str] | None  # the optional ones that the CPU has; None where that is not known
    networks: Annotated[list[Network], Meta(min_length=1)]

    def network(self, quantity: Quantity, definition: Definition) -> Network | None:
        return next((n for n in self.networks if (n.quantity, n.definition) == (quantity, definition)), None)


class Words(Struct, frozen=True, omit_defaults=True):
    """The vocabulary file."""

    words: list[str]  # in the order of the embedding's rows
    forms: list[str]  # every instruction form that the training blocks held
    tokenizer: bytes = b""  # the SentencePiece model, where the words are its pieces

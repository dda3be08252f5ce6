"""A model's networks, and what probing them says about the core as a whole."""

from functools import cache, cached_property
from types import ModuleType

from cyclecast.core.folder import Model
from cyclecast.explanation.probing.prober import Prober, Sketch
from cyclecast.isa import backend
from cyclecast.isa.blocks import decode_blocks
from cyclecast.labels.kinds import Definition


def why_unprobeable(model: Model) -> str | None:
    card = model.card
    networks = [card.network("cycles", "unrolled"), card.network("cycles", "loop")]
    if networks[0] is None:
        return f"the {card.cpu} model does not predict unrolled cycles, which explanations start from"
    if other := next((n.architecture for n in networks if n and n.architecture != "bounds"), None):
        return (
            f"the {card.cpu} model's architecture, {other}, gives one figure for a block, and no chain, "
            "resources or shares to explain it by; only a 'bounds' model does"
        )
    return None


class Core:
    def __init__(self, model: Model) -> None:
        self._model, self.isa = model, model.card.isa
        self.glossary: ModuleType = backend(self.isa, "glossary")
        self.has_loop_labels = model.card.network("cycles", "loop") is not None
        self.prober, self.sketch = cache(self._prober), cache(self._sketch)
        self.latency_unit = cache(self._latency_unit)
        self.unrolled = self.prober("unrolled")

    def _prober(self, definition: Definition) -> Prober:
        network = self._model.card.network("cycles", definition)
        assert network is not None
        return Prober(self._model, network)

    def _sketch(self, code: bytes) -> Sketch:
        return self.unrolled.sketches(decode_blocks([code], self.isa))[0]

    @cached_property
    def width(self) -> float:
        """The most instructions that it runs in a cycle."""
        fillers = [self.sketch(code) for code in self.glossary.FILLERS]
        return max(len(f.traits) / r.cycles for f, r in zip(fillers, self.unrolled(fillers), strict=True))

    @cached_property
    def taken_branch(self) -> float:
        """The cycles of a loop that does nothing. Without loop labels, `predict` takes that to be one."""
        if not self.has_loop_labels:
            return 1.0
        prober = self.prober("loop")
        blocks = decode_blocks([self.glossary.EMPTY_LOOP], self.isa, with_branch=True)
        return max(prober(prober.sketches(blocks))[0].cycles, 0.5)  # no core takes more than two a cycle

    @cached_property
    def is_in_order(self) -> bool:
        """Such a core cannot overlap two chains that follow each other."""
        first, second = (addition * 8 for addition in self.glossary.ADDITIONS)
        one, both = self.unrolled([self.sketch(first), self.sketch(first + second)])
        return both.cycles > 1.25 * one.cycles

    def _latency_unit(self, definition: Definition) -> float:
        """The cycles in one unit of a network's latencies, which training leaves free."""
        prober = self.prober(definition)
        (reading,) = prober(prober.sketches(decode_blocks([self.glossary.ADDITIONS[0] * 8], self.isa)))
        return reading.chain / max(float(reading.critical @ reading.latency), 1e-9)

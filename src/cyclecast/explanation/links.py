"""Naming a dependency: what carries it, and what is odd about it."""

import re
from collections.abc import Sequence
from types import ModuleType
from typing import NamedTuple

from cyclecast.explanation.result import Link, Via
from cyclecast.isa.instruction import NO_REGISTER, Instruction, Read

FALSE_DEPENDENCY = "false dependency"
_NO_TIME = 0.25  # cycles


class Dependency(NamedTuple):
    producer: int
    consumer: int
    iterations: int
    cycles: float
    register: int  # NO_REGISTER for memory
    role: int  # as a Read
    is_unforwarded: bool = False


def register_name(glossary: ModuleType, number: int, *texts: str) -> str:
    """As the first of these instructions that names the register spells it."""
    names = glossary.register_names(number) or ["flags"]
    return next((word for text in texts for word in re.findall(r"\w+", text) if word in names), names[-1])


def named_link(
    glossary: ModuleType,
    found: Dependency,
    record: Instruction,
    texts: Sequence[str],
    is_latency: bool = True,
) -> Link:
    """`record` is the consumer's."""
    via: Via
    note = None
    if found.role in (Read.FLAGS, Read.CARRY):
        via = carrier = "flags"
    elif found.register == NO_REGISTER:
        via = carrier = "memory"
        note = "store and reload" if not glossary.plain_load(record) else "store, reload and use"
        note = "not forwarded" if found.is_unforwarded else note
    else:
        carrier = register_name(glossary, found.register, texts[found.consumer], texts[found.producer])
        via = "flags" if carrier == "flags" else "register"
        if found.role in (Read.BASE, Read.INDEX) and (record.load.size or record.store.size):
            via, note = "address", "address"
        elif found.role == Read.DOUBTFUL:
            note = FALSE_DEPENDENCY
        elif found.role == Read.MERGED:
            note = "keeps the old value"
        elif is_latency and found.cycles < _NO_TIME and record.copies and not record.store.size:
            note = "move eliminated"
    ends = {"producer": found.producer, "consumer": found.consumer, "iterations": found.iterations}
    return Link(**ends, via=via, carrier=carrier, cycles=round(found.cycles, 4), note=note)

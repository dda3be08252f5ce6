"""Instruction sets: one record for an instruction, and a decoder for each set."""

from functools import cache
from importlib import import_module
from types import ModuleType

from cyclecast.errors import CyclecastError

X86_64, AARCH64, THUMB, A32 = "x86-64", "aarch64", "thumb", "a32"
_PACKAGES = {X86_64: "x86", AARCH64: "aarch64", THUMB: "thumb", A32: "a32"}
_SPELLINGS = {"x86_64": X86_64, "amd64": X86_64, "x64": X86_64, "arm64": AARCH64, "thumb2": THUMB, "arm": A32}


def canonical_isa(name: str) -> str:
    isa = name.strip().lower()
    isa = _SPELLINGS.get(isa, isa)
    if isa not in _PACKAGES:
        raise CyclecastError(f"unknown instruction set '{name}'; cyclecast reads {', '.join(_PACKAGES)}")
    return isa


@cache
def backend(isa: str, job: str) -> ModuleType:
    """The module that does `job` for this instruction set. Every set has the same modules and functions."""
    return import_module(f"{__name__}.{_PACKAGES[canonical_isa(isa)]}.{job}")

"""Helpers for the tests that time code."""

import platform
import sys

import pytest
from assembling import gnu_assemble

from cyclecast.labels.table import Table

needs_x86_linux = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="measuring needs x86-64 Linux"
)
ADD, IMUL = "add rax, rbx", "imul rax, rax"


def assemble(text):
    """`top` is the first byte."""
    return gnu_assemble(f".intel_syntax noprefix\ntop: {text}")


def table_of(*texts, **columns):
    return Table({"hex": [assemble(text).hex() for text in texts]} | columns)


def about(cycles):
    """Loose enough for any x86-64 core on a busy machine."""
    return pytest.approx(cycles, rel=0.15)

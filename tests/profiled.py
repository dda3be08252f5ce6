"""Helpers for the tests that sample or probe real runs."""

import platform
import sys

import pytest
from toolchain import build, run

native = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="the programs are for x86-64 Linux"
)


def symbols(binary):
    """The addresses of each symbol, by nm. A label has one."""
    rows = [line.split() for line in run("nm", "-S", "--defined-only", binary).splitlines()]
    return {row[-1]: range(at := int(row[0], 16), at + (int(row[1], 16) if row[3:] else 1)) for row in rows}


def file_offset(binary, address):
    for line in run("readelf", "-lW", binary).splitlines():
        if line.split()[:1] == ["LOAD"]:
            offset, start, _, size = (int(word, 16) for word in line.split()[1:5])
            if start <= address < start + size:
                return address - start + offset
    raise LookupError(address)


def client_and_library():
    library = build("spin.c", "-O1", "-DLIBRARY", "-shared", "-fPIC")
    return build("spin.c", "-O1", "-DCLIENT", str(library)), library

"""Machine code from assembly text, by llvm-mc or GNU as."""

import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from toolchain import run

TRIPLES = {"x86-64": "x86_64", "aarch64": "aarch64", "thumb": "thumbv7em-none-eabi", "a32": "armv7a"}
PREAMBLES = {"x86-64": ".intel_syntax noprefix", "aarch64": "", "a32": "", "thumb": ".syntax unified\n.thumb"}


def assemble_object(text, path, isa="x86-64"):
    command = ["llvm-mc-22", f"-triple={TRIPLES[isa]}", "-filetype=obj", "-o", path]
    subprocess.run(command, input=f"{PREAMBLES[isa]}\n{text}\n", text=True, check=True)
    return path


@cache
def assemble(text, isa="x86-64"):
    """Instructions are parted by `;` or by line ends."""
    with tempfile.TemporaryDirectory() as folder:
        made = assemble_object(text.replace(";", "\n"), Path(folder) / "code.o", isa)
        subprocess.run(["llvm-objcopy-22", "-O", "binary", "-j", ".text", made], check=True)
        return made.read_bytes()


@cache
def encodings(text, *target):
    """The bytes of each instruction, for the target that these options of llvm-mc choose."""
    command = ["llvm-mc-22", "-show-encoding", *target]
    done = subprocess.run(command, input=text.replace(";", "\n"), capture_output=True, text=True, check=True)
    return [
        bytes.fromhex(re.sub("0x|,", "", found)) for found in re.findall(r"encoding: \[(.*)\]", done.stdout)
    ]


@cache
def gnu_assemble(source, prefix=""):
    """`prefix` chooses a cross toolchain."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "block.s").write_text(source + "\n")
        run(f"{prefix}as", folder / "block.s", "-o", folder / "block.o")
        run(f"{prefix}objcopy", "-O", "binary", "-j", ".text", folder / "block.o", folder / "block")
        return (folder / "block").read_bytes()

"""The yardstick: llvm-mca on blocks or traces, each in a marked region."""

import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from iced_x86 import Decoder, FlowControl

MCA, MC = "llvm-mca-22", "llvm-mc-22"
JUMP = bytes.fromhex("eb00")
# For each instruction set: LLVM's triple, features that let it read anything, and an instruction
# that no real block holds, which parts the blocks in one run of the disassembler.
TARGETS = {
    "x86-64": ("x86_64", "", bytes.fromhex("49bf0df0ad0befbeadde")),
    "aarch64": ("aarch64", "+all", bytes.fromhex("a0d53bd4")),
    "thumb": ("thumbv7em", "+fp-armv8d16,+dsp", bytes.fromhex("fdf7edaa")),
}


def assembly(codes, isa="x86-64"):
    """Each block as the text that llvm-mca reads."""
    triple, features, mark = TARGETS[isa]

    def disassemble(pieces):
        text = "\n".join("0x" + piece.hex(" ").replace(" ", " 0x") for piece in pieces if piece)
        command = [MC, "--disassemble", f"-triple={triple}", f"-mattr={features}"]
        return subprocess.run(command, input=text, capture_output=True, text=True).stdout.replace(
            "\t.text\n", ""
        )

    texts = disassemble([piece for code in codes for piece in (code, mark)]).split(disassemble([mark]))[:-1]
    if len(texts) != len(codes):
        raise RuntimeError(f"{MC} lost its place: {len(texts)} blocks came back of {len(codes)}")
    return texts


def write_regions(texts, path):
    Path(path).write_text(
        "".join(f"# LLVM-MCA-BEGIN b{i}\n{text}# LLVM-MCA-END\n" for i, text in enumerate(texts))
    )


def command(path, cpu, isa="x86-64", iterations=100):
    return [
        *(MCA, f"-mtriple={TARGETS[isa][0]}", f"-mcpu={cpu}", f"-iterations={iterations}"),
        *("--all-views=false", "--summary-view", "--skip-unsupported-instructions=any", str(path)),
    ]


def total_cycles(texts, cpu, isa="x86-64", iterations=100):
    """NaN for a block that llvm-mca gives no figure for."""
    with tempfile.TemporaryDirectory() as folder:
        write_regions(texts, Path(folder) / "blocks.s")
        report = subprocess.run(
            command(Path(folder) / "blocks.s", cpu, isa, iterations), capture_output=True, text=True
        )
    totals = np.full(len(texts), np.nan)
    for block, cycles in re.findall(
        r"Region - b(\d+)\s+Iterations.*\n.*\nTotal Cycles:\s+(\d+)", report.stdout
    ):
        totals[int(block)] = int(cycles)
    return totals


def steady_state(codes, cpu, isa="x86-64"):
    """Cycles per iteration: (cycles at 200 iterations − cycles at 100) / 100."""
    texts = assembly(codes, isa)
    return (total_cycles(texts, cpu, isa, 200) - total_cycles(texts, cpu, isa, 100)) / 100


def whole_calls(traces, cpu):
    """Cycles for one run of each x86-64 trace, a list of instructions, less those of a bare return.

    llvm-mca charges 100 cycles for a call and does not follow it, so calls and returns go in as jumps.
    """
    leaving = (FlowControl.CALL, FlowControl.INDIRECT_CALL, FlowControl.RETURN)
    codes = list({code for trace in traces for code in trace} | {JUMP})
    plain = [JUMP if Decoder(64, code).decode().flow_control in leaving else code for code in codes]
    lines = dict(zip(codes, assembly(plain), strict=True))
    texts = ["".join(map(lines.get, trace)) for trace in [[JUMP], *traces]]
    empty, *totals = total_cycles(texts, cpu, iterations=1)
    return np.array(totals) - empty

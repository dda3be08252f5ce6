"""Building freestanding programs with the clang and lld that the ziglang wheel holds."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from cyclecast.errors import CyclecastError
from cyclecast.zig import run_zig


def build_program(
    sources: Sequence[Path], constants: Mapping[str, int], options: Sequence[str], link_options: Sequence[str]
) -> bytes:
    compiler = ["clang", "-c", "-ffreestanding", "-nostdinc", "-fno-stack-protector", *options]
    compiler += [f"-D{name}={value}" for name, value in constants.items()]
    linker = [
        "ld.lld",
        "-static",
        *link_options,
        *(f"{source.stem}.o" for source in sources),
        "-o",
        "program",
    ]
    with tempfile.TemporaryDirectory() as folder:
        for step in [*([*compiler, str(source)] for source in sources), linker]:
            done = run_zig(step, folder)
            if done.returncode:
                raise CyclecastError(f"ziglang could not build {sources[0].name}: {done.stderr.strip()}")
        return Path(folder, "program").read_bytes()

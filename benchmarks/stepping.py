"""The instructions that a kernel really runs, found by single-stepping it on an x86-64 Linux host.

QEMU would be quicker, but it does not run AVX-512.
"""

import io
import os
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
from elftools.elf.elffile import ELFFile
from iced_x86 import Decoder

from cyclecast.measure.host.calls import kernel_names
from cyclecast.zig import zig_path


class Stepper:
    def __init__(self, folder):
        self._folder, self._library = folder, folder / "stepping.so"
        source, scratch = Path(__file__).with_suffix(".c"), str(folder / "zig-cache")
        command = [zig_path(), "cc", "-O2", "-target", "x86_64-linux-gnu.2.28", "-shared", source]
        environment = os.environ | {"ZIG_GLOBAL_CACHE_DIR": scratch, "ZIG_LOCAL_CACHE_DIR": scratch}
        subprocess.run([*command, "-o", self._library], check=True, env=environment)

    def traces(self, program):
        """By kernel, the bytes of each instruction of a warm call, callees included.

        A kernel is left out if it crashes or runs more than a million instructions.
        """
        path, steps = self._folder / "program", self._folder / "steps"
        path.write_bytes(program.binary)
        path.chmod(0o700)
        elf, traces = ELFFile(io.BytesIO(program.binary)), {}
        table = elf.get_section_by_name(".symtab")
        addresses = {symbol.name: symbol["st_value"] for symbol in table.iter_symbols()} if table else {}
        for index, name in enumerate(kernel_names(path)):
            if name in program.cycles and name in addresses:
                steps.unlink(missing_ok=True)
                offset = addresses[name] - elf["e_entry"]
                settings = {"LD_PRELOAD": self._library, "STEP_OFFSET": str(offset), "STEP_FILE": steps}
                done = subprocess.run([path, "call", str(index)], env=settings, capture_output=True)
                if not done.returncode and steps.exists():
                    traces[name] = list(map(_first_instruction, np.fromfile(steps, "V16").tolist()))
        return traces


@cache
def _first_instruction(code):
    return code[: Decoder(64, code).decode().len]

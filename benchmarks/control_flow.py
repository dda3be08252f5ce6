"""Compare the functions and blocks that cyclecast recovers with those of angr's CFGFast.

    python benchmarks/control_flow.py /usr/bin/gzip /usr/bin/ls --angr-python /path/to/venv/bin/python

angr is no dependency of cyclecast, so it runs in whichever interpreter has it.
"""

import argparse
import gc
import json
import subprocess
import sys
import time
from pathlib import Path

from cyclecast.analysis.recover import recover_program
from cyclecast.inputs.elf import load_elf
from cyclecast.inputs.image import Image
from cyclecast.isa import backend

ANGR_SCRIPT = """
import json, logging, sys, time
import angr
logging.disable(logging.CRITICAL)
start = time.process_time()
project = angr.Project(sys.argv[1], auto_load_libs=False)
graph = project.analyses.CFGFast(normalize=True)
seconds = time.process_time() - start
main = project.loader.main_object
shift = main.mapped_base - main.linked_base
blocks = [(node.addr - shift, node.size) for node in graph.model.nodes() if node.size]
functions = [address - shift for address in graph.kb.functions]
json.dump({"seconds": seconds, "blocks": blocks, "functions": functions}, sys.stdout)
"""


def is_padding(image: Image, address: int, size: int) -> bool:
    reader = backend(image.isa, "control").Reader(image.read(address, size), address)
    return reader.skip_padding(address, address + size) == address + size


def real_starts(image: Image, blocks: list[tuple[int, int]]) -> set[int]:
    """angr makes blocks and functions of alignment padding, so such blocks count on neither side."""
    return {start for start, size in blocks if image.code_at(start) and not is_padding(image, start, size)}


def agreement(ours: set[int], theirs: set[int]) -> str:
    return f"{len(ours):,} | {len(theirs):,} | {len(ours & theirs):,}"


def compare(path: Path, angr_python: str, show_differences: bool) -> None:
    data = path.read_bytes()
    start = time.process_time()
    image = load_elf(data, path.name)
    program = recover_program(image)
    seconds = time.process_time() - start
    angr = json.loads(subprocess.check_output([angr_python, "-c", ANGR_SCRIPT, str(path)]))

    sizes = [(block.address, len(block.code)) for function in program.functions for block in function.blocks]
    blocks = real_starts(image, sizes), real_starts(image, angr["blocks"])
    functions = {function.address for function in program.functions}, set(angr["functions"]) & blocks[1]
    times = f"{seconds:.3f} | {angr['seconds']:.1f}"
    print(f"| {path.name} | {agreement(*functions)} | {agreement(*blocks)} | {times} |", flush=True)
    if show_differences:
        for what, (ours, theirs) in {"functions": functions, "blocks": blocks}.items():
            for side, starts in {"ours": ours - theirs, "angr's": theirs - ours}.items():
                print(f"{what}, only {side}:", *map(hex, sorted(starts)), file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("binaries", nargs="+", type=Path, metavar="BINARY")
    parser.add_argument("--angr-python", default=sys.executable, metavar="PATH", help="a Python with angr")
    parser.add_argument("--differences", action="store_true", help="list the addresses that differ")
    arguments = parser.parse_args()
    gc.disable()  # as the command line does
    print("| Binary | Functions | angr | Both | Blocks | angr | Both | Seconds | angr |")
    print("|---|" + "--:|" * 8)
    for path in arguments.binaries:
        compare(path, arguments.angr_python, arguments.differences)


if __name__ == "__main__":
    main()

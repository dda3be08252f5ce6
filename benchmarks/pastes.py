"""Whether pastes give their expected instruction counts, and how long they take beside --hex and llvm-mca.

FOLDER holds the pastes and expected.tsv, with the columns file, isa and instructions. A paste that is only
hex gets --isa, since it cannot say; the others get no option.
"""

import argparse
import csv
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from cyclecast.inputs.paste.load import load_paste

MCA_TARGETS = {
    "x86-64": ["-mtriple=x86_64", "-mcpu=znver5"],
    "aarch64": ["-mtriple=aarch64", "-mcpu=cortex-a72"],
    "thumb": ["-mtriple=thumbv7em-none-eabi", "-mcpu=cortex-m4"],
}
ROW = "{:32} {:>8} {:>6} {:>9} {:>9} {:>6} {:>12}"
PREDICT = [sys.executable, "-m", "cyclecast", "predict"]


def timed(command: list[str], use_cpu_time: bool) -> tuple[float, bool]:
    """Seconds, and whether the command succeeded."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    return usage.ru_utime + usage.ru_stime if use_cpu_time else time.perf_counter() - start, status == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=5, help="of each command; the median is shown")
    parser.add_argument(
        "--cpu-time", action="store_true", help="in place of wall-clock time, on a busy machine"
    )
    parser.add_argument("--llvm-mca", default="llvm-mca-22")
    arguments = parser.parse_args()
    with (arguments.folder / "expected.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    print(ROW.format("file", "expected", "found", "paste ms", "--hex ms", "ratio", "llvm-mca ms"))
    right, ratios = 0, []
    for row in rows:
        path, isa = arguments.folder / row["file"], row["isa"]
        is_hex = isinstance(load_paste(path.read_bytes(), path.name), bytes)
        paste = [*PREDICT, str(path), *["--isa", isa] * is_hex]
        result = json.loads(subprocess.run([*paste, "--json"], capture_output=True, check=True).stdout)
        found = sum(block["instructions"] for block in result["blocks"])
        right += (found, result["isa"]) == (int(row["instructions"]), isa)
        hexed = [*PREDICT, "--isa", isa, "--hex", *(block["hex"] for block in result["blocks"])]
        commands = [paste, hexed, [arguments.llvm_mca, *MCA_TARGETS[isa], str(path)]]
        runs = [[timed(command, arguments.cpu_time) for command in commands] for _ in range(arguments.runs)]
        own, by_hex, mca = (1000 * statistics.median(run[index][0] for run in runs) for index in range(3))
        ratios.append(own / by_hex)
        beside = f"{mca:.0f}" if runs[0][2][1] else "refused"
        times = f"{own:.0f}", f"{by_hex:.0f}", f"{ratios[-1]:.2f}", beside
        print(ROW.format(path.name, row["instructions"], found, *times))
    print(
        f"{right} of {len(rows)} right; ratio: median {statistics.median(ratios):.2f}, most {max(ratios):.2f}"
    )
    return right != len(rows)


if __name__ == "__main__":
    sys.exit(main())

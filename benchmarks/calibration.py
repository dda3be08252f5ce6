"""`calibrate` from another CPU's model, judged beside llvm-mca on whole calls that were timed on this host.

Other arguments go to `cyclecast calibrate`. Nothing is installed, and the calibration never sees the calls.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cyclecast import CyclecastError
from cyclecast.core.folder import open_model
from cyclecast.labels.calls import read_calls
from cyclecast.text import printable


def run(*words, data):
    if status := subprocess.run(
        [sys.executable, *words], env=os.environ | {"XDG_DATA_HOME": data}
    ).returncode:
        sys.exit(status)


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("calls", metavar="CALLS", type=Path, help="a call set, as calls.py -o saves it")
    parser.add_argument("--base", metavar="CPU|DIR", required=True, help="such as another vendor's model")
    arguments, others = parser.parse_known_args()
    read_calls(arguments.calls)  # refuses a bad one before the work
    with tempfile.TemporaryDirectory() as scratch:
        folder, started = Path(scratch) / "model", time.monotonic()
        run("-m", "cyclecast", "calibrate", *others, "--base", arguments.base, "-o", folder, data=scratch)
        minutes, base = (time.monotonic() - started) / 60, open_model(folder).card.core.training.base
        print(f"\nIt took {minutes:.1f} minutes, from the {base} table.\n", flush=True)
        run(Path(__file__).with_name("calls.py"), arguments.calls, "--model", folder, data=scratch)


if __name__ == "__main__":
    try:
        main()
    except (CyclecastError, OSError) as error:
        sys.exit(printable(f"calibration.py: {error}"))

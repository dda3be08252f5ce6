"""`calibrate` from another CPU's model, judged beside llvm-mca on the programs that it held out.

Arguments go to `cyclecast calibrate`. Nothing is installed.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import accuracy

from cyclecast.core.folder import open_model
from cyclecast.labels.labelled import read_labels
from cyclecast.labels.splits import hold_out
from cyclecast.labels.table import read_table

with tempfile.TemporaryDirectory() as scratch:
    folder, started = Path(scratch) / "model", time.monotonic()
    command = [sys.executable, "-m", "cyclecast", "calibrate", *sys.argv[1:], "-o", folder]
    subprocess.run(command, env=os.environ | {"XDG_DATA_HOME": scratch}, check=True)
    print(f"\nIt took {(time.monotonic() - started) / 60:.1f} minutes.")
    (table,) = Path(scratch).glob("cyclecast/labels/*-cycles-unrolled.parquet")
    accuracy.report(open_model(folder), hold_out(read_labels(read_table(table)), "validation").held_out, 4000)

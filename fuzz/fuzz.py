"""Fuzz one reader with atheris: python fuzz/fuzz.py TARGET SEEDS [libFuzzer's options]

Anything but a result or a CyclecastError is a finding. The first input for each place that fails is kept
in the current folder, and the run goes on. SEEDS is a folder that gains the inputs which reach new code,
or one file to run again.
"""

import io
import shutil
import sys
import traceback
import warnings
from contextlib import redirect_stderr
from importlib import import_module
from pathlib import Path
from unittest.mock import Mock

import atheris

import cyclecast
from cyclecast.errors import CyclecastError

PACKAGE = Path(cyclecast.__file__).parent
SCRATCH = Path("fuzz-scratch")
DEFAULTS = ["-timeout=10", "-rss_limit_mb=2048", "-max_len=20000"]
ISAS = "x86-64", "aarch64", "thumb", "a32"
FLOW = "analysis/*.py", "isa/**/*.py"


def saved(data, name="input"):
    (SCRATCH / name).write_bytes(data)
    return SCRATCH / name


def read(data):
    from cyclecast.prediction.sources import Content, read_source

    return read_source(Content("input", data), None, None, None)


def predict(data):
    """Anything that `predict` takes, all the way to its figures. Slow, so best run on another's seeds."""
    cyclecast.predict(saved(data), loop_bound=3)


def container(data):
    from cyclecast.inputs.containers import load_image

    load_image(data, "input")


def dwarf(data):
    from cyclecast.inputs.dwarf import source_lines

    source_lines(saved(data), range(0, 2048, 16))


def paste(data):
    """The text stages alone; `binary` runs the assembler too."""
    from cyclecast.inputs.paste import assembling

    assembling.run_assembler = Mock(side_effect=CyclecastError)
    read(data)


def code(data):
    """The first byte chooses the instruction set."""
    from cyclecast.isa import backend
    from cyclecast.prediction.sources import read_source

    isa, data = ISAS[sum(data[:1]) % len(ISAS)], data[1:]
    backend(isa, "listing").listing(data)
    read_source(data, None, isa, 0x1000)
    cyclecast.predict(data, isa=isa)


def table(data):
    from cyclecast.labels.labelled import read_labels
    from cyclecast.labels.table import read_table, write_table
    from cyclecast.labels.traces import is_trace_table, read_traces

    rows = read_table(saved(data))
    write_table(rows, SCRATCH / ("output.csv" if len(data) % 2 else "output.parquet"))
    (read_traces if is_trace_table(rows) else read_labels)(rows)


def stamped(data):
    """A trace, three NULs, and the ELF file that was traced."""
    from cyclecast.measure.traces.stamped import import_stamped

    trace, _, elf = data.partition(b"\0\0\0")
    import_stamped(saved(trace), saved(elf, "elf"), 0.1)


def card(data):
    """In a copy of the bundled cortex-m0 model."""
    if not (SCRATCH / "card.json").exists():
        shutil.copytree(PACKAGE / "core/bundled/cortex-m0", SCRATCH, dirs_exist_ok=True)
    cyclecast.predict(bytes.fromhex("08440139fcd1"), model=saved(data, "card.json").parent)


# Each target, and the modules whose coverage guides it.
TARGETS = {
    "container": (container, ["inputs/*.py", "isa/*/*relocations.py"]),
    "binary": (read, ["inputs/*.py", "prediction/selections.py", *FLOW]),
    "dwarf": (dwarf, ["inputs/*.py"]),
    "paste": (paste, ["inputs/paste/*.py", "inputs/hex.py", "isa/**/assembly.py"]),
    "code": (code, FLOW),
    "table": (table, ["labels/*.py", "inputs/hex.py"]),
    "stamped": (stamped, ["measure/traces/stamped*.py"]),
    "card": (card, ["core/*.py", "prediction/*.py"]),
    "predict": (predict, ["prediction/*.py"]),
}


def instrument(patterns):
    """Numba cannot compile instrumented code, so scans are run as Python."""
    from cyclecast.compiled import Scan

    Scan.suited_to = lambda scan, _: scan.interpreted
    paths = sorted(
        {path for pattern in patterns for path in PACKAGE.glob(pattern) if path.stem != "__init__"}
    )
    names = [".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts) for path in paths]
    with atheris.instrument_imports(include=names), redirect_stderr(io.StringIO()):
        for name in names:
            import_module(name)


def main():
    if len(sys.argv) < 3 or sys.argv[1] not in TARGETS:
        sys.exit(f"{__doc__}\nTargets: {', '.join(TARGETS)}")
    target, patterns = TARGETS[sys.argv[1]]
    SCRATCH.mkdir(exist_ok=True)
    instrument(patterns)
    import_module("cyclecast.inputs.containers").contained = lambda read, _: (
        read()
    )  # a child reports no coverage
    warnings.simplefilter("error", RuntimeWarning)

    def attempt(data):
        try:
            with redirect_stderr(io.StringIO()):
                target(data)
        except CyclecastError:
            pass
        except Exception as error:
            ours = [f for f in traceback.extract_tb(error.__traceback__) if str(PACKAGE) in f.filename][-1]
            kept = Path(f"finding-{type(error).__name__}-{Path(ours.filename).stem}-{ours.lineno}")
            if not kept.exists():
                kept.write_bytes(data)
                print(f"{kept}:", traceback.format_exc(-4), file=sys.stderr)

    atheris.Setup([sys.argv[0], *DEFAULTS, *sys.argv[2:]], attempt)
    atheris.Fuzz()


if __name__ == "__main__":
    main()

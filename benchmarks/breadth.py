"""Run `predict` over every distinct ELF file under some folders, and say how much of their code it covers.

    python benchmarks/breadth.py FOLDER... [--journal FILE] [--cpu NAME] [--largest MB] [--unseen TABLE]

Files go smallest first, each in a fork of one warm process, so a crash or a hang is counted and the run goes
on. A file that is named outright may be of any kind, such as an archive. The status is 1 if any file failed.
"""

import argparse
import hashlib
import multiprocessing
import os
import re
import resource
import signal
import sys
import time
import traceback
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import msgspec

from cyclecast import CyclecastError, predict
from cyclecast.progress import progress_bar
from cyclecast.report import terminal

MB = 1_000_000
EXAMPLES = 8  # blocks kept from one file, for each set of unseen forms
WAIT_FACTOR = 10  # a worker that sleeps spends no CPU time, so the clock has a limit too
WARM_CALLS = 150  # enough for the scans to be compiled
WARMING = {  # a loop, and a return
    "znver5": ("4801d8ffc975f9", "c3"),
    "cortex-a72": ("0000018b420400f1c1ffff54", "c0035fd6"),
    "cortex-m4": ("0844013afcd1", "7047"),
}


class Outcome(msgspec.Struct, omit_defaults=True):
    """One file's line in the journal."""

    path: str
    size: int
    status: str  # predicted, refused, crashed, hung or out of memory
    cause: str = ""
    seconds: float = 0.0  # of CPU time
    peak_mb: int = 0
    cpu: str = ""
    decoded_bytes: int = 0
    undecoded_bytes: int = 0
    instructions: int = 0
    unpriced: dict[str, int] = {}  # instructions in such blocks, by reason
    unseen: dict[str, int] = {}  # instructions in such blocks, by their unseen forms, one on a line
    examples: list[str] = []  # of blocks with unseen forms, in hex


def distinct_files(paths, largest):
    """Smallest first, and one of each content."""
    found = {path.resolve() for path in paths if not path.is_dir()}
    for folder in filter(Path.is_dir, paths):
        for path in folder.rglob("*"):
            if path.is_file() and not path.is_symlink() and os.access(path, os.R_OK):
                with path.open("rb") as file:
                    found.update([path.resolve()] * (file.read(4) == b"\x7fELF"))
    by_content = {}
    for size, path in sorted((path.stat().st_size, path) for path in found):
        if size <= largest:
            with path.open("rb") as file:
                by_content.setdefault(hashlib.file_digest(file, "sha256").digest(), path)
    return list(by_content.values())


def coverage(path, cpu):
    result = predict(path, cpu)
    terminal.summary(result, 10)  # these two can fail as well
    msgspec.json.encode(result)
    unpriced, unseen, examples = Counter(), Counter(), defaultdict(dict)
    for block in result.blocks:
        if block.unpriced:
            unpriced[block.unpriced] += block.instructions
        elif block.unseen:
            forms = "\n".join(sorted(block.unseen))
            unseen[forms] += block.instructions
            if len(examples[forms]) < EXAMPLES:
                examples[forms][block.hex] = None
    return {
        "cpu": result.cpu,
        "decoded_bytes": sum(len(block.hex) for block in result.blocks) // 2,
        "undecoded_bytes": sum(hole.size for hole in result.undecoded),
        "instructions": sum(block.instructions for block in result.blocks),
        "unpriced": unpriced,
        "unseen": unseen,
        "examples": [code for codes in examples.values() for code in codes],
    }


def work(path, arguments, seconds, pipe):
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))
    resource.setrlimit(resource.RLIMIT_DATA, (int(arguments.gigabytes * 1000 * MB),) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        fields = {"status": "predicted", **coverage(path, arguments.cpu)}
    except CyclecastError as error:
        fields = {"status": "refused", "cause": str(error).replace(str(path), "FILE")}
    except MemoryError:
        fields = {"status": "out of memory"}
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        fields = {"status": "crashed", "cause": f"{error!r} at {place.filename}:{place.lineno}"}
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 // MB
    pipe.send(fields | {"seconds": round(time.process_time(), 3), "peak_mb": peak_mb})


def try_file(path, arguments):
    size, context = path.stat().st_size, multiprocessing.get_context("fork")
    seconds = round(arguments.seconds * (1 + size / (4 * MB)))
    ours, theirs = context.Pipe(duplex=False)
    worker = context.Process(target=work, args=(path, arguments, seconds, theirs))
    worker.start()
    theirs.close()
    try:
        fields = ours.recv() if ours.poll(WAIT_FACTOR * seconds) else {"status": "hung"}
    except EOFError:
        worker.join()
        is_late = worker.exitcode == -signal.SIGXCPU
        fields = {"status": "hung"} if is_late else {"status": "crashed", "cause": f"exit {worker.exitcode}"}
    worker.kill()
    worker.join()
    return Outcome(str(path), size, **fields)


def warm_up():
    """Load the usual models and compile the scans once, for all the forks."""
    for cpu, (loop, ending) in WARMING.items():
        for _ in range(WARM_CALLS):
            predict(bytes.fromhex(loop + ending), cpu)


def read_journal(journal):
    """A kill may have cut the last line short, and that file is then tried again."""
    outcomes = {}
    for line in journal.read_bytes().splitlines() if journal.exists() else []:
        with suppress(msgspec.DecodeError):
            outcome = msgspec.json.decode(line, type=Outcome)
            outcomes[outcome.path] = outcome
    return outcomes


def show(title, rows):
    if rows:
        print(f"\n{title}", *(f"  {figure:>12}  {text}" for figure, text in rows), sep="\n")


def report_coverage(cpu, outcomes, top):
    def total(field):
        return sum(getattr(outcome, field) for outcome in outcomes)

    instructions, unpriced, forms, flagged = total("instructions") or 1, Counter(), Counter(), 0
    for outcome in outcomes:
        for reason, count in outcome.unpriced.items():
            unpriced[re.sub(r", which .*|\b(0x[0-9a-f]+|\d+)\b", "", reason)] += count
        for names, count in outcome.unseen.items():
            forms.update(dict.fromkeys(names.split("\n"), count))
            flagged += count
    code_bytes = total("decoded_bytes") + total("undecoded_bytes") or 1
    shares = [
        (f"{total('decoded_bytes') / code_bytes:.3%}", f"of {code_bytes:,} bytes of code decoded"),
        (f"{1 - unpriced.total() / instructions:.3%}", f"of {instructions:,} instructions priced"),
        (f"{flagged / instructions:.3%}", "of them in blocks with an unseen form"),
    ]
    show(f"== {cpu}: {len(outcomes):,} files, {total('size') / MB:,.0f} MB", shares)
    for title, counts in (("unpriced, by reason", unpriced), ("with an unseen form", forms)):
        show(f"Instructions in blocks {title}", [(f"{n:,}", text) for text, n in counts.most_common(top)])
    holed = sorted((o for o in outcomes if o.undecoded_bytes), key=lambda o: -o.undecoded_bytes)
    show("Most undecoded bytes", [(f"{o.undecoded_bytes:,}", o.path) for o in holed[:top]])


def report(outcomes, top):
    statuses = Counter(outcome.status for outcome in outcomes)
    kinds = ("predicted", "refused", "crashed", "hung", "out of memory")
    print(f"{len(outcomes):,} files: {', '.join(f'{statuses[kind]:,} {kind}' for kind in kinds)}")
    print(f"{sum(outcome.seconds for outcome in outcomes):,.0f} s of CPU time")
    refusals = Counter(outcome.cause for outcome in outcomes if outcome.status == "refused")
    show("Refusals", [(f"{count:,}", cause) for cause, count in refusals.most_common()])
    failures = [outcome for outcome in outcomes if outcome.status not in kinds[:2]]
    show("Failures", [(o.status, f"{o.path} {o.cause}") for o in failures])
    slow = sorted((o for o in outcomes if o.seconds > 1), key=lambda o: -o.seconds / o.size)[:top]
    rates = [(f"{o.seconds / o.size * MB:.1f} s/MB", f"{o.path} ({o.seconds:.1f} s)") for o in slow]
    show("Slowest, of the files that took over a second", rates)
    hungry = sorted(outcomes, key=lambda outcome: -outcome.peak_mb)[:3]
    show("Most memory", [(f"{o.peak_mb:,} MB", o.path) for o in hungry])
    for cpu in sorted({outcome.cpu for outcome in outcomes} - {""}):
        report_coverage(cpu, [outcome for outcome in outcomes if outcome.cpu == cpu], top)
    return bool(failures)


def write_unseen(outcomes, output):
    from cyclecast.corpus.programs import program_name
    from cyclecast.labels.table import Table, write_table

    rows = {code: program_name(Path(outcome.path)) for outcome in outcomes for code in outcome.examples}
    write_table(Table({"hex": list(rows), "program": list(rows.values())}), output)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("paths", metavar="FOLDER", type=Path, nargs="+")
    parser.add_argument("--cpu", help="default: as `predict` chooses for each file")
    parser.add_argument(
        "--journal", type=Path, default=Path(os.devnull), help="files in it are not run again"
    )
    parser.add_argument("--largest", metavar="MB", type=float, default=float("inf"), help="skip larger files")
    parser.add_argument("--seconds", type=float, default=20, help="of CPU time, and as much again each 4 MB")
    parser.add_argument("--gigabytes", type=float, default=8, help="of memory for one file")
    parser.add_argument("--top", type=int, default=10, help="rows in each list")
    parser.add_argument("--unseen", metavar="TABLE", type=Path, help="write blocks with unseen forms here")
    arguments = parser.parse_args()

    files, known = distinct_files(arguments.paths, arguments.largest * MB), read_journal(arguments.journal)
    if waiting := [path for path in files if str(path) not in known]:
        warm_up()
        with (
            arguments.journal.open("ab", 0) as journal,
            progress_bar("files", len(waiting), unit="file") as bar,
        ):
            for path in waiting:
                known[str(path)] = try_file(path, arguments)
                journal.write(b"\n" + msgspec.json.encode(known[str(path)]))
                bar.update()
    outcomes = [known[str(path)] for path in files]
    if arguments.unseen:
        write_unseen(outcomes, arguments.unseen)
    sys.exit(report(outcomes, arguments.top))


if __name__ == "__main__":
    main()

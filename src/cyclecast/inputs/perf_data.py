"""Reading a profile that `perf record` wrote, through perf itself."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cyclecast.errors import CyclecastError
from cyclecast.inputs.mappings import Forked, Mapped, Mappings, Place

_MAGIC = b"PERFILE2"
_SAMPLE = re.compile(r"\s*(-?\d+)\s+(\d+)\s+(.+):\s+([0-9a-f]+)\s*")
_MAPPED = re.compile(
    r"\s*-?\d+ PERF_RECORD_MMAP2? (?P<pid>\d+)/\d+: \[(?P<start>\w+)\((?P<size>\w+)\) @ (?P<offset>\w+)"
    r"(?: <(?P<build_id>\w+)>)?[^]]*\]: \S*x\S* (?P<path>.*?)(?: \(deleted\))?\n"
)
_FORKED = re.compile(r"\s*-?\d+ PERF_RECORD_FORK\((\d+):\d+\):\((\d+):")
# Best first. The cores of a hybrid chip each have their own event, such as cpu_atom/cycles/u.
_TIME_EVENTS = [
    re.compile(rf"(\w+/)?{name}([:/].*)?") for name in ("(cpu[-_])?cycles", "cpu-clock", "task-clock")
]


class Profile(NamedTuple):
    event: str
    measures_time: bool
    periods: Counter[Place]  # summed over the samples at each place
    build_ids: dict[str, str]  # by path, for the files whose id was recorded


def read_profile(path: Path) -> Profile:
    """Of several events, the one that stands best for time; failing that, the first that was sampled."""
    try:
        with (path / "data" if path.is_dir() else path).open("rb") as file:  # --threads writes a folder
            if file.read(len(_MAGIC)) != _MAGIC:
                raise CyclecastError(f"{path} is not a profile that `perf record` wrote")
            if sys.platform != "win32" and os.fstat(file.fileno()).st_uid not in (0, os.geteuid()):
                raise CyclecastError(
                    f"{path} is another user's, so perf will not read it; if you trust it, "
                    f"give a copy: cp -r {shlex.quote(str(path))} my-perf.data"
                )
    except PermissionError:
        raise CyclecastError(
            f"you may not read {path}, as after `sudo perf record`; "
            f"run: sudo chown -R $USER {shlex.quote(str(path))}"
        ) from None
    except OSError as error:
        raise CyclecastError(f"cannot read {path}: {error.strerror}") from None
    fields = [
        "--fields",
        "pid,period,event,ip",
        "--hide-call-graph",
        "--show-mmap-events",
        "--show-task-events",
    ]
    events, build_ids = parse_script(_perf("script", path, *fields))
    if not events:
        raise CyclecastError(f"{path} holds no samples")
    with suppress(CyclecastError):  # a profile need not have any
        listed = (line.rstrip("\n").partition(" ") for line in _perf("buildid-list", path))
        build_ids |= {name.strip(): build_id for build_id, _, name in listed if build_id}
    timed = next(filter(None, (list(filter(kind.fullmatch, events)) for kind in _TIME_EVENTS)), [])
    chosen = timed or list(events)[:1]
    return Profile(
        " and ".join(chosen), bool(timed), sum((events[name] for name in chosen), Counter()), build_ids
    )


def parse_script(lines: Iterable[str]) -> tuple[dict[str, Counter[Place]], dict[str, str]]:
    """Each event's periods by place, and any build ids that came with the mappings."""
    mappings, build_ids = Mappings(), {}
    events: defaultdict[str, Counter[Place]] = defaultdict(Counter)
    for line in lines:
        if found := _SAMPLE.fullmatch(line):
            pid, period, event, address = found.groups()
            events[event][mappings.place(int(pid), int(address, 16))] += int(period) or 1
        elif found := _MAPPED.match(line):
            start, size, offset = (int(found[name], 16) for name in ("start", "size", "offset"))
            mappings.follow(Mapped(int(found["pid"]), start, start + size, offset, found["path"]))
            if found["build_id"]:
                build_ids[found["path"]] = found["build_id"]
        elif found := _FORKED.match(line):
            mappings.follow(Forked(int(found[1]), int(found[2])))
    return dict(events), build_ids


def _perf(command: str, path: Path, *options: str) -> Iterator[str]:
    if not shutil.which("perf"):
        raise CyclecastError(
            f"reading {path} needs perf: run sudo apt install linux-perf "
            "(on Ubuntu, linux-tools-generic; on Fedora, sudo dnf install perf)"
        )
    with tempfile.TemporaryFile("w+", errors="replace") as messages:
        with subprocess.Popen(
            ["perf", command, "--input", path.absolute(), *options],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=messages,
            env=os.environ | {"DEBUGINFOD_URLS": ""},  # no symbols are needed, so fetch none
        ) as perf:
            yield from map(os.fsdecode, perf.stdout or ())
        if perf.returncode:
            messages.seek(0)
            said = " ".join(messages.read(300).split())
            raise CyclecastError(f"perf cannot read {path}: {said or 'it is truncated or damaged'}")

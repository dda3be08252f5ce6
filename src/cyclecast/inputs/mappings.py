"""Turning the addresses that a profiler samples into places in files."""

from collections import defaultdict
from typing import NamedTuple

UNMAPPED = "[unknown]"

Place = tuple[str, int]  # a file, and an offset in it


class Mapped(NamedTuple):
    pid: int
    start: int
    end: int
    offset: int
    path: str


class Forked(NamedTuple):
    pid: int
    parent: int


class Mappings:
    """What each process has mapped, as the kernel's records tell it in order."""

    def __init__(self) -> None:
        self._of: defaultdict[int, list[Mapped]] = defaultdict(list)

    def follow(self, record: Mapped | Forked) -> None:
        if isinstance(record, Mapped):
            self._of[record.pid].append(record)
        elif record.pid != record.parent:  # else it is a thread
            self._of[record.pid] = list(self._of[record.parent])

    def place(self, pid: int, address: int) -> Place:
        for mapped in reversed(self._of[pid]):  # no record tells of unmapping, so the latest holds
            if mapped.start <= address < mapped.end:
                return mapped.path, address - mapped.start + mapped.offset
        return UNMAPPED, address

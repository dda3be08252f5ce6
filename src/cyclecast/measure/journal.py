"""The record that lets a campaign resume after a kill."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import msgspec

from cyclecast.errors import CyclecastError
from cyclecast.files import failures_named, lock
from cyclecast.measure.host.outcome import Outcome

_TITLE = b"cyclecast journal 1 "


class Journal:
    """A line that identifies the campaign, then a JSON line of outcomes by row for each finished batch."""

    def __init__(self, path: Path, campaign: str) -> None:
        self.outcomes: dict[int, Outcome] = {}
        self._file = path.open("a+b")
        try:
            lock(self._file, wait=False)
            self._load(path, _TITLE + campaign.encode() + b"\n")
        except BlockingIOError:
            self._file.close()
            raise CyclecastError(
                f"another campaign is writing {path}; give each one its own output"
            ) from None
        except BaseException:
            self._file.close()
            raise

    def _load(self, path: Path, heading: bytes) -> None:
        self._file.seek(0)
        found = self._file.readline(len(heading))
        if not heading.startswith(found) and not (found.startswith(_TITLE) and not self._file.peek(1)):
            raise CyclecastError(
                f"{path} is not the journal of this table, these settings and this CPU; "
                "repeat the earlier command to resume it, or delete it to start afresh"
            )
        if found != heading:  # new, torn, or another campaign's with nothing in it
            self._file.truncate(0)
            self._append(heading)
            return
        intact = len(heading)
        for line in self._file:
            try:
                batch = msgspec.json.decode(line, type=dict[int, Outcome])
            except (msgspec.DecodeError, UnicodeDecodeError):
                break
            if not line.endswith(b"\n"):
                break
            self.outcomes |= batch
            intact += len(line)
        self._file.seek(intact)
        self._file.truncate()

    def record(self, outcomes: Mapping[int, Outcome]) -> None:
        self._append(msgspec.json.encode(outcomes) + b"\n")

    def _append(self, line: bytes) -> None:
        with failures_named(Path(self._file.name)):
            while line:  # past the buffer, which would try a failed write again on closing
                line = line[os.write(self._file.fileno(), line) :]
            os.fsync(self._file.fileno())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

"""Labels in context from a trace probe: an address and a stamp for each executed instruction."""

import tempfile
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cyclecast.analysis.paths import BlockPaths
from cyclecast.analysis.spans import SpanMap
from cyclecast.errors import CyclecastError
from cyclecast.inputs.elf import load_elf
from cyclecast.inputs.image import Image
from cyclecast.inputs.reading import as_text, read_binary
from cyclecast.isa import A32, THUMB, control
from cyclecast.isa.blocks import Integers
from cyclecast.measure.traces.stamped_csv import GAP, StampedRows

_ROW = np.dtype([("line", np.int64), ("instruction", np.int64), ("stamp", np.float64)])
_ROWS_AT_ONCE = 1 << 15
_LOST = 0  # the number of the instruction that stands for a gap
_LONGEST_RUN = 4096  # bytes decoded at once
_LONGEST_CALL = 8
_CYCLES_PER_INSTRUCTION = 0.05, 10_000  # a mean outside these shows a wrong unit or clock
_ROWS_TO_JUDGE_BY = 100
_DIRECT = control.BRANCH, control.CALL, control.CALL_IF, control.JUMP
_FALLS = control.FALL, control.RETURN_IF, control.JUMP_INDIRECT_IF, control.BRANCH, control.CALL_IF
_RETURNS = control.RETURN, control.RETURN_IF
_INDIRECT = control.CALL_SLOT, control.CALL_INDIRECT, control.JUMP_SLOT, control.JUMP_INDIRECT


class _Instruction(NamedTuple):
    end: int
    kind: int = control.FALL
    target: int = 0


class _Code:
    """The distinct instructions of a trace, by number, and which of them can follow which."""

    def __init__(self, image: Image, addresses: list[int]) -> None:
        self._image, self._spans = image, SpanMap(image)
        decoded = {GAP: _Instruction(0, control.INVALID)}
        for address in sorted(addresses):  # upwards, so that an IT is seen before what it makes conditional
            if address not in decoded:
                decoded |= self._run(address, _LONGEST_RUN)
            if address not in decoded:
                raise CyclecastError(
                    f"{image.name} has no instruction at {address:#x}; is it the traced build?"
                )
        self.addresses = addresses
        self.ends, kinds, targets = zip(*map(decoded.__getitem__, addresses), strict=True)
        numbers = {address: number for number, address in enumerate(addresses)}
        self.following = np.array([numbers.get(end, -1) for end in self.ends])
        self.following[_LOST] = -1
        self.target = np.where(np.isin(kinds, _DIRECT), [numbers.get(target, -1) for target in targets], -1)
        self.is_branch = np.array(kinds) != control.FALL
        self._falls = np.isin(kinds, (*_FALLS, control.SYSTEM_CALL))
        self._returns = np.isin(kinds, _RETURNS)
        self._is_indirect = np.isin(kinds, (*_INDIRECT, control.JUMP_INDIRECT_IF))
        self._follows_call = np.array([address != GAP and self._after_call(address) for address in addresses])

    def leads(self, before: Integers, after: Integers) -> NDArray[np.bool_]:
        """Where it does not, an interrupt came or went, or some of the trace was lost."""
        return (
            (self._falls[before] & (self.following[before] == after))
            | (self.target[before] == after)
            | (self._returns[before] & self._follows_call[after])
            | (self._is_indirect[before] & (after != _LOST))
        )

    def _run(self, start: int, most: int) -> dict[int, _Instruction]:
        if not (region := self._image.code_at(start)):
            return {}
        marks = bytearray(min(most, region.end - start))
        end, kind, target = self._spans.reader_at(start).run(start, marks, start)
        starts = [start + offset for offset in range(end - start) if marks[offset]]
        run = {address: _Instruction(following) for address, following in pairwise([*starts, end])}
        if starts and kind != control.INVALID:
            run[starts[-1]] = _Instruction(end, kind, target)
        return run

    def _after_call(self, address: int) -> bool:
        return any(
            end == address and control.CALL <= kind <= control.CALL_INDIRECT
            for size in range(2, _LONGEST_CALL)
            for end, kind, _ in self._run(address - size, size).values()
        )


def import_stamped(
    csv_path: Path, elf_path: Path, ghz: float | None = None
) -> tuple[BlockPaths, NDArray[np.float64]]:
    """The executed blocks, and the cycles from the start of each to the start of the next.

    A gap or an interrupt ends a path, and a path's last step has NaN. `ghz` is for stamps in units of time.
    """
    with elf_path.open("rb") as binary:
        image = load_elf(read_binary(binary, str(elf_path)), str(elf_path))
    # Where blocks start is known only at the end, and the newest row may come first, so rows wait on disk.
    with as_text(csv_path.open("rb")) as file, tempfile.TemporaryFile() as spool:
        rows = StampedRows(file, str(csv_path))
        addresses = _spool(rows, image, spool)
        if len(addresses) == 1:
            raise CyclecastError(f"{csv_path} has no rows of instructions")
        code = _Code(image, addresses)
        is_reversed = _is_newest_first(spool, code, str(csv_path))
        scale = rows.cycles_per_unit(ghz) * _direction(spool, is_reversed, rows)
        is_leader = _leaders(spool, is_reversed, code)
        _check_pace(spool, is_reversed, code, scale, str(csv_path))
        paths, stamps = _steps(spool, is_reversed, code, is_leader, image)
    cycles = np.round(np.diff(stamps, append=np.nan) * scale, 3) + 0.0
    cycles[paths.last_steps] = np.nan
    if np.isnan(cycles).all():
        raise CyclecastError(f"{csv_path} has no two blocks in a row with stamps")
    return paths, cycles


def _spool(rows: StampedRows, image: Image, spool: IO[bytes]) -> list[int]:
    """Writes the rows, and returns the address of each instruction number."""
    numbers = {GAP: _LOST}
    state_bit = image.isa in (THUMB, A32)

    def numbered() -> Iterator[tuple[int, int, float]]:
        for line, written, stamp in rows:
            address = written & ~state_bit if written != GAP else GAP
            if address not in numbers:
                if not (region := image.code_at(address)):
                    raise rows.fault(line, f"{address:#x} is outside the code of {image.name}")
                if region.isa not in (None, image.isa):
                    raise rows.fault(line, f"{address:#x} is {region.isa} code, and the file is {image.isa}")
                numbers[address] = len(numbers)
            yield line, numbers[address], stamp

    remaining = numbered()
    while chunk := np.fromiter(islice(remaining, _ROWS_AT_ONCE), _ROW).tobytes():
        spool.write(chunk)
    return list(numbers)


def _pairs(spool: IO[bytes], is_reversed: bool) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """Each row with the one before it, a chunk at a time. A gap comes before the first and after the last."""
    size = _ROWS_AT_ONCE * _ROW.itemsize
    places = range(0, spool.seek(0, 2), size)
    last = gap = np.array([(0, _LOST, np.nan)], _ROW)
    order = -1 if is_reversed else 1
    for place in places[::order]:
        spool.seek(place)
        chunk = np.concatenate([last, np.frombuffer(spool.read(size), _ROW)[::order]])
        yield chunk[:-1], chunk[1:]
        last = chunk[-1:]
    yield last, gap


def _is_newest_first(spool: IO[bytes], code: _Code, name: str) -> bool:
    """By the code and not by the stamps, which may count down, or back from the halt."""
    forwards = backwards = count = 0
    for before, after in _pairs(spool, False):
        forwards += int(code.leads(before["instruction"], after["instruction"]).sum())
        backwards += int(code.leads(after["instruction"], before["instruction"]).sum())
        count += len(after)
    if count >= _ROWS_TO_JUDGE_BY and 2 * max(forwards, backwards) < count:
        raise CyclecastError(
            f"in {name}, most rows do not follow from the one before; "
            "give a row for each instruction, and the build that was traced"
        )
    return backwards > forwards


def _direction(spool: IO[bytes], is_reversed: bool, rows: StampedRows) -> int:
    """1 if the stamps count up and -1 if down. They must keep to it, except where a row reports a gap."""
    counts, first_lines = {1: 0, -1: 0}, {}
    last = np.zeros(0, _ROW)
    for _, chunk in _pairs(spool, is_reversed):
        stamped = np.concatenate([last, chunk[~np.isnan(chunk["stamp"]) | (chunk["instruction"] == _LOST)]])
        last, signs = stamped[-1:], np.sign(np.diff(stamped["stamp"]))
        for sign in counts:
            lines = stamped["line"][1:][signs == sign]
            counts[sign] += len(lines)
            if len(lines) and sign not in first_lines:
                first_lines[sign] = int(lines[0])
    direction = 1 if counts[1] >= counts[-1] else -1
    if -direction in first_lines:
        problem = "the stamp goes backwards; stamps must be a running total that does not wrap"
        raise rows.fault(first_lines[-direction], problem)
    return direction


def _leaders(spool: IO[bytes], is_reversed: bool, code: _Code) -> NDArray[np.bool_]:
    """The instructions that start a block. One where an interrupt merely came back does not."""
    is_leader = np.zeros(len(code.addresses), np.bool_)
    is_leader[code.target[code.target >= 0]] = True
    for before, after in _pairs(spool, is_reversed):
        sources, targets = before["instruction"], after["instruction"]
        is_leader[targets[code.is_branch[sources] & code.leads(sources, targets)]] = True
    return is_leader


def _check_pace(spool: IO[bytes], is_reversed: bool, code: _Code, scale: float, name: str) -> None:
    total, count, ones = 0.0, 0, 0
    for before, after in _pairs(spool, is_reversed):
        cycles = (after["stamp"] - before["stamp"]) * scale
        cycles = cycles[code.leads(before["instruction"], after["instruction"]) & ~np.isnan(cycles)]
        total, count, ones = total + cycles.sum(), count + len(cycles), ones + int((cycles == 1).sum())
    if ones == count >= _ROWS_TO_JUDGE_BY:
        raise CyclecastError(f"the stamps in {name} count instructions; export them in CPU cycles")
    least, most = _CYCLES_PER_INSTRUCTION
    if count and not least <= total / count <= most:
        raise CyclecastError(
            f"the stamps in {name} make {total / count:.3g} cycles an instruction; "
            "check --ghz, and name their unit in the column's title, as in 'time [us]'"
        )


def _steps(
    spool: IO[bytes], is_reversed: bool, code: _Code, is_leader: NDArray[np.bool_], image: Image
) -> tuple[BlockPaths, NDArray[np.float64]]:
    """The paths, and the stamp of each step. A block that a gap cuts is only the part that was seen."""
    firsts, lasts, stamps, joined = [], [], [], []
    for before, after in _pairs(spool, is_reversed):
        sources, targets = before["instruction"], after["instruction"]
        leads = code.leads(sources, targets)
        is_cut = ~leads | is_leader[targets]
        opens = is_cut & (targets != _LOST)
        firsts.append(targets[opens])
        stamps.append(after["stamp"][opens])
        joined.append(leads[opens])
        lasts.append(sources[is_cut & (sources != _LOST)])
    count = len(code.addresses)
    extents, block = np.unique(np.concatenate(firsts) * count + np.concatenate(lasts), return_inverse=True)
    places = [(code.addresses[extent // count], code.ends[extent % count]) for extent in extents.tolist()]
    codes = [image.read(start, end - start) for start, end in places]
    addresses = np.array([start for start, _ in places], np.uint64).view(np.int64)
    starts = np.append(np.flatnonzero(~np.concatenate(joined)), len(block))
    return BlockPaths(codes, addresses, block, starts), np.concatenate(stamps)

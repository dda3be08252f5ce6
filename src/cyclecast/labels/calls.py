"""Call sets: programs, and the measured cycles of one call of each of their functions.

A call set is a folder, or a .tar.xz of one, that holds ELF programs and a cycles.csv with the columns
program, function, cycles and, if llvm-mca was asked too, llvm_mca.
"""

import io
import lzma
import math
import tarfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from cyclecast.errors import CyclecastError
from cyclecast.files import replacing, write_together
from cyclecast.inputs.reading import read_binary
from cyclecast.labels.csv_reading import read_csv
from cyclecast.labels.numbers import numbers
from cyclecast.labels.table import Table, write_csv

INDEX = "cycles.csv"
ARCHIVE_SUFFIX = ".tar.xz"
MAX_UNPACKED_BYTES = 512 << 20
MAX_MEMBERS = 20_000
_LZMA_MEMORY = 256 << 20
_ELF = b"\x7fELF"


@dataclass(frozen=True)
class TimedProgram:
    name: str
    binary: bytes = field(repr=False)
    cycles: dict[str, float]  # by function: one warm call, less an empty call
    llvm_mca: dict[str, float] = field(default_factory=dict)  # its figure on the true trace, where it has one


def read_calls(path: Path) -> list[TimedProgram]:
    """The programs of a call set, in the order in which its cycles.csv first names them."""
    if not path.is_dir():
        return _programs(_unpacked(path).get, str(path))

    def content(name: str) -> bytes | None:
        if not (path / name).is_file():
            return None
        with (path / name).open("rb") as file:
            return read_binary(file, str(path / name))

    return _programs(content, str(path))


def write_calls(programs: Sequence[TimedProgram], path: Path) -> None:
    """Write an archive to a path that ends in .tar.xz, and a folder to any other."""
    files = {program.name: program.binary for program in programs}
    if len(files) < len(programs) or not all(map(_is_file_name, files)):
        raise CyclecastError(f"the programs of {path} need distinct, plain file names")
    files[INDEX] = _index(programs)
    if not path.name.endswith(ARCHIVE_SUFFIX):
        path.mkdir(parents=True, exist_ok=True)
        write_together(path, files)
        return
    with replacing(path) as scratch, tarfile.open(scratch, "w:xz", preset=9) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"{path.name.removesuffix(ARCHIVE_SUFFIX)}/{name}")
            member.size, member.mode = len(content), 0o644 if name == INDEX else 0o755
            archive.addfile(member, io.BytesIO(content))


def _index(programs: Sequence[TimedProgram]) -> bytes:
    rows = [(program, function) for program in programs for function in program.cycles]
    columns: dict[str, list[Any]] = {
        "program": [program.name for program, _ in rows],
        "function": [function for _, function in rows],
        "cycles": [round(program.cycles[function], 1) for program, function in rows],
    }
    if any(program.llvm_mca for program in programs):
        columns["llvm_mca"] = [program.llvm_mca.get(function) for program, function in rows]
    text = io.StringIO()
    write_csv(Table(columns), text)
    return text.getvalue().encode()


def _is_file_name(name: str) -> bool:
    return name not in ("", ".", "..", INDEX) and not set(name) & set("/\\\0")


def _unpacked(path: Path) -> dict[str, bytes]:
    """The files beside an archive's cycles.csv. Nothing is written to disk."""
    with path.open("rb") as file:
        packed = read_binary(file, str(path))
    files = {}
    try:
        stream = lzma.LZMADecompressor(lzma.FORMAT_XZ, memlimit=_LZMA_MEMORY)
        unpacked = stream.decompress(packed, MAX_UNPACKED_BYTES + 1)
        if len(unpacked) > MAX_UNPACKED_BYTES:
            raise CyclecastError(f"{path} is over the limit of {MAX_UNPACKED_BYTES >> 20} MiB unpacked")
        if not stream.eof:
            raise EOFError("it is cut short")
        with tarfile.open(fileobj=io.BytesIO(unpacked), mode="r:") as archive:
            for count, member in enumerate(archive):
                if count >= MAX_MEMBERS:
                    raise CyclecastError(f"{path} is over the limit of {MAX_MEMBERS:,} files")
                if member.isfile() and not member.issparse():
                    start = member.offset_data
                    files[PurePosixPath(member.name)] = unpacked[start : start + member.size]
    except (lzma.LZMAError, tarfile.TarError, EOFError) as error:
        raise CyclecastError(f"{path} is neither a folder nor a whole .tar.xz of calls: {error}") from None
    folders = [name.parent for name in files if name.name == INDEX]
    if len(folders) > 1:
        raise CyclecastError(f"{path} holds more than one {INDEX}")
    return {name.name: content for name, content in files.items() if name.parent in folders}


def _programs(content: Callable[[str], bytes | None], name: str) -> list[TimedProgram]:
    if (index := content(INDEX)) is None:
        raise CyclecastError(f"{name} is not a call set: it has no {INDEX}")
    sheet = read_csv(io.BytesIO(index), f"{name}/{INDEX}", "function")
    table = Table(sheet.columns, sheet.lines, f"{name}/{INDEX}")
    columns = []
    for title in ("program", "function", "cycles"):
        if (cells := table.column(title)) is None:
            raise CyclecastError(f"{table.name} has no '{title}' column")
        columns.append([cell.strip() for cell in cells])
    if not len(table):
        raise CyclecastError(f"{table.name} has no rows")
    yardstick = numbers(table.column("llvm_mca") or [None] * len(table))
    programs: dict[str, TimedProgram] = {}
    for row, (program, function, cycles) in enumerate(zip(*columns[:2], numbers(columns[2]), strict=True)):
        if program not in programs:
            binary = content(program) if _is_file_name(program) else None
            if binary is None or not binary.startswith(_ELF):
                raise table.fault([row], f"there is no ELF program called '{program}' beside it")
            programs[program] = TimedProgram(program, binary, {})
        if not math.isfinite(cycles):
            raise table.fault([row], f"the cycles, '{columns[2][row]}', are not a number")
        if not function or function in programs[program].cycles:
            raise table.fault([row], f"the function '{function}' is blank, or is listed twice for {program}")
        programs[program].cycles[function] = cycles
        if math.isfinite(yardstick[row]):
            programs[program].llvm_mca[function] = yardstick[row]
    return list(programs.values())

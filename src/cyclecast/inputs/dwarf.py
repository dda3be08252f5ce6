"""The source line of each address, from DWARF."""

import posixpath
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from cyclecast.inputs.debug_files import SECTIONS, debug_file, debug_sections
from cyclecast.inputs.elf_tables import ET_DYN, ET_EXEC, ElfFile
from cyclecast.progress import note

_UNREAD = ("frame", "loc", "loclists", "pubnames", "pubtypes", "sup", "types")


class SourceLine(NamedTuple):
    file: str
    line: int


def source_lines(path: Path, addresses: Sequence[int]) -> list[SourceLine | None]:
    """None where the file does not say. Inlined code has the line that it was written on.

    Addresses are those that the loaders give. Only the compilation units that hold one are parsed.
    """
    wanted = sorted(set(addresses))
    found: dict[int, SourceLine] = {}
    is_damaged = False
    # pyelftools meets damaged data with every sort of exception.
    try:
        if wanted and (elf := debug_file(path)):
            dwarf = _dwarf(elf)
            for unit in _units(dwarf, wanted):
                try:
                    found.update(_unit_lines(dwarf, unit, wanted, _starts_at_zero(elf)))
                except Exception:
                    is_damaged = True
    except Exception:
        is_damaged = True
    if is_damaged:
        note(f"{path}: cannot read all of its debug information, so source lines are missing")
    return [found.get(address) for address in addresses]


def _dwarf(elf: ElfFile) -> Any:
    from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo

    sections: dict[str, Any] = {f"debug_{name}_sec": None for name in (*SECTIONS, *_UNREAD)}
    for name, data in debug_sections(elf).items():
        sections[f"debug_{name}_sec"] = DebugSectionDescriptor(BytesIO(data), name, 0, len(data), 0)
    config = DwarfConfig(little_endian=True, machine_arch="", default_address_size=elf.word_bytes)
    return DWARFInfo(config, eh_frame_sec=None, gnu_debugaltlink_sec=None, **sections)


def _starts_at_zero(elf: ElfFile) -> bool:
    """Whether code may lie at 0. Elsewhere that is where linkers leave the lines of code that they drop."""
    return elf.type != ET_DYN and (elf.type != ET_EXEC or elf.entry <= 1)


def _within(wanted: list[int], start: int, end: int) -> range:
    return range(bisect_left(wanted, start), bisect_left(wanted, end))


def _units(dwarf: Any, wanted: list[int]) -> Iterator[Any]:
    """The units that may hold a wanted address. Clang writes no index, so its units are asked one by one."""
    is_needed: dict[int, bool] = {}
    missing = set(range(len(wanted)))
    for entry in index.entries if (index := dwarf.get_aranges()) else ():
        held = _within(wanted, entry.begin_addr, entry.begin_addr + entry.length)
        is_needed[entry.info_offset] = is_needed.get(entry.info_offset) or bool(held)
        if entry.begin_addr:
            missing.difference_update(held)
    yield from (dwarf.get_CU_at(offset) for offset, needed in is_needed.items() if needed)
    for unit in dwarf.iter_CUs() if missing else ():
        if unit.cu_offset not in is_needed and any(_within(wanted, *span) for span in _spans(dwarf, unit)):
            yield unit


def _spans(dwarf: Any, unit: Any) -> Iterator[tuple[int, int]]:
    attributes = unit.get_top_DIE().attributes
    base = attributes["DW_AT_low_pc"].value if "DW_AT_low_pc" in attributes else 0
    if high := attributes.get("DW_AT_high_pc"):
        yield base, high.value if high.form.startswith("DW_FORM_addr") else base + high.value
    elif ranges := attributes.get("DW_AT_ranges"):
        for entry in dwarf.range_lists().get_range_list_at_offset(ranges.value, unit):
            if hasattr(entry, "base_address"):
                base = entry.base_address
            else:
                origin = 0 if entry.is_absolute else base
                yield origin + entry.begin_offset, origin + entry.end_offset


def _unit_lines(
    dwarf: Any, unit: Any, wanted: list[int], keeps_zero: bool
) -> Iterator[tuple[int, SourceLine]]:
    program = dwarf.line_program_for_CU(unit)
    if program is None:
        return
    files = _file_names(program.header, unit.get_top_DIE().attributes.get("DW_AT_comp_dir"))
    rows = [entry.state for entry in program.get_entries() if entry.state]
    program.get_entries().clear()  # the library would keep every unit's
    start = None
    for row, following in pairwise(rows):
        start = None if row.end_sequence else row.address if start is None else start
        if (start or (start == 0 and keeps_zero)) and row.line > 0 and row.address < following.address:
            for index in _within(wanted, row.address, following.address):
                yield wanted[index], SourceLine(files[row.file], row.line)


def _file_names(header: Any, home: Any) -> list[str]:
    """By the numbers that rows use. Before DWARF 5, folder 0 was implied and files counted from 1."""

    def text(name: Any) -> str:  # a number where the name is kept in a file that several binaries share
        return name.decode(errors="replace") if isinstance(name, bytes) else ""

    is_old = header.version < 5
    folders = [text(home and home.value)] * is_old + list(map(text, header.include_directory))
    folders[1:] = [posixpath.join(folders[0], folder) for folder in folders[1:]]
    names = (posixpath.join(folders[file.dir_index], text(file.name)) for file in header.file_entry)
    return [""] * is_old + list(map(posixpath.normpath, names))

"""The one way in for every kind of binary: ELF, Mach-O, PE, COFF and archives."""

import platform
import struct
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module

from cyclecast.errors import CyclecastError
from cyclecast.inputs import formats
from cyclecast.inputs.contained import Result, contained
from cyclecast.inputs.elf import load_elf
from cyclecast.inputs.elf_tables import DamagedError
from cyclecast.inputs.image import Image, sort_symbols
from cyclecast.inputs.linking import Unit, link
from cyclecast.isa import AARCH64, X86_64

_HOSTS = {"x86_64": X86_64, "arm64": AARCH64, "aarch64": AARCH64}
_MACH_O_OBJECT = (1).to_bytes(4, "little")


def load_image(data: bytes, name: str, isa: str | None = None) -> Image:
    """`name` is for messages. `isa` chooses a part of a universal binary; other files name their own."""
    kind = formats.container_of(data[:64])
    if kind in (None, formats.ELF):
        return load_elf(data, name)  # which also says what any other file is
    with damage_reported(name, str(kind)):
        if kind == formats.UNIVERSAL:
            return load_image(_universal_part(data, name, isa), name)
        if kind == formats.ARCHIVE:
            from cyclecast.inputs.archives import load_archive

            image = load_archive(data, name)
        else:
            image = with_lief(lambda: _load_foreign(data, name), len(data))
    if not image.code:
        raise CyclecastError(f"{name} is a {kind} file with no machine code")
    sort_symbols(image)
    return image


def with_lief(read: Callable[[], Result], size: int) -> Result:
    """LIEF copies whatever a table points at, so a small file can make it fill all memory."""
    for reader in ("mach_o", "windows"):  # once, and not in each child
        import_module(f"cyclecast.inputs.{reader}")
    return contained(read, size)


def _load_foreign(data: bytes, name: str) -> Image:
    kind = formats.container_of(data[:64])
    if kind == formats.PE:
        from cyclecast.inputs.windows import load_pe

        return load_pe(data, name, _isa_of(data, name))
    if kind == formats.MACH_O and data[12:16] != _MACH_O_OBJECT:
        from cyclecast.inputs.mach_o import MachO

        return MachO(data, _isa_of(data, name)).image(name)
    return link([foreign_object(data, name, 0)], name)[0]


def foreign_object(data: bytes, name: str, start: int) -> Unit:
    """A Mach-O or COFF object file, placed from `start`."""
    from cyclecast.inputs.mach_o import MachO
    from cyclecast.inputs.windows import CoffObject

    reader = MachO if formats.container_of(data[:64]) == formats.MACH_O else CoffObject
    return reader(data, _isa_of(data, name), start)


@contextmanager
def damage_reported(name: str, kind: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # LIEF's, of unknown values
            yield
    except (DamagedError, struct.error) as error:
        raise CyclecastError(f"{name} is a truncated or damaged {kind} file: {error}") from None


def _isa_of(data: bytes, name: str) -> str:
    if isa := formats.stated_isa(data):
        return isa
    if len(data) < 64 or (data.startswith(b"MZ") and not formats.is_certain_binary(data)):
        raise DamagedError("its header is missing")
    raise CyclecastError(
        f"{name} is a {formats.container_of(data[:64])} file for another machine; {formats.READS}"
    )


def _universal_part(data: bytes, name: str, isa: str | None) -> bytes:
    """The one for `isa`, or else the host's, or else the first."""
    entry = struct.Struct(">I4xQQ8x" if data[3] == 0xBF else ">I4xII4x")
    parts: dict[str, bytes] = {}
    for index in range(int.from_bytes(data[4:8])):
        cpu, offset, size = entry.unpack_from(data, 8 + index * entry.size)
        if not 8 < offset <= len(data) - size or data.startswith(data[:3], offset):
            raise DamagedError("a part lies outside it")
        if cpu in formats.MACH_O_ISAS and formats.MACH_O_ISAS[cpu] not in parts:
            parts[formats.MACH_O_ISAS[cpu]] = data[offset : offset + size]
    if not parts:
        raise CyclecastError(f"{name} is a universal binary for other machines; {formats.READS}")
    if isa and isa not in parts:
        raise CyclecastError(f"{name} holds {' and '.join(parts)} code, not {isa}")
    return parts.get(isa or _HOSTS.get(platform.machine().lower(), "")) or next(iter(parts.values()))

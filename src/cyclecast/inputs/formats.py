"""Telling containers of machine code apart by their first bytes."""

from cyclecast.isa import AARCH64, THUMB, X86_64

ELF_MAGIC = b"\x7fELF"
MAX_BINARY_BYTES = 2 << 30
ELF, MACH_O, UNIVERSAL, PE, COFF, ARCHIVE = "ELF", "Mach-O", "universal Mach-O", "PE", "COFF", "archive"
ELF_ISAS = {62: X86_64, 183: AARCH64, 40: THUMB}  # the contents decide between Thumb and A32
MACH_O_ISAS = {0x1000007: X86_64, 0x100000C: AARCH64}
WINDOWS_ISAS = {0x8664: X86_64, 0xAA64: AARCH64}
READS = "cyclecast reads ELF, Mach-O and PE files for x86-64 and AArch64, and ELF files for 32-bit Arm"

_CONTAINERS = {
    ELF_MAGIC: ELF,
    b"\xcf\xfa\xed\xfe": MACH_O,
    b"\xca\xfe\xba\xbe\0\0\0": UNIVERSAL,
    b"\xca\xfe\xba\xbf\0\0\0": UNIVERSAL,
    b"!<arch>\n": ARCHIVE,
    b"\x64\x86": COFF,
    b"\x64\xaa": COFF,
    b"\0\0\xff\xff\x02\0": COFF,  # with room for more sections
}
_FOREIGN = {
    b"\xfe\xed\xfa\xce": "a big-endian Mach-O file",
    b"\xfe\xed\xfa\xcf": "a big-endian Mach-O file",
    b"\xce\xfa\xed\xfe": "a 32-bit Mach-O file",
    b"!<arch>\ndebian-binary": "a Debian package; unpack it with `dpkg -x`",
    b"!<thin>\n": "a thin archive, which only names other files; give one of those that `ar t` lists",
    b"\0asm": "a WebAssembly module",
    b"BC\xc0\xde": "LLVM bitcode; link it, or compile without -flto",
    b"\xde\xc0\x17\x0b": "LLVM bitcode; link it, or compile without -flto",
    b"\x4c\x01": "a COFF object file for 32-bit x86",
}
_FIRST_JAVA_VERSION = 45  # a class file has its version where a universal binary has its count of parts


def foreign_format(head: bytes) -> str | None:
    """What a file that starts with `head` is, if it is a known container that is not read."""
    if head.startswith(b"\xca\xfe\xba\xbe") and int.from_bytes(head[4:8]) >= _FIRST_JAVA_VERSION:
        return "a Java class"
    return next((kind for magic, kind in _FOREIGN.items() if head.startswith(magic)), None)


def container_of(head: bytes) -> str | None:
    """The kind of a file that starts with these 64 or so bytes, if it is one that is read."""
    if head.startswith(b"MZ") and b"\0" in head[:64]:  # a table's first column may start with MZ too
        return PE
    found = next((kind for magic, kind in _CONTAINERS.items() if head.startswith(magic)), None)
    return None if foreign_format(head) else found


def is_binary(head: bytes) -> bool:
    """Whether `load_image` is the one to read, or to refuse, a file that starts like this."""
    return bool(container_of(head) or foreign_format(head))


def is_certain_binary(data: bytes) -> bool:
    """Whether bytes that could be machine code are a container. Two letters alone do not make one."""
    kind = container_of(data[:64])
    if kind == PE:
        return data.startswith(b"PE\0\0", int.from_bytes(data[60:64], "little"))
    if kind == COFF and data[0]:
        return data[16:18] == b"\0\0" and 20 < int.from_bytes(data[8:12], "little") < len(data)
    return kind is not None


def stated_isa(head: bytes) -> str | None:
    """Of an ELF, Mach-O, PE or COFF file, from its first kilobyte. Thumb stands for A32 too."""

    def number(at: int, size: int) -> int:
        return int.from_bytes(head[at : at + size], "little")

    kind = container_of(head)
    if kind == ELF:
        return ELF_ISAS.get(number(18, 2))
    if kind == MACH_O:
        return MACH_O_ISAS.get(number(4, 4))
    if kind in (PE, COFF):
        return WINDOWS_ISAS.get(number(number(60, 4) + 4 if kind == PE else 0 if head[0] else 6, 2))
    return None

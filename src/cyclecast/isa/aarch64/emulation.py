"""How QEMU runs AArch64 programs."""

EMULATOR = "qemu-aarch64"
SYSROOT = "/usr/aarch64-linux-gnu"
LACKS = "SVE is turned off, as no bundled core has it"
IS_RETURN = "(word & 0xFFFFFC1F) == 0xD65F0000"  # C, on an instruction's four bytes
TUNABLES = "glibc.cpu.name=generic"


def options(built_for: str | None) -> tuple[str, ...]:
    """The C library picks its routines by what the core has, and would pick SVE ones on QEMU's default."""
    return "-cpu", "neoverse-n1"

"""How QEMU runs AArch64 programs."""

EMULATOR = "qemu-aarch64"
SYSROOT = "/usr/aarch64-linux-gnu"
LACKS = "SVE is turned off, as no bundled core has it"
IS_RETURN = "(word & 0xFFFFFC1F) == 0xD65F0000"  # C, on an instruction's four bytes
TUNABLES = "glibc.cpu.name=generic"
CPU = "neoverse-n1"  # on QEMU's default, the C library would pick SVE routines
STAND_INS: dict[bytes, bytes] = {}

"""How QEMU runs Thumb programs."""

EMULATOR = "qemu-arm"
SYSROOT = "/usr/arm-linux-gnueabihf"
LACKS = "the emulator runs programs that use semihosting or Linux, and has no peripherals"
# C, on an instruction's bytes: bx lr, and the three ways to pop the program counter.
IS_RETURN = "word == 0x4770 || word >> 8 == 0xBD || (word & 0x8000FFFF) == 0x8000E8BD || word == 0xFB04F85D"
TUNABLES = ""


def options(built_for: str | None) -> tuple[str, ...]:
    return "-cpu", "max"

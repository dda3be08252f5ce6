"""How QEMU runs x86-64 programs."""

EMULATOR = "qemu-x86_64"
SYSROOT = "/usr/x86_64-linux-gnu"
LACKS = "QEMU has no AVX-512, so build with -march=x86-64-v3"
IS_RETURN = "word == 0xC3 || word == 0xC3F3 || word == 0xC3F2"  # C, on an instruction's first four bytes
# Makes the GNU C library pick the same routines on the host as under the emulator.
TUNABLES = "glibc.cpu.hwcaps=-AVX512F,-AVX512VL,-AVX512BW,-AVX512DQ,-AVX512CD,-ERMS,-FSRM,-RTM"
# With these two features, the C library would copy by `rep movsb`, which QEMU runs a byte at a time.
CPU = "max,-erms,-fsrm"
STAND_INS: dict[bytes, bytes] = {}

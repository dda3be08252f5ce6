"""What the timer needs from AArch64."""

from pathlib import Path

from cyclecast.isa import AARCH64 as ISA
from cyclecast.measure.host.aarch64.frame import THREAD_POINTER
from cyclecast.measure.host.aarch64.loop import plan_loop
from cyclecast.measure.host.aarch64.unrolled import plan_unrolled

__all__ = ["ISA", "plan_loop", "plan_unrolled"]

TIMER = "generic timer"
ONE_CYCLE_CHAIN = bytes.fromhex("000001ca")  # eor x0, x0, x1; the runner's own chain is of adds
SLOW_IF_EMULATED = bytes.fromhex("00dc216e")  # fmul v0.4s, v0.4s, v1.4s
COMPILER_OPTIONS = ["--target=aarch64-linux", "-mgeneral-regs-only"]  # blocks overwrite the vector registers
RUNNER_ADDRESS = 0x30_0000_0000  # like the code's, within the 39 bits that some kernels give a process
RUNNER_CONSTANTS = {
    "CODE_ADDRESS": 0x20_0000_0000,
    "REGISTERS": 32,
    "THREAD_POINTER": THREAD_POINTER,
    "HAS_SVE": int("sve" in Path("/proc/cpuinfo").read_text().split()),
}

"""What the timer needs from an instruction set. Each one that can be measured has a module like this."""

from functools import partial

from cyclecast.isa import X86_64 as ISA
from cyclecast.measure.host.x86 import loop, unrolled
from cyclecast.measure.host.x86.frame import CODE_ADDRESS, FS_BASE, GS_BASE, HAS_AVX
from cyclecast.measure.host.x86.masks import scouted

__all__ = ["ISA", "plan_loop", "plan_unrolled"]

plan_loop, plan_unrolled = partial(scouted, loop.plan_loop), partial(scouted, unrolled.plan_unrolled)
TIMER = "time-stamp counter"
ONE_CYCLE_CHAIN = bytes.fromhex("4801d8")  # add rax, rbx
SLOW_IF_EMULATED = None  # the runner's chain of multiplies tells enough
COMPILER_OPTIONS = ["--target=x86_64-linux"]
RUNNER_ADDRESS = 0x3000_0000_0000
RUNNER_CONSTANTS = {"CODE_ADDRESS": CODE_ADDRESS, "REGISTERS": 16, "HAS_AVX": int(HAS_AVX)}
RUNNER_CONSTANTS |= {"FS_BASE": FS_BASE, "GS_BASE": GS_BASE}

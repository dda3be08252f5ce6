"""A32 assembly text."""

from cyclecast.isa import A32
from cyclecast.isa.arm.assembly import APPLICATION_FEATURES, ArmSyntax, target
from cyclecast.isa.thumb.relocations import patch

_JUMP24 = 29


class Syntax(ArmSyntax):
    isa = A32

    def options(self) -> list[str]:
        return target("armv8a-none-eabihf", APPLICATION_FEATURES)

    def aimed(self, code: bytes, address: int, target: int) -> bytes:
        return patch(_JUMP24, target, address, 0, int.from_bytes(code, "little"))

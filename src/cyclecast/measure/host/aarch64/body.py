"""The part of a block that gets timed: decoded, screened, and with a slot for each pc-relative target."""

import struct
from dataclasses import dataclass
from typing import NamedTuple

from cyclecast.isa.aarch64.describe import describe
from cyclecast.isa.instruction import Instruction
from cyclecast.measure.host.aarch64.frame import LINE, relative, words
from cyclecast.measure.host.job import Rejected

# Relative to the job's code. Literal loads and adr reach 1 MiB; adrp counts in 4 KiB whatever the page size.
_LINES, _MOST_LINES, _PAGES, _PAGE = -(1 << 18), 2048, -(1 << 28), 4096
_REFUSALS = {
    "svc": "makes a system call",
    **dict.fromkeys(("brk", "hlt", "udf"), "holds a trap instruction"),
    **dict.fromkeys(("hvc", "smc", "at", "tlbi"), "needs a privileged instruction"),
    **dict.fromkeys(("wfi", "wfe", "wfit", "wfet"), "sleeps"),
}


class Step(NamedTuple):
    word: int
    instruction: Instruction
    displacement: int
    immediate: int

    @property
    def name(self) -> str:
        return self.instruction.form.partition(" ")[0]


@dataclass(frozen=True)
class Body:
    steps: list[Step]
    branch: Step | None = None  # the final branch, call or return

    def copies(self, count: int, offset: int) -> bytes:
        """Back-to-back copies that start at `offset` in the job's code and all use the same slots."""
        code = [step.word for step in self.steps] * count
        for place, slot in self._slots().items():
            for at in range(place, len(code), len(self.steps)):
                code[at] = _aimed(code[at], offset + 4 * at, slot)
        return words(*code)

    def _slots(self) -> dict[int, int]:
        """For each pc-relative instruction, where its target is moved to."""
        lines: dict[int, int] = {}
        pages: dict[int, int] = {}
        slots = {}
        for at, (word, *_) in enumerate(self.steps):
            distance = ((word >> 5 & 0x7FFFF) ^ 0x40000) - 0x40000 << 2
            if _is_adr(word):
                distance += word >> 29 & 3
            if _is_adr(word) and word >> 31:
                slots[at] = pages.setdefault(distance, _PAGES + _PAGE * len(pages))
            elif _is_adr(word) or word & 0x3B00_0000 == 0x1800_0000:
                slots[at] = lines.setdefault(4 * at + distance, _LINES + LINE * (len(lines) % _MOST_LINES))
        return slots


def _is_adr(word: int) -> bool:
    """Or adrp."""
    return word & 0x1F00_0000 == 0x1000_0000


def _aimed(word: int, offset: int, target: int) -> int:
    if not _is_adr(word):
        return relative(word, offset, target)
    distance = target // _PAGE - offset // _PAGE if word >> 31 else target - offset
    return relative(word & ~(3 << 29) | (distance & 3) << 29, 0, distance)


def read_body(block: bytes) -> Body:
    """Screening gives clear reasons. Safety rests on the sandbox alone."""
    if len(block) % 4:
        raise Rejected("does not decode")
    steps = []
    for (word,) in struct.iter_unpack("<I", block):
        if (described := describe(word)) is None:
            raise Rejected("does not decode")
        steps.append(step := Step(word, *described))
        if step.name in _REFUSALS:
            raise Rejected(_REFUSALS[step.name])
    branch = steps.pop() if steps and steps[-1].instruction.is_branch else None
    if any(step.instruction.is_branch for step in steps):
        raise Rejected("holds a branch before its end")
    if not steps:
        raise Rejected("is only a branch")
    return Body(steps, branch)

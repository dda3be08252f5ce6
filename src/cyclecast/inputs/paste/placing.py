"""The image of a listing that shows its bytes, which needs no assembler."""

from cyclecast.inputs.image import Image, Region
from cyclecast.inputs.paste.outline import HERE, Outline
from cyclecast.inputs.paste.statements import LineError
from cyclecast.isa import backend
from cyclecast.isa.control import FALL

_MOST_ELIDED = 4096  # objdump leaves out runs of zeros, which on Arm may be in a function's literal pool


def place(outline: Outline, name: str) -> Image:
    """Also sets the address and size of each of the outline's statements."""
    syntax, end, before = outline.syntax, 0, None
    is_placed = all(statement.address is not None for statement in outline.code if statement.code)
    for statement in outline.code:
        if statement.code:
            if statement.address is not None and statement.address < end:
                # A disassembler that took data for code may run into a symbol, and start again there.
                shared = end - statement.address
                if not (
                    before and shared < len(before.code) and before.code[-shared:] == statement.code[:shared]
                ):
                    raise LineError(statement.line, "this overlaps the instruction before it")
                before.code, before.target = before.code[:-shared], None
            statement.address = statement.address or end
            end, before = statement.address + len(statement.code), statement
            if end >= 1 << 64:
                raise LineError(statement.line, "the address is too high")
    externals: dict[str, int] = {}
    named = dict(outline.draft.outside)
    externals_at = (end | 0xFFF) + 1
    for statement in reversed(outline.code):
        statement.size = len(statement.code)
        statement.address = end = statement.address or 0 if statement.code else end
    runs: list[tuple[int, bytearray, str]] = []
    syntaxes = {
        isa: backend(isa, "assembly").Syntax("", None) for isa in {s.isa for s in outline.code} if isa
    }
    for statement in (s for s in outline.code if s.code):
        address, code, isa = statement.address or 0, statement.code, statement.isa or syntax.isa
        if statement.target not in (None, HERE) and statement.transfer != FALL:
            seems = syntax.unlinked_target(address, len(code))
            decoded = _target(isa, code, address)
            label = outline.label(str(statement.target), statement)
            if label and not is_placed:  # a JIT lists a branch before it knows how far it goes
                target = (label.address or 0) + statement.offset
                code = code if decoded == target else syntaxes[isa].aimed(code, address, target)
                if len(code) != len(statement.code) or _target(isa, code, address) != target:
                    raise LineError(
                        statement.line, "the bytes do not branch to the label; lines may be missing"
                    )
            elif decoded == seems:
                made_up = externals_at + 16 * len(externals)
                target = label.address or 0 if label else externals.setdefault(str(statement.target), made_up)
                code = syntaxes[isa].aimed(code, address, target)
            elif not label and not statement.offset:
                named[decoded] = str(statement.target)
        gap = address - runs[-1][0] - len(runs[-1][1]) if runs else None
        if gap is None or gap > _MOST_ELIDED * syntax.has_pools or isa != runs[-1][2]:
            runs.append((address, bytearray(code), isa))
        else:
            runs[-1][1].extend(bytes(gap) + code)
    regions = [
        Region(address, bytes(data), isa if len(syntaxes) > 1 else None) for address, data, isa in runs
    ]
    named |= {address: symbol for symbol, address in externals.items()}
    return Image(name, syntax.isa, regions, regions, externals=named)


def _target(isa: str, branch: bytes, address: int) -> int:
    return backend(isa, "control").Reader(branch, address).run(address, bytearray(len(branch)), address)[2]

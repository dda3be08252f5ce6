"""From pasted text to an image in which every instruction that was written is code."""

from cyclecast.errors import CyclecastError
from cyclecast.inputs.image import UNNAMED, Image, Marked, Slot, Symbol
from cyclecast.inputs.paste.hex_dumps import pasted_bytes
from cyclecast.inputs.paste.listing_rows import is_listing
from cyclecast.inputs.paste.outline import Outline
from cyclecast.inputs.paste.statements import CODE_KINDS, Kind, LineError, Statement
from cyclecast.inputs.paste.text import code_lines, split_lines
from cyclecast.inputs.reading import check_paste_size, decoded
from cyclecast.isa import backend
from cyclecast.isa.assembly import AssemblySyntax
from cyclecast.isa.evidence import isa_of, signs_in

MAX_LINE_CHARACTERS = 1 << 16  # of assembly; hex may be longer
_MOST_QUOTED = 100


def load_paste(data: bytes, name: str, isa: str | None = None, cpu: str | None = None) -> Image | bytes:
    """Hex comes back as its bytes. `isa` and `cpu` settle what the text leaves open."""
    check_paste_size(len(data), name)
    text = decoded(data)
    lines = code_lines(text)
    if not any(lines):
        raise CyclecastError(f"{name} is empty")
    signs = signs_in(lines)
    try:
        if code := pasted_bytes(lines):
            return code
        if too_long := next((n for n, line in enumerate(lines, 1) if len(line) > MAX_LINE_CHARACTERS), 0):
            raise LineError(too_long, f"the line is over the limit of {MAX_LINE_CHARACTERS:,} characters")
        whole = "\n".join(lines)
        return _image(
            _outline(lines, backend(isa_of(signs, whole, isa), "assembly").Syntax(whole, cpu)), name
        )
    except LineError as error:
        line = " ".join(split_lines(text)[error.line - 1].split())
        quoted = line if len(line) <= _MOST_QUOTED else f"{line[:_MOST_QUOTED]}..."
        message = f"{name}, line {error.line}: {error.problem}: {quoted}"
        if not signs and not any(lines[: error.line - 1]) and not line.startswith((".", "%", "times")):
            message += " (nor is it a binary, or a table with a 'hex' column)"
        raise CyclecastError(message) from None


def _outline(lines: list[str], syntax: AssemblySyntax) -> Outline:
    if is_listing(lines):
        from cyclecast.inputs.paste.listing import read_listing

        return Outline(read_listing(lines, syntax), syntax)
    from cyclecast.inputs.paste.source import read_assembly

    return Outline(read_assembly(lines, syntax), syntax)


def _image(outline: Outline, name: str) -> Image:
    instructions = [statement for statement in outline.code if statement.kind in CODE_KINDS]
    if not instructions:
        raise CyclecastError(f"{name} holds no instructions, and is not a table with a 'hex' column")
    if instructions[0].code:
        from cyclecast.inputs.paste.placing import place

        image = place(outline, name)
    else:
        from cyclecast.inputs.paste.assembling import assemble

        image = assemble(outline, name)
    image.cpu = outline.syntax.cpu
    image.lines = {s.address or 0: s.line for s in instructions}
    image.marked = _marked(outline.draft.statements)
    _add_functions(image, outline, instructions)
    if outline.draft.has_underscores:
        image.symbols = [symbol._replace(name=symbol.name.removeprefix("_")) for symbol in image.symbols]
        image.externals = {address: known.removeprefix("_") for address, known in image.externals.items()}
        image.slots = {
            at: Slot(slot.name.removeprefix("_"), slot.address) for at, slot in image.slots.items()
        }
    return image


def _add_functions(image: Image, outline: Outline, instructions: list[Statement]) -> None:
    """A function reaches to its last instruction. All else in the code is data."""
    symbols: list[Symbol] = []
    region = None
    end = 0
    for statement in instructions:
        address = statement.address or 0
        if region is not None and end < address:
            image.data_in_code.append(range(end, min(address, region.end)))
        if statement in outline.functions or region is None or address >= region.end:
            region = image.code_at(address)
            unnamed = f"sub_{address:x}" if symbols else UNNAMED
            symbols.append(Symbol(address, 0, outline.functions.get(statement) or unnamed, True))
        end = address + (statement.size or 0)
        symbols[-1] = Symbol(symbols[-1].address, end - symbols[-1].address, symbols[-1].name, True)
    image.data_in_code += [range(end, image.code[-1].end), range(image.code[0].address, symbols[0].address)]
    image.data_in_code = [data for data in image.data_in_code if data]
    starts = {symbol.address for symbol in symbols}
    labels = [
        s
        for s in outline.code
        if s.kind is Kind.LABEL and s.address not in starts and not s.text[1:].isdigit()
    ]
    image.symbols = sorted(
        [*symbols, *(Symbol(s.address or 0, 0, s.text, False) for s in labels)], key=lambda s: s.address
    )


def _marked(statements: list[Statement]) -> list[Marked]:
    """As in llvm-mca, named regions may overlap, and one that is left open runs to the end."""
    opened: dict[str, Statement] = {}
    regions: list[tuple[Statement, int]] = []
    ends: dict[int, int] = {}  # of the latest instruction in each section
    for statement in statements:
        name = statement.text
        if statement.kind in CODE_KINDS:
            ends[statement.section] = (statement.address or 0) + (statement.size or 0)
        elif statement.kind is Kind.BEGIN:
            if name in opened:
                raise LineError(statement.line, "a region of this name is already open")
            opened[name] = statement
        elif statement.kind is Kind.END:
            if not name and len(opened) == 1:
                (name,) = opened
            if name not in opened:
                raise LineError(statement.line, "no region of this name is open")
            regions.append((begin := opened.pop(name), ends.get(begin.section, 0)))
    regions += [(begin, ends.get(begin.section, 0)) for begin in opened.values()]
    for begin, end in regions:
        if begin.address is None or end <= begin.address:
            raise LineError(begin.line, "this region holds no instructions")
    regions.sort(key=lambda region: region[0].number)
    return [Marked(begin.text, begin.address or 0, end) for begin, end in regions]

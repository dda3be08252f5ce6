"""Assembly source: its sections, labels, data and instructions. Directives end here."""

import re

from cyclecast.inputs.paste.expressions import evaluate
from cyclecast.inputs.paste.macros import Expander
from cyclecast.inputs.paste.pieces import BEGIN, END, cut_pieces
from cyclecast.inputs.paste.statements import DATA_SECTION, Draft, Kind, LineError, Statement
from cyclecast.isa.assembly import AssemblySyntax


def _by_name(*groups: tuple[int, str]) -> dict[str, int]:
    return {name: size for size, names in groups for name in names.split()}


_VALUES = _by_name(
    (1, ".byte .1byte db dcb"),
    (2, ".short .hword .2byte .value dw dcw"),
    (4, ".long .int .4byte dd dcd"),
    (8, ".quad .xword .dword .8byte dq dcq"),
)
_OPAQUE = _by_name(
    (4, ".float .single .ascii .asciz .string .uleb128 .sleb128 .base64 .rva .secrel32 .secidx dcfs real4"),
    (8, ".double dcfd real8"),
    (16, ".octa .tfloat dt do dy dz"),
)
_FILLERS = {".zero", ".space", ".skip", ".fill", ".ds", "space", *(f"res{size}" for size in "bwdqtoyz")}
_ALIGNMENTS = {
    ".align",
    ".p2align",
    ".p2alignw",
    ".p2alignl",
    ".balign",
    ".balignw",
    ".balignl",
    "align",
    "alignb",
}
_DECLARATIONS = {".globl", ".global", ".weak", ".def", "global", "public", "export"}
_READS_FILES = {".include", ".incbin", "%include", "incbin"}
_MARKERS = {BEGIN: Kind.BEGIN, END: Kind.END, "iaca_start": Kind.BEGIN, "iaca_end": Kind.END}
_IGNORED = re.compile(
    r"\.(?:(?:cfi|seh|cv|eabi|aeabi|gnu|weak|macosx|ios|bundle|addrsig|loc|arch|tlsdesc|variant|build|stab)\w*"
    r"|file|ident|size|hidden|local|internal|protected|private_extern|extern|l?comm|symver|cpu|fpu|syntax|thumb|arm"
    r"|code|code64|force_thumb|intel_syntax|att_syntax|org|nops?|even|reloc|loh|scl|endef|linkonce|subsection"
    r"|subsections_via_symbols|(?:end_)?data_region|no_dead_strip|alt_entry|zerofill|tbss|cg_profile|pseudoprobe"
    r"|fnstart|fnend|cantunwind|personality\w*|handlerdata|save|vsave|pad|setfp|movsp|unwind_raw|object_arch|func"
    r"|endfunc|(?:no)?altmacro|(?:no)?list|title|print|warning|version|line|model|pushreg|allocstack|endprolog"
    r"|savexmm128|savereg|setframe|prefalign|linker_option|indirect_symbol)"
    r"|%(?:line|use|pragma|warning|push|pop)|bits|use64|default|extern|extrn|cpu|org|npad|even|option|include"
    r"|includelib|title|end|endp|import|preserve8|thumb|entry|alignmode|assume|endstruc|iend"
)
_NAMED = re.compile(
    r"(?P<name>[^,]+?|.+\)[^,]*?) "
    r"(?P<word>proc|endp|segment|ends|label|times|d[bwdqtoyz]|dc[bwdq]|res[bwdqtoyz]|real[48])"
    r"(?: (?P<rest>.*))?",
    re.IGNORECASE,
)
_MAY_BE_NAMED = re.compile(
    r" (?:proc|end[ps]|segment|label|times|d[bwdqtoyz]|dc.|res.|real.)(?: |$)", re.IGNORECASE
)
_CODE_SECTION = re.compile(
    r'\.?_?text|__TEXT, ?__text|\.(?:init|fini)\b|[^,]*, ?"[a-z]*x|.*\b(?:code|exec|pure_instructions)\b',
    re.I,
)
_UNUSED_SECTION = re.compile(r"debug|eh_frame|except|\.note|[px]data|ARM\.ex|comment")
_UNUSED = -2
_MOST_FILLER = 64  # bytes kept of a filler: no instruction depends on more
_MOST_ALIGNMENT = 8
_APPLE = re.compile(r"__TEXT,|\.subsections_via_symbols|\.build_version")


def read_assembly(lines: list[str], syntax: AssemblySyntax) -> Draft:
    expander = Expander(syntax)
    expander.expand_all(cut_pieces(lines, syntax))
    reader = _Reader(syntax, Draft(constants=expander.definitions.constants))
    for line, text in expander.expanded:
        reader.read(line, text)
    return reader.draft


class _Reader:
    def __init__(self, syntax: AssemblySyntax, draft: Draft) -> None:
        self.draft, self._syntax = draft, syntax
        self._numbers = {".text": 0}
        self._section = self._previous = 0
        self._pushed: list[int] = []
        self._declares_next = False

    def _add(self, line: int, kind: Kind, text: str = "", size: int | None = None) -> None:
        if self._section != _UNUSED or kind in (Kind.INSTRUCTION, Kind.BEGIN, Kind.END):
            # An instruction counts wherever it is written.
            section = max(self._section, 0) if kind is Kind.INSTRUCTION else self._section
            self.draft.statements.append(Statement(line, kind, text, size, section))

    def _label(self, line: int, name: str, is_function: bool = False) -> None:
        self._add(line, Kind.LABEL, name := name.strip('"|'))
        if is_function or self._declares_next:
            self.draft.functions.add(name)
        self._declares_next = False

    def read(self, line: int, text: str) -> None:
        if text[0] == "[" and text[-1] == "]":  # NASM's primitive form of a directive
            text = text[1:-1]
        word, _, rest = text.partition(" ")
        word = word.lower()
        if word in _MARKERS:
            self._add(line, _MARKERS[word], rest)
        elif text.endswith(":") or re.fullmatch(r"\|[^|]+\|", text):
            self._label(line, text.removesuffix(":"))
        elif (
            self._data(line, word, rest)
            or self._layout(line, word, rest)
            or self._declaration(line, word, rest)
        ):
            pass
        elif (
            _MAY_BE_NAMED.search(text)
            and len(text) < 4096
            and (named := _NAMED.fullmatch(text))
            and self._is_name(named)
        ):
            self._named(line, named["name"], named["word"].lower(), named["rest"] or "")
        elif word[:1] == "." and not rest and not self._syntax.is_gnu:
            self._label(line, text)  # NASM needs no colon
        elif word[:1] in (".", "%"):
            raise LineError(line, "this directive is unknown, or out of place")
        else:
            self._add(line, Kind.INSTRUCTION, text)

    def _is_name(self, named: re.Match[str]) -> bool:
        """`call proc` is an instruction."""
        return self._syntax.transfer(named[0]).target_at is None

    def _named(self, line: int, name: str, word: str, rest: str) -> None:
        """MASM and NASM put a name, without a colon, before some directives."""
        if word == "segment":
            self._enter(f"{name} {rest}")
        elif word == "ends":
            self._enter(".text")
        elif word == "endp":
            self._add(line, Kind.FILLER, size=0)
        else:
            if word == "proc" and self._section < 0:
                self._enter(".text")
            self._label(line, name, is_function=word == "proc")
            self._data(line, "resb" if word == "times" else word, rest)

    def _data(self, line: int, word: str, rest: str) -> bool:
        size = self._syntax.word_bytes if word == ".word" else _VALUES.get(word)
        if size and not re.search(r"""["'`]|\bdup\b|\?$|\d\.\d""", rest, re.IGNORECASE):
            self._add(line, Kind.DATA, rest, size)
        elif size or word in _OPAQUE:
            self._add(
                line, Kind.FILLER, size=min((size or _OPAQUE[word]) * (rest.count(",") + 1), _MOST_FILLER)
            )
        elif word in (".inst", ".inst.n", ".inst.w", "dci"):
            self._encoded(line, word, rest)
        elif word in _FILLERS:
            self._add(line, Kind.FILLER, size=min(max(self._amount(rest), 0), _MOST_FILLER))
        else:
            return False
        return True

    def _encoded(self, line: int, word: str, rest: str) -> None:
        for item in rest.split(","):
            if (value := evaluate(item, self.draft.constants, True)) is None:
                raise LineError(line, "an instruction's encoding must be a constant")
            if self._syntax.alignment == 4:
                self._add(line, Kind.ENCODED, str(value), 4)
            else:  # the upper half comes first
                halves = divmod(value, 1 << 16) if value >> 16 or word == ".inst.w" else [value]
                self._add(line, Kind.ENCODED, ",".join(map(str, halves)), 2)

    def _amount(self, text: str) -> int:
        amount = evaluate(text.partition(",")[0], self.draft.constants, self._syntax.is_gnu)
        return 4 if amount is None else amount

    def _layout(self, line: int, word: str, rest: str) -> bool:
        if word in _ALIGNMENTS:
            amount = min(max(self._amount(rest), 0), _MOST_ALIGNMENT)
            size = 1 << amount if word.startswith((".p2", ".align")) else 1 << max(amount.bit_length() - 1, 0)
            self._add(line, Kind.ALIGN, size=min(size, _MOST_ALIGNMENT))
        elif word in (".ltorg", ".pool", "ltorg"):
            self._add(line, Kind.POOL)
        elif word in (".section", ".pushsection", "section", "segment", "area"):
            self._pushed += [self._section] * (word == ".pushsection")
            self._enter(rest)
        elif word in (".text", ".data", ".bss", ".rodata", ".const", ".cstring", ".data?") or (
            word,
            rest,
        ) == (".code", ""):
            self._enter(".text" if word == ".code" else word)
        elif word in ("struc", "endstruc"):
            self._enter(".text" if word == "endstruc" else ".comment")
        elif word == ".popsection" and self._pushed:
            self._section = self._pushed.pop()
        elif word == ".previous":
            self._section, self._previous = self._previous, self._section
        else:
            return False
        return True

    def _enter(self, text: str) -> None:
        self._previous = self._section
        self.draft.has_underscores |= bool(_APPLE.match(text))
        if _CODE_SECTION.match(text.lstrip('|"')[:500]) or re.search(r', ?"[a-z]*x', text):
            self._section = self._numbers.setdefault(text.partition(",")[0], len(self._numbers))
        else:
            self._section = _UNUSED if _UNUSED_SECTION.search(text) else DATA_SECTION

    def _declaration(self, line: int, word: str, rest: str) -> bool:
        if word in _READS_FILES:
            raise LineError(line, "a paste cannot read other files; put their text in its place")
        if word in (".code16", ".code32", "use16", "use32") or (word == "bits" and rest != "64"):
            raise LineError(line, "only 64-bit x86 code is read")
        if word in (".error", ".err", ".abort", "%error", "%fatal"):
            raise LineError(line, "the source stops itself here")
        if word in _DECLARATIONS:
            self.draft.functions.update(
                name.strip(' "|').removesuffix(":function") for name in rest.split(",")
            )
        elif word == ".type":
            name, _, kind = rest.rpartition(",")
            if "func" in kind.lower() or not kind:  # on Arm, @function has gone as a comment
                self.draft.functions.add(name.strip(' "'))
            else:
                self.draft.functions.discard(name.strip(' "'))
        elif word == ".thumb_func":
            self._declares_next = True
        elif _APPLE.match(word):
            self.draft.has_underscores = True
        elif not _IGNORED.fullmatch(word):
            return False
        return True

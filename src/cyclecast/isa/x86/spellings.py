"""Whether a mnemonic, as any disassembler spells it, is that of some x86-64 bytes."""

import re
from functools import cache

import iced_x86 as iced

_PREFIX = re.compile(
    r"lock|rep(?:n?[ez])?|bnd|notrack|xacquire|xrelease|[c-gs]s|(?:data|addr|[oa])(?:16|32|64)|rex[\w.]*|[lq]?\{.*\}"
)
_CONDITIONAL = re.compile(r"(j|set|cmov|loop|cmp(?=.+xadd))(n?)([a-z]{1,2}?)(?:xadd)?")
_CONDITIONS = {"z": "e", "c": "b", "ae": "nb", "a": "nbe", "ge": "nl", "g": "nle", "pe": "p", "po": "np"}
_SYNONYMS = (
    "nop xchg npad align pause prefetchit0 prefetchit1 prefetchrst2",  # padding, and hints that were nops
    "ret retn",
    "shl sal",
    "mov movabs",
    "movd movq",
    "vmovd vmovq",
    "movsx movsxd movslq",
    "movzx movzww",
    "call lcall",
    "jmp ljmp",
    "movsd movsdx",
    "int int3",
    "int1 icebp",
    "wait fwait",
    *(f"f{name} fn{name}" for name in ("stsw", "stcw", "stenv", "save", "init", "clex")),  # after a wait
    "ud2 ud2a",
    "ud1 ud2b",
    "fsub fsubr",  # AT&T has these the other way round
    "fsubp fsubrp",
    "fdiv fdivr",
    "fdivp fdivrp",
    "fcomip fcompi",
    "fucomip fucompi",
)
_USUAL = {name: names.split()[0] for names in _SYNONYMS for name in names.split()}
# Narrower registers are left out: a debugger shows variables' names, and cx or di may be one.
_REGISTER = re.compile(r"(?<![\w.:?@$])(?:[re]([a-d]x|[sd]i|[sb]p)|r(\d\d?)[dwbl]?|[xyz]mm(\d\d?))(?![\w$])")
_OF_32_BIT_CODE = re.compile(r"(?:[\[(]|^p(?:ush|op)l? )%?e(?:[a-d]x|[sd]i|[sb]p)\b", re.IGNORECASE)
_NO_PREFIXES = iced.FormatMnemonicOptions.NO_PREFIXES
_SUFFIX = re.compile(r"(?:[bwlqstdxyz]|ll|64)$")  # of size


def agrees(code: bytes, text: str) -> bool | None:
    """None where the decoder does not know the bytes, or the text is only prefixes."""
    words = [word for word in re.split(r"[ ;]+", text.lower(), maxsplit=16) if not _PREFIX.fullmatch(word)]
    if not words or words[0].startswith("bnd"):  # MPX is gone, and its instructions are nops
        return None
    stated = _forms(
        re.split(r"[,{(]", words[0].removeprefix("tail.").removeprefix("rex."))[0].removesuffix(".s")
    )
    decoder = iced.Decoder(64, code)
    found: list[bool] = []
    for decoded in decoder:
        if decoded.is_invalid:
            return False if decoder.last_error == iced.DecoderError.NO_MORE_BYTES and _is_cut(code) else None
        names = (each.format_mnemonic(decoded, _NO_PREFIXES) for each in _formatters())
        if found or decoded.mnemonic != iced.Mnemonic.WAIT or not decoder.can_decode:
            found.append(any(not stated.isdisjoint(_forms(name)) for name in names))
    return all(found) and (
        len(found) > 1 or not _names_other_registers(text, decoded)
    )  # padding may be several instructions


def _names_other_registers(text: str, decoded: iced.Instruction) -> bool:
    """Some tools show a register that is implied, or at another width."""
    intel, stated = _formatters()[0], set(_REGISTER.findall(text.lower().partition("<")[0]))
    if _OF_32_BIT_CODE.search(text) and not _OF_32_BIT_CODE.search(intel.format(decoded)):
        return decoded.mnemonic != iced.Mnemonic.NOP
    if stated <= set(_REGISTER.findall(intel.format(decoded).lower())):
        return False
    implied = iced.InstructionInfoFactory().info(decoded).used_registers()
    names = (intel.format_register(iced.RegisterExt.full_register(each.register)) for each in implied)
    shown = " ".join([intel.format(decoded), *names])
    return decoded.mnemonic != iced.Mnemonic.NOP and not stated <= set(_REGISTER.findall(shown.lower()))


def _is_cut(code: bytes) -> bool:
    """The decoder also asks for more bytes after some opcodes that it does not know."""
    is_narrowed = code.startswith(b"\x66")  # Intel and AMD differ on the size of such a branch
    longer = iced.Decoder(64, code + bytes(15))
    return not is_narrowed and not any(each.is_invalid for each in longer if each.ip < len(code))


@cache
def _formatters() -> list[iced.Formatter]:
    kinds = iced.FormatterSyntax
    formatters = [iced.Formatter(kind) for kind in (kinds.INTEL, kinds.GAS, kinds.GAS, kinds.NASM)]
    formatters[2].gas_show_mnemonic_size_suffix, formatters[3].use_pseudo_ops = True, False
    return formatters


@cache
def _forms(mnemonic: str) -> frozenset[str]:
    """With and without what may be a suffix, and with one name for each condition and synonym."""
    mnemonic = mnemonic.rpartition(" ")[2]
    forms = set()
    for name in (mnemonic, _SUFFIX.sub("", mnemonic), mnemonic.removesuffix("l")):
        if match := _CONDITIONAL.fullmatch(name):
            kind, negation, condition = match.groups()
            name = kind + (negation + _CONDITIONS.get(condition, condition)).replace("nn", "")
        forms.add(_USUAL.get(name, name))
    return frozenset(forms)

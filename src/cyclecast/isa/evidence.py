"""Telling from assembly text which instruction set it is for, without loading any of them."""

import re
from collections import Counter
from collections.abc import Iterable

from cyclecast.isa import A32, AARCH64, THUMB, X86_64

_SIGNS = re.compile(
    r"(?P<x86>%[a-z]{2}|%[rk]\d|(?!^bx )\b(?:[re](?:[a-d]x|[sd]i|[sb]p)|rip|[xyz]mm\d+|r\d+[dwb]|ptr"
    r"|[a-d][xh]|[bcd]l,)(?!\w)|^j(?:mp|n?[ezsgl])\b|^call\b|x86.64)"
    r"|(?P<aarch64>\b(?:[xw](?:\d\d?|zr)\b|[vzp]\d\d?\.\d*[bhsdq]\b)|^b\.[a-z]{2}\b|^\w+\.\d+[bhsd] "
    r"|^(?:f\w+|(?:ld|st)u?[rp]) +[qsdhb]\d|aarch64|arm64)"
    r"|(?P<arm>\b(?:r[0-7]|lr|pc)\b|^v\w+\.[fisu]?\d|^(?:ldr|str|adds|subs|movs)\w* +r\d|^it[te]* |^\.thumb"
    r"|^\.syntax|littlearm)"
)
_SETS = {"x86": X86_64, "aarch64": AARCH64, "arm": THUMB}
_COMMENT = re.compile(r"//|;|[#@] |^#|\"")
# A debugger's place, or an address and bytes, before the instruction; or a target's name.
_PLACE = re.compile(r"^[^<]*<[^<>]*>:? |^\W*+(?:(?:0x)?(?=[a-f]*\d)[0-9a-f]++:? ++)++(?:\w+\+\d+ +)?|<.*")
_A32 = re.compile(
    r"^[ \t]*\.(?:arm|code\s+32)\b|^(?: *[0-9a-f]+:)?[ \t]+e[0-9a-f]{7}[ \t]+[a-z]",
    re.MULTILINE | re.IGNORECASE,
)
_THUMB = re.compile(
    r"^[ \t]*\.(?:thumb|code\s+16)|^ *[0-9a-f]+:\s+[0-9a-f]{4}\s", re.MULTILINE | re.IGNORECASE
)
_LISTED = re.compile(
    r"^[^\w\n]*+(?:0x)?[0-9a-f]*([0-9a-f])(?::| <\S+>:?|(?<=[0-9a-f]{8}))[ \t]+[a-z]", re.MULTILINE
)
_PREDICATED = re.compile(
    r"\s(?:mov|mvn|add|sub|rsb|orr|and|cmp|ldr|str|pop)(?:eq|ne|c[cs]|[gl][et]|hi|ls|mi)\s"
)
_ENOUGH = 200


def signs_in(lines: Iterable[str]) -> Counter[str]:
    """How many lines speak for each instruction set. Thumb stands for all of 32-bit Arm."""
    votes: Counter[str] = Counter()
    for line in lines:
        code = _COMMENT.split(line[:400].strip().lower().replace("\t", " "), 1)[0]
        code = _PLACE.sub("", code).lstrip()
        votes.update({_SETS[str(sign.lastgroup)] for sign in _SIGNS.finditer(code)})
        if votes.total() >= _ENOUGH:
            break
    return votes


def isa_of(votes: Counter[str], text: str, expected: str | None) -> str:
    """`expected`, unless the text is plainly for another set."""
    family = THUMB if expected == A32 else expected
    if votes and (family is None or not votes[family]):
        family = votes.most_common(1)[0][0]
    if family != THUMB:
        return family or X86_64
    if _THUMB.search(text):
        return THUMB
    addresses = _LISTED.findall(text)
    is_enough = len(addresses) > 8 or (
        addresses and _PREDICATED.search(text) and not re.search(r"\sit[te]*\s", text)
    )
    is_in_words = is_enough and set(addresses) <= set("048c") and ".w" not in text.replace(".word", "")
    return A32 if expected == A32 or is_in_words or _A32.search(text) else THUMB

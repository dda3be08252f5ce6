"""Finding the functions that a user means by a name or an address."""

import re
from collections.abc import Iterator

from cyclecast.analysis.callees import Callees
from cyclecast.analysis.names import cold_parent, demangle, short_name
from cyclecast.analysis.spans import SpanMap
from cyclecast.errors import CyclecastError
from cyclecast.inputs.image import Image
from cyclecast.text import listed

_ADDRESS = re.compile(r"(?:0x|sub_)([0-9a-f]{1,16})", re.IGNORECASE)
_TAG = re.compile(r"\[abi:\w+\]")
_MOST_COMPARED = 5000  # names that get the slow similarity measure


def matching_addresses(image: Image, spans: SpanMap, callees: Callees, wanted: str) -> list[int]:
    """Addresses in the functions that `wanted` names. An exact name hides looser matches."""
    wanted = wanted.strip()
    if exact := [symbol.address for symbol in image.symbols if symbol.name == wanted]:
        return exact
    if match := _ADDRESS.fullmatch(wanted):
        return [int(match[1], 16)]
    names = [
        (demangle(symbol.name), symbol.address) for symbol in image.symbols if not cold_parent(symbol.name)
    ]
    if wanted.endswith("@plt"):
        names += [(callees.function_name(span.start), span.start) for span in spans.spans]
    squeezed = wanted.replace(" ", "")
    word = max(re.findall(r"\w+", wanted), key=len, default="")
    ranked: dict[int, list[int]] = {}
    for name, address in names:
        if word in name:
            for rank, spelling in enumerate(_spellings(name)):
                if spelling.replace(" ", "") == squeezed:
                    ranked.setdefault(rank, []).append(address)
    if not ranked:
        raise _unknown(image, wanted, [name for name, _ in names])
    return ranked[min(ranked)]


def _spellings(name: str) -> Iterator[str]:
    """From the most exact to the loosest."""
    yield name
    yield (name := short_name(_TAG.sub("", name)))
    yield _without_return_type(name)
    yield (name := _without_return_type(_without_template_arguments(name)))
    yield name.partition("@")[0].partition(".")[0]  # a version, or a clone such as foo.constprop.0
    yield name.rpartition("::")[2]


def _without_template_arguments(name: str) -> str:
    kept, depth = [], 0
    for piece in re.split(r"([<>])", name):
        depth += piece == "<"
        if not depth:
            kept.append(piece)
        depth -= piece == ">" and depth > 0
    return "".join(kept)


def _without_return_type(name: str) -> str:
    """Only a template's name begins with its return type."""
    depth = 0
    for at in reversed(range(len(name))):
        depth += (name[at] in ">)") - (name[at] in "<(")
        if name[at] == " " and not depth and not name.endswith("operator", 0, at):
            return name[at + 1 :]
    return name


def _unknown(image: Image, wanted: str, names: list[str]) -> CyclecastError:
    from difflib import get_close_matches

    problem = f"{image.name} has no function named '{wanted}'"
    if wanted in image.externals.values() or any(slot.name == wanted for slot in image.slots.values()):
        return CyclecastError(f"{problem}: it only imports that symbol from another file")
    short = sorted(
        {short_name(name) for name in names}, key=lambda name: (abs(len(name) - len(wanted)), name)
    )
    close = get_close_matches(wanted[:200], [name for name in short[:_MOST_COMPARED] if len(name) < 200])
    close += [
        name for name in short if wanted.lower() in name.lower() and name not in close and len(name) < 200
    ]
    if close:
        return CyclecastError(f"{problem}; close matches: {listed(close)}")
    return CyclecastError(f"{problem}; a function without a symbol goes by its address, as in 0x401000")

"""A result as JSON, written a piece at a time so that a huge one is never held twice."""

from typing import Any, TextIO

import msgspec

_ITEMS_AT_ONCE = 4096
_GAP = b"\0"  # which JSON cannot hold


def write_json(result: msgspec.Struct, file: TextIO) -> None:
    fields = msgspec.structs.asdict(result)
    long: dict[str, list[Any]] = {
        name: value
        for name, value in fields.items()
        if isinstance(value, list) and len(value) > _ITEMS_AT_ONCE
    }
    outline = msgspec.structs.replace(result, **dict.fromkeys(long, msgspec.Raw(_GAP)))
    opening, *closings = msgspec.json.encode(outline).split(_GAP)
    file.write(opening.decode())
    for items, closing in zip(long.values(), closings, strict=True):
        for start in range(0, len(items), _ITEMS_AT_ONCE):
            piece = msgspec.json.encode(items[start : start + _ITEMS_AT_ONCE]).decode()
            file.write(("," if start else "[") + piece[1:-1])
        file.write("]" + closing.decode())
    file.write("\n")

"""Keeping text from a user's file harmless, and wording that many messages share."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that it cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[object], most: int = 5) -> str:
    """The first few items, and how many more there are."""
    shown = ", ".join(str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def separate_names(values: Sequence[str]) -> list[str]:
    """Each name once, in lower case, from values that may hold several with commas between."""
    return list(dict.fromkeys(name.strip().lower() for value in values for name in value.split(",")))

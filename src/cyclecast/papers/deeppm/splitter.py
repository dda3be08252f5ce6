"""DeepPM's tokenizer, which splits the assembly text of any instruction set."""

import re

_PUNCTUATION = r"\[\]+\-*,:{}!#"
_PIECE = re.compile(rf"\d+\.\d+(?:e[-+]?\d+)?|[{_PUNCTUATION}]|[^\s{_PUNCTUATION}]+")
_HEXADECIMAL = re.compile(r"0x([0-9a-f]+)")
_DECIMAL = re.compile(r"\d+(\.\d+(?:e[-+]?\d+)?)?")
_SIZES = (1, 2, 4, 8)
_FLOAT_BYTES = 4


def split_instruction(text: str) -> list[str]:
    """Words, punctuation, and for each constant a token that keeps only its size and whether it is zero.

    A hexadecimal constant is as wide as it is printed. A decimal one counts only after Arm's `#`, so that
    scales and lane numbers stay as they are.
    """
    tokens: list[str] = []
    for piece in _PIECE.findall(text.lower()):
        if hexadecimal := _HEXADECIMAL.fullmatch(piece):
            piece = _constant(int(piece, 16), len(hexadecimal[1]) / 2)
        elif (tokens[-1:] == ["#"] or tokens[-2:] == ["#", "-"]) and (decimal := _DECIMAL.fullmatch(piece)):
            piece = _constant(float(piece), _FLOAT_BYTES if decimal[1] else int(piece).bit_length() / 8)
        tokens.append(piece)
    return tokens


def _constant(value: float, width: float) -> str:
    size = next((size for size in _SIZES if size >= width), _SIZES[-1])
    return f"<{'NUM' if value else 'ZERO'}_{size}_BYTES>"

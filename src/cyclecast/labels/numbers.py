"""Numbers in cells, as spreadsheets in any locale write them."""

import re
from collections.abc import Sequence
from math import nan
from typing import Any

_AMBIGUOUS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_DECIMAL_COMMA = re.compile(r"-?(?:\d+|[1-9]\d{0,2}(?:[.\s]\d{3})+),\d+(?:[eE][-+]?\d+)?")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}(?:[,\s'’]\d{3})+(?:\.\d+)?")


def numbers(cells: Sequence[Any]) -> list[float]:
    """Cells as numbers, NaN where one is not. Only the rest of its column can say what `1,234` means."""
    commas = [cell.strip() for cell in cells if isinstance(cell, str) and "," in cell]
    telling = [cell for cell in commas if not _AMBIGUOUS.fullmatch(cell)]
    if any(map(_DECIMAL_COMMA.fullmatch, telling)):
        has_both = any(map(_GROUPED.fullmatch, telling))
        return [nan if has_both and may_mark_thousands(cell) else _among_commas(cell) for cell in cells]
    return list(map(_number, cells))


def may_mark_thousands(cell: Any) -> bool:
    return isinstance(cell, str) and bool(_AMBIGUOUS.fullmatch(cell.strip()))


def _among_commas(cell: Any) -> float:
    if isinstance(cell, str) and _DECIMAL_COMMA.fullmatch(cell.strip()):
        return float(re.sub(r"[.\s]", "", cell).replace(",", "."))
    return nan if may_mark_thousands(cell) else _number(cell)


def _number(cell: Any) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError):
        if (
            cell
            and isinstance(cell, str)
            and _GROUPED.fullmatch(cell.strip())
            and not may_mark_thousands(cell)
        ):
            return float(re.sub(r"[,\s'’]", "", cell))
        return nan

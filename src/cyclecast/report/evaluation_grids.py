"""Small tables of figures, which the Markdown summaries and the page share."""

import re
from collections.abc import Sequence

from msgspec import Struct

from cyclecast.text import printable

MEAN = "mean of the programs"  # the name of a last row


class Grid(Struct, frozen=True):
    title: str
    note: str
    columns: list[tuple[str, str]]  # each one's title and format specification
    rows: dict[str, list[float | None]]
    corner: str = "model"

    @property
    def cells(self) -> list[list[str]]:
        """The header, and then the rows."""
        titles, styles = zip(*self.columns, strict=True)
        return [[self.corner, *titles]] + [
            [name, *("-" if v is None else format(v, style) for v, style in zip(values, styles, strict=True))]
            for name, values in self.rows.items()
        ]


def plain(text: str) -> str:
    """Names come from the user's tables, and must not become markup."""
    return re.sub(r"[\\`*<>\[\]|&]", r"\\\g<0>", printable(text))


def markdown_table(cells: Sequence[Sequence[str]]) -> list[str]:
    header, *rows = cells
    rule = ["---", *["---:"] * (len(header) - 1)]
    return [f"| {' | '.join(map(plain, row))} |" for row in (header, rule, *rows)]

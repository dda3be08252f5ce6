"""The tables of docs/orxestra.md, from the folders that `cyclecast reproduce` filled.

python benchmarks/orxestra.py FOLDER...

A cell has one figure for each folder. Measured and simulated labels get tables of their own.
"""

import sys
from collections import defaultdict
from pathlib import Path

import msgspec

from cyclecast.report.evaluation_grids import MEAN, Grid, markdown_table


class Results(msgspec.Struct):
    cpu: str | None
    label_source: str | None
    method: str | None
    tables: list[Grid]

    @property
    def name(self):
        return f"{self.cpu}{f' ({self.method})' if self.method != self.label_source else ''}"


def joined(grids):
    """Grids of the same title as one table. Those by program are cut down to their means."""
    figures = []
    for grid in grids:
        header, *rows = grid.cells
        rows = [row for row in rows if grid.corner != "program" or row[0] == MEAN]
        figures.append(
            {(row[0], title): cell for row in rows for title, cell in zip(header[1:], row[1:], strict=True)}
        )
    names, titles = (list(dict.fromkeys(key[axis] for each in figures for key in each)) for axis in (0, 1))
    rows = [
        [name, *(" / ".join(f.get((name, title), "-") for f in figures) for title in titles)]
        for name in names
    ]
    return markdown_table([[grids[0].title, *titles], *rows])


def main(folders):
    by_source = defaultdict(list)
    for folder in folders:
        results = msgspec.json.decode((Path(folder) / "results.json").read_bytes(), type=Results)
        by_source[results.label_source or "unattributed"].append(results)
    for source, runs in sorted(by_source.items()):
        print(f"### {source.capitalize()} labels\n\nEach cell: {' / '.join(run.name for run in runs)}.\n")
        for title in dict.fromkeys(
            grid.title for run in sorted(runs, key=lambda r: -len(r.tables)) for grid in run.tables
        ):
            found = {run.name: grid for run in runs for grid in run.tables if grid.title == title}
            if len(found) < len(runs):
                print(f"{title}: only {' / '.join(found)}.\n")
            print("\n".join(joined(list(found.values()))), end="\n\n")


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))

"""Finding the regions that IACA's and OSACA's byte markers enclose."""

from collections.abc import Iterator
from itertools import pairwise

from cyclecast.errors import CyclecastError
from cyclecast.inputs.image import Image, Marked
from cyclecast.isa import backend


def marked_regions(image: Image) -> list[Marked]:
    """Those of a paste's comments, or else each stretch between a start and an end marker."""
    if image.marked:
        return image.marked
    regions, places = [], []
    for marker in backend(image.isa, "markers").MARKERS:
        for code in image.code:
            starts = set(_places(code.data, marker.start, code.address))
            found = sorted([*starts, *_places(code.data, marker.end, code.address)])
            size = len(marker.start)
            pairs = ((a, b) for a, b in pairwise(found) if a in starts and b not in starts and a + size < b)
            regions += [Marked("", start + size, end, size) for start, end in pairs]
            places += found
    if places and not regions:
        where = f"on line {image.lines[places[0]]}" if places[0] in image.lines else f"at {places[0]:#x}"
        raise CyclecastError(
            f"{image.name} has a marker {where}, but no code between a start and an end marker; "
            "--ignore-markers reads all of it"
        )
    if unpaired := len(places) - 2 * len(regions):
        image.notes.append(f"markers without a partner, left out: {unpaired}")
    return sorted(regions)


def _places(data: bytes, wanted: bytes, address: int) -> Iterator[int]:
    at = -1
    while (at := data.find(wanted, at + 1)) >= 0:
        yield address + at

"""Keeping the garbage collector out of the way."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_MANY_OBJECTS = 20_000


@contextmanager
def collector_paused() -> Iterator[None]:
    """Large inputs and imports make many objects and few cycles, which the collector would keep scanning."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            if gc.get_count()[0] > _MANY_OBJECTS and not gc.get_freeze_count():
                gc.freeze()  # with the next line, this moves them to the oldest generation without a scan
                gc.unfreeze()
            gc.enable()

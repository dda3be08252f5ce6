"""Telling a core at full width from one that is shared with a busy sibling thread."""

from collections import deque
from threading import Lock

WINDOW = 200
_RANK = 5  # a few freak readings must not set a standard that the core cannot meet again
_TOLERANCE = 1.06


class WidthGate:
    """Learns the full-width pace from readings of the probe: a run of nops, as a share of the chain's time.

    Sharing only ever slows the probe, so the standard is the best pace seen repeatedly, and it never loosens.
    """

    def __init__(self) -> None:
        self.limit = 1000.0  # anything passes until there are readings
        self._recent: deque[float] = deque(maxlen=WINDOW)
        self._lock = Lock()

    def observe(self, probe: float) -> None:
        with self._lock:
            self._recent.append(probe)
            if len(self._recent) > _RANK:
                limit = _TOLERANCE * sorted(self._recent)[_RANK]
                if limit < 0.98 * self.limit:  # or noise would ratchet it down over a long campaign
                    self.limit = limit

    def quiet_share(self) -> float:
        """The share of recent readings that found the core at full width."""
        with self._lock:
            return sum(probe <= self.limit for probe in self._recent) / max(len(self._recent), 1)

"""Samples throughput and end-to-end delay over the last five minutes, as this process observes them."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from statistics import median

import msgspec

from unbait.stream.storage.checkpoint import EventCounts

_SAMPLE_INTERVAL_SECONDS = 2
_MAX_POINTS = 150
_MAX_DELAYS_PER_POINT = 1000


class ThroughputPoint(msgspec.Struct):
    """One sample. `time` is a Unix time; `delay` is the median in seconds, or null without events."""

    time: float
    events_per_second: float
    delay: float | None


class ThroughputSampler:
    def __init__(self) -> None:
        self.points: deque[ThroughputPoint] = deque(maxlen=_MAX_POINTS)
        self._delays: deque[float] = deque(maxlen=_MAX_DELAYS_PER_POINT)

    def record_delay(self, seconds: float) -> None:
        """Records the `seconds` from a batch's arrival in the log until it was served."""
        self._delays.append(seconds)

    async def run(self, get_event_counts: Callable[[], EventCounts]) -> None:
        """Appends to `points` until cancelled. `get_event_counts` returns the cumulative counts."""
        while True:
            start_time, start_count = time.monotonic(), get_event_counts().counted
            await asyncio.sleep(_SAMPLE_INTERVAL_SECONDS)
            rate = max(get_event_counts().counted - start_count, 0) / (time.monotonic() - start_time)
            delay = median(self._delays) if self._delays else None
            self.points.append(ThroughputPoint(time.time(), round(rate, 1), delay))
            self._delays.clear()

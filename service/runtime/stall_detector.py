"""Detects partitions that have lag while their committed offsets do not advance."""

from unbait.stream.log.interface import Offsets

STALL_TIMEOUT_SECONDS = 30
"""Applies while no partition advances. It exceeds the duration of a rebalance after a consumer exits."""
STARVATION_TIMEOUT_SECONDS = 120
"""Applies while other partitions advance, because a large backlog is read a few partitions at a time."""


class StallDetector:
    def __init__(self) -> None:
        self._offsets: Offsets = {}
        self._advanced_at = 0.0
        self._waiting_since: dict[str, float] = {}
        self.problem: str | None = None

    def observe_offsets(
        self, now: float, offsets: Offsets, end_offsets: Offsets, commits_paused: bool
    ) -> None:
        """Update `problem`. `commits_paused` is whether a writer, such as a backup, has the write lock."""
        previous, self._offsets = self._offsets, offsets
        if offsets != previous:
            self._advanced_at = now
        elif commits_paused:
            self.reset()
        self._waiting_since = {
            name: self._waiting_since.get(name, now) if offsets.get(name) == previous.get(name) else now
            for name, end in end_offsets.items()
            if end > offsets.get(name, 0)
        }
        partition, since = min(self._waiting_since.items(), key=lambda entry: entry[1], default=("", now))
        if (
            now - since > STARVATION_TIMEOUT_SECONDS
            or now - max(since, self._advanced_at) > STALL_TIMEOUT_SECONDS
        ):
            self.problem = (
                f"records have waited in {partition} for {now - since:.0f} s and none was counted:"
                " read the consumers' logs"
            )
        else:
            self.problem = None

    def reset(self) -> None:
        self._waiting_since, self.problem = {}, None

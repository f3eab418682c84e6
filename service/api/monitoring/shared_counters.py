"""Turns the totals in Redis, which a restore or a failover can decrease, into Prometheus counters.

Prometheus reads any decrease as a restart from zero, and so the whole remaining total as new events.
"""

import threading
from collections import Counter
from typing import Literal

import msgspec

from unbait.stream.storage.checkpoint import Checkpoint
from unbait.stream.storage.store import Store

type CounterGroup = Literal["events", "trainings", "truncated", "dropped_facts"]


class SharedCounters:
    """Each counter starts at zero with the process, and sums the increases that it observes."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last_totals: Counter[tuple[str, str]] | None = None
        self._increases: Counter[tuple[str, str]] = Counter()

    def sample_checkpoint(self, store: Store) -> Checkpoint:
        """Read the checkpoint from `store`, observe it, and return it."""
        with self._lock:  # Samples that were applied out of order would add one increase twice.
            self.observe(checkpoint := store.read_checkpoint())
        return checkpoint

    def observe(self, checkpoint: Checkpoint) -> None:
        """Add each total's increase since the previous `checkpoint`. The first call sets the baseline."""
        groups = {
            "events": msgspec.structs.asdict(checkpoint.events),
            "trainings": dict.fromkeys(("promoted", "declined", "failed"), 0)
            | checkpoint.training.outcome_counts,
            "truncated": {"": checkpoint.log.truncated_count},
            "dropped_facts": {"": checkpoint.archive.dropped_count},
        }
        totals = Counter(
            {(group, label): total for group, values in groups.items() for label, total in values.items()}
        )
        previous = totals if self._last_totals is None else self._last_totals
        self._increases.update({key: max(total - previous[key], 0) for key, total in totals.items()})
        self._last_totals = totals

    def get_values(self, group: CounterGroup) -> dict[str, int]:
        """Return the counters of `group`, by label value."""
        with self._lock:
            return {label: value for (name, label), value in self._increases.items() if name == group}

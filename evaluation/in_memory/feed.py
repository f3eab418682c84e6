"""One feed's counters, and a ranker that follows them."""

import numpy as np

from unbait.scoring.arrays import Ints, Mask, Records, ensure_capacity, sorted_union
from unbait.scoring.counters import COUNTER, accumulate_facts, apply_headline_rewrites
from unbait.scoring.model import ModelArtifact
from unbait.scoring.ranking.ranker import FeedRanker, RankingOptions
from unbait.scoring.retrieval.personal_vectors import PersonalVectors
from unbait.stream.events.hashing import hash_id
from unbait.stream.profiles.profile import Profile

from .catalog import InMemoryCatalog

REBUILD_ROW_SHARE = 0.25
"""The ranker is rebuilt after this many facts for each row, which amortizes the cost of a rebuild."""
REBUILD_INTERVAL_SECONDS = 600
"""It is also rebuilt once the feed's newest event is this much later than at the last rebuild."""


class InMemoryFeed:
    """As in the daemon, changed rows are rescored at once, and feed-wide averages only in a rebuild."""

    def __init__(self, name: str, catalog: InMemoryCatalog, options: RankingOptions) -> None:
        self._name, self._catalog, self._options = name, catalog, options
        self._counters = np.zeros(0, COUNTER)
        self._ranker: FeedRanker | None = None
        self._ranker_vectors: PersonalVectors | None = None
        """Those that `_ranker` reads. The catalog replaces them for a new model or a new partition."""
        self._is_eligible: Mask = np.zeros(0, bool)
        self._changed_rows: list[Ints] = []
        self._facts_since_rebuild = 0
        self._newest_time = self._rebuild_time = 0.0

    @property
    def counters(self) -> Records:
        """A COUNTER for each row of the catalog."""
        self._counters = ensure_capacity(self._counters, len(self._catalog))
        return self._counters[: len(self._catalog)]

    def add_facts(self, rows: Ints, row_indexes: Ints, facts: Records) -> None:
        """Count `facts[i]` for the item in `rows[row_indexes[i]]`. `rows` are distinct."""
        changed = self.counters.take(rows)
        accumulate_facts(changed, row_indexes, facts, self._options.half_life)
        self.counters.put(rows, changed)
        self._catalog.record_fact_times(rows, changed["oldest"])
        self._changed_rows.append(rows)
        self._facts_since_rebuild += len(facts)
        self._newest_time = max(self._newest_time, float(facts["time"].max()))

    def apply_edits(self, rows: Ints, profiles: list[Profile]) -> None:
        """Take in the edited `profiles` of `rows`, with any headline rewrites."""
        rewrites = np.array([(profile.rewrite_time, profile.rewrite_fraction) for profile in profiles])
        changed = self.counters.take(rows)
        apply_headline_rewrites(changed, rewrites[:, 0], rewrites[:, 1], self._options.half_life)
        self.counters.put(rows, changed)
        self._changed_rows.append(rows)

    def get_ranker(self, model: ModelArtifact | None, now: float) -> FeedRanker:
        """Return a ranker by catalog row, with every change so far and the items eligible at `now`."""
        catalog, counters = self._catalog, self.counters
        is_eligible = catalog.get_eligibility_mask(self._name, now)
        catalog.personal_vectors = catalog.personal_vectors.renew_partition()
        if (
            self._ranker is None
            or catalog.personal_vectors is not self._ranker_vectors
            or self._is_rebuild_due()
        ):
            rows: Ints = np.arange(len(catalog))
            feed_model = model.for_feed(hash_id(self._name)) if model else None
            self._ranker = FeedRanker(
                catalog.keys,
                counters,
                catalog.get_vectors(rows),
                is_eligible,
                feed_model,
                self._options,
                catalog.get_published_times(rows),
                shared_vectors=catalog.personal_vectors,
                previous=self._ranker,
            )
            self._ranker_vectors = catalog.personal_vectors
            self._facts_since_rebuild, self._rebuild_time = 0, self._newest_time
        else:
            old_count = len(self._is_eligible)
            toggled_rows = np.flatnonzero(is_eligible[:old_count] != self._is_eligible)
            rows = sorted_union(toggled_rows, np.arange(old_count, len(catalog)), *self._changed_rows)
            self._ranker.update_rows(
                rows,
                catalog.keys[rows],
                counters.take(rows),
                catalog.get_vectors(rows),
                is_eligible[rows],
                catalog.get_published_times(rows),
            )
        self._is_eligible, self._changed_rows = is_eligible, []
        return self._ranker

    def _is_rebuild_due(self) -> bool:
        return (
            self._facts_since_rebuild >= REBUILD_ROW_SHARE * len(self._catalog)
            or self._newest_time - self._rebuild_time >= REBUILD_INTERVAL_SECONDS
        )

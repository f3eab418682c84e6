"""Applies the counting rules in memory, without Redis, for files and simulations."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from unbait.scoring.arrays import Keys, Mask, Records
from unbait.scoring.counters import COUNTER, accumulate_facts
from unbait.scoring.facts import FACT, Fields, concatenate_facts
from unbait.stream.events.hashing import factorize_keys, hash_id, hash_ids
from unbait.stream.events.id_table import IdTable
from unbait.stream.events.ranking_ids import resolve_feeds
from unbait.stream.events.schema import Event
from unbait.stream.profiles.profile import Profile

from .context_table import ContextTable
from .deduplication_table import DeduplicationTable
from .interaction_types import InteractionTypes
from .raw_facts import SESSION_JOIN, flatten_events
from .rules import apply_counting_rules
from .visit_facts import select_joins

_DEFAULT_INTERACTION_TYPES = InteractionTypes()


class InMemoryAggregator:
    """Counts events as the daemon does. Keys leave its deduplication window only through `expire_before`."""

    def __init__(
        self, interaction_types: InteractionTypes = _DEFAULT_INTERACTION_TYPES, keep_facts: bool = True
    ) -> None:
        self.id_table = IdTable()
        """The id of each feed key and item key."""
        self.items: defaultdict[int, Profile] = defaultdict(Profile)
        self.users: defaultdict[int, Profile] = defaultdict(Profile)
        self.contexts = ContextTable()
        """By the `context` of a fact, its pair keys."""
        self.last_joins: Records = np.zeros(0, SESSION_JOIN)
        """The joins of sessions to users in the last batch."""
        self.duplicate_count = 0
        self._interaction_types, self._keep_facts = interaction_types, keep_facts
        self._table = DeduplicationTable()
        self._fact_arrays = [np.zeros(0, FACT)]

    def add_events(self, events: Iterable[Event], arrival: float) -> Records:
        """Count `events` as one batch that arrived at `arrival`, in Unix seconds, and return its facts."""
        resolve_feeds(events := list(events))
        batch = self.contexts.admit_batch(flatten_events(events, arrival, self._interaction_types))
        result = apply_counting_rules(batch, self._table)
        self.last_joins = select_joins(batch.joins, self._table)
        result.update.apply_to_table(arrival)
        if self._keep_facts:
            self._fact_arrays.append(result.facts)
        self.duplicate_count += result.duplicate_count
        self.id_table.update(batch.id_table)
        edited_item_ids = [edit.subject_id for edit in batch.edits if edit.is_item]
        self.id_table.add(hash_ids(edited_item_ids), edited_item_ids)
        for edit in batch.edits:
            (self.items if edit.is_item else self.users)[hash_id(edit.subject_id)].merge_edit(edit)
        return result.facts

    def expire_before(self, time: float) -> None:
        """End the deduplication window for the events that arrived before `time`, in Unix seconds."""
        self._table.expire_before(time)

    @property
    def facts(self) -> Records:
        """All counted facts, or none if `keep_facts` is False."""
        if len(self._fact_arrays) > 1:
            self._fact_arrays = [concatenate_facts(self._fact_arrays)]
        return self._fact_arrays[0]

    def compute_counters(self, feed: str, half_life: float) -> tuple[Keys, Records]:
        """The keys and COUNTER rows of the items that have facts in `feed` or a profile.

        They are in order of first occurrence. `half_life` is in seconds.
        """
        facts = self.facts.compress(self.facts["feed"] == hash_id(feed))
        keys, rows = factorize_keys(np.concatenate([facts["item"], np.fromiter(self.items, np.uint64)]))
        counters = np.zeros(len(keys), COUNTER)
        rewrites = {
            key: (item.rewrite_time, item.rewrite_fraction)
            for key, item in self.items.items()
            if item.rewrite_time
        }
        if rewrites:
            counters[["retitled", "rewritten"]] = [rewrites.get(key, (0, 0)) for key in keys.tolist()]
        accumulate_facts(counters, rows[: len(facts)], facts, half_life)
        return keys, counters

    def compute_published_times(self) -> dict[int, float]:
        """By item key, its `published` field, else the time of its earliest `item` event or fact."""
        facts = self.facts
        keys, rows = factorize_keys(facts["item"].copy())
        oldest_times = np.full(len(keys), np.inf)
        np.minimum.at(oldest_times, rows, facts["time"].copy())
        times: dict[int, float] = dict(zip(keys.tolist(), oldest_times.tolist(), strict=True))
        for key, item in self.items.items():
            times[key] = item.stated_published_time or min(item.published_time, times.get(key, np.inf))
        return times

    def get_candidate_mask(self, keys: Keys, feed: str, now: float) -> Mask:
        """Whether `feed` may serve each item of `keys` at time `now`."""
        excluded_keys = [
            key for key, item in self.items.items() if item.expiry_time <= now or not item.is_in_feed(feed)
        ]
        return ~np.isin(keys, np.array(excluded_keys, np.uint64))


def extract_features(profiles: dict[int, Profile]) -> dict[int, Fields]:
    """The model's input fields for each of `profiles`, by key."""
    return {key: profile.get_features() for key, profile in profiles.items()}

"""Only the total exposures, clicks and satisfactions of each item: far smaller than its facts or counters."""

from collections import defaultdict

import numpy as np

from unbait.scoring.arrays import Ints, Keys, Records
from unbait.scoring.facts import READING
from unbait.stream.events.hashing import factorize_keys

_TOTAL_KIND_COUNT = READING  # the kinds below READING: EXPOSURE, CLICK and SATISFACTION


class ItemTotals:
    def __init__(self) -> None:
        self._partial_totals: defaultdict[int, list[tuple[Keys, Ints]]] = defaultdict(list)

    @property
    def feeds(self) -> list[int]:
        """The keys of the feeds that have facts, sorted."""
        return sorted(self._partial_totals)

    def add_facts(self, facts: Records) -> None:
        """Add the counted `facts`. A reading time only registers its item, and adjustments are ignored."""
        facts = facts.compress(facts["kind"] <= READING)
        for feed in np.unique(facts["feed"]).tolist():
            feed_facts = facts.compress(facts["feed"] == feed)
            keys, item_indexes = factorize_keys(feed_facts["item"])
            totals = np.zeros((READING + 1, len(keys)), np.int64)
            flat_indexes = feed_facts["kind"] * np.intp(len(keys)) + item_indexes
            np.add.at(totals.ravel(), flat_indexes, feed_facts["amount"].astype(np.int64))
            self._partial_totals[feed].append((keys, totals[:_TOTAL_KIND_COUNT].copy()))

    def pop_feed(self, feed: int, other_keys: Keys) -> tuple[Keys, Ints]:
        """Remove the feed with key `feed`, and return its item keys and their totals, of shape [kind, item].

        The items are in order of first occurrence, followed by those of `other_keys` that have no facts.
        """
        parts = self._partial_totals.pop(feed, [])
        keys, item_indexes = factorize_keys(np.concatenate([*(keys for keys, _ in parts), other_keys]))
        totals, start = np.zeros((_TOTAL_KIND_COUNT, len(keys)), np.int64), 0
        for part_keys, part_totals in parts:
            totals[:, item_indexes[start : start + len(part_keys)]] += part_totals
            start += len(part_keys)
        return keys, totals

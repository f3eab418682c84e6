"""The bounded table that maps the context key of a fact to the keys of its name:value pairs."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from unbait.scoring.arrays import Keys
from unbait.stream.events.context import NAME_SHIFT, PairKeys, combine_pair_keys
from unbait.stream.events.hashing import find_keys

from .raw_facts import RawFactBatch

MAX_CONTEXTS = 32_768
MAX_VALUES_PER_NAME = 1000
"""A name that reaches this many values is an identifier, such as a URL. Later contexts omit it."""


class ContextTable(Mapping[int, Keys]):
    """By context key, the sorted pair keys.

    A context of k pairs is added while the table has fewer than MAX_CONTEXTS / k entries. Otherwise its
    rarest pair is dropped, so long and unique contexts cannot use up the capacity that short ones need.
    """

    def __init__(self) -> None:
        self._pair_keys: dict[int, PairKeys] = {}
        self._context_counts: Counter[int] = Counter()  # by pair key
        self._value_counts: Counter[int] = Counter()  # by name hash

    def __getitem__(self, context_key: int) -> Keys:
        return np.array(self._pair_keys[context_key], np.uint64)

    def __iter__(self) -> Iterator[int]:
        return iter(self._pair_keys)

    def __len__(self) -> int:
        return len(self._pair_keys)

    def add_context(self, context_key: int, pair_keys: PairKeys) -> None:
        """Add an entry that is not in the table, regardless of the limits."""
        self._pair_keys[context_key] = pair_keys
        self._value_counts.update(key >> NAME_SHIFT for key in pair_keys if key not in self._context_counts)
        self._context_counts.update(pair_keys)

    def admit_batch(self, batch: RawFactBatch) -> RawFactBatch:
        """Add the contexts of `batch`. In the result, each context is reduced to an entry of the table."""
        admitted = {key: self._admit_context(pair_keys) for key, pair_keys in batch.contexts.items()}
        if not (reduced := {key: new_key for key, new_key in admitted.items() if key != new_key}):
            return batch
        facts = batch.facts.view(np.uint8).copy().view(batch.facts.dtype)  # faster than a copy by field
        indexes = find_keys(np.fromiter(reduced, np.uint64), facts["context"].astype(np.uint64))
        new_keys = np.fromiter(reduced.values(), np.uint32)
        facts["context"] = np.where(indexes >= 0, new_keys[indexes], facts["context"])
        contexts = {key: self._pair_keys[key] for key in admitted.values() if key}
        return replace(batch, facts=facts, contexts=contexts)

    def _admit_context(self, pair_keys: PairKeys) -> int:
        """The key of the entry that represents `pair_keys`, or 0 if no pair remains."""
        kept = [key for key in pair_keys if self._value_counts[key >> NAME_SHIFT] < MAX_VALUES_PER_NAME]
        while (context_key := combine_pair_keys(kept)) and context_key not in self._pair_keys:
            if len(self) * len(kept) < MAX_CONTEXTS:
                self.add_context(context_key, tuple(kept))
            else:
                kept.remove(min(kept, key=self._context_counts.__getitem__))
        return context_key

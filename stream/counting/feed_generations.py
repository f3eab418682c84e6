"""Prevents a deleted feed's deduplication keys from matching events of a new feed with its name.

The counting rules see each feed under a key that includes its generation. The counters and the history
see it under the hash of its name.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from unbait.scoring.arrays import Keys, Records
from unbait.scoring.model import find_key_indexes
from unbait.stream.events.hashing import derive_keys, hash_ids

from .raw_facts import RawFactBatch


def apply_generations(batch: RawFactBatch, generations: Mapping[str, int]) -> RawFactBatch:
    """A copy of `batch` whose feed keys and event id keys depend on `generations`, which is by feed name."""
    if not generations:
        return batch
    name_keys, generation_keys = _make_keys(generations)
    batch.id_table.add(generation_keys, list(generations))
    facts = _replace_feeds(batch.facts, name_keys, generation_keys)
    changed = np.flatnonzero(facts["feed"] != batch.facts["feed"])
    id_keys, event_indexes = batch.id_keys.copy(), batch.event_indexes[changed]
    id_keys[event_indexes] = derive_keys(id_keys[event_indexes], facts["feed"][changed])
    return replace(batch, facts=facts, id_keys=id_keys)


def strip_generations(facts: Records, generations: Mapping[str, int]) -> Records:
    """The inverse of `apply_generations`, for the `facts` that the counting rules return."""
    if not generations:
        return facts
    name_keys, generation_keys = _make_keys(generations)
    return _replace_feeds(facts, generation_keys, name_keys)


def _make_keys(generations: Mapping[str, int]) -> tuple[Keys, Keys]:
    name_keys = hash_ids(list(generations))
    return name_keys, derive_keys(name_keys, np.array(list(generations.values())))


def _replace_feeds(facts: Records, old_keys: Keys, new_keys: Keys) -> Records:
    indexes = find_key_indexes(old_keys, facts["feed"].copy())
    facts = facts.view(np.uint8).copy().view(facts.dtype)  # numpy would copy records field by field
    facts["feed"] = np.where(indexes >= 0, new_keys[indexes], facts["feed"])
    return facts

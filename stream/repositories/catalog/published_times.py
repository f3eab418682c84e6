"""Each item's publication time, for training."""

from collections.abc import Mapping

import numpy as np

from unbait.stream.events.hashing import hash_ids
from unbait.stream.profiles.profile import Profile
from unbait.stream.repositories.counts.counter_encoding import unpack_rows
from unbait.stream.storage.keys import get_counters_table
from unbait.stream.storage.store import Store


def read_published_times(store: Store, profiles: Mapping[int, Profile]) -> dict[int, float]:
    """By item key, the stated time, or else that of the item's earliest event of any kind, in any feed."""
    stated = {key: time for key, profile in profiles.items() if (time := profile.stated_published_time)}
    times = {key: profile.published_time for key, profile in profiles.items() if key not in stated}
    for feed in store.read_checkpoint().feeds.names:
        for page in store.scan_pages(get_counters_table(feed)):
            keys = hash_ids([item_id.decode() for item_id in page]).tolist()
            oldest_times = unpack_rows(list(page.values()))["counter"]["oldest"].tolist()
            for key, time in zip(keys, oldest_times, strict=True):
                if 0 < time < times.get(key, np.inf):
                    times[key] = time
    return {key: time for key, time in times.items() if time < np.inf} | stated

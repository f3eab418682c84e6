"""Erases users or a feed from the history and from all that is derived from it.

The order is that in which facts move, so a fact that moves during an erasure is found in its new location.
"""

import numpy as np

from unbait.scoring.arrays import Keys, Mask, Records
from unbait.stream.storage.store import Store

from . import archive, history
from .holdout_sums import erase_holdout_sums


def erase_user_history(store: Store, user_keys: Keys, cutoff_time: float) -> None:
    """Erase the events of `user_keys` up to and including the Unix time `cutoff_time`. Sums stay."""

    def select_events(rows: Records) -> Mask:
        is_selected: Mask = np.isin(rows["user"], user_keys) & (rows["time"] <= cutoff_time)
        return is_selected

    history.erase_facts(store, select_events)
    archive.erase_rows(store, select_events, user_keys)
    erase_holdout_sums(store, lambda rows: np.isin(rows["user"], user_keys))


def erase_feed_history(store: Store, feed_key: int) -> None:
    """Erase the events and the sums of the feed with `feed_key`."""
    for erase in (history.erase_facts, archive.erase_rows, erase_holdout_sums):
        erase(store, lambda rows: rows["feed"] == feed_key)

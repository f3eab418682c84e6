"""Deletes idle items and excess users, so that the state stays bounded. The totals keep their counts.

A hidden or expired item leaves a tombstone in ITEMS, so that later traffic cannot make it servable again.
"""

import heapq
from collections.abc import Sequence
from functools import partial
from itertools import batched

import msgspec

from unbait.stream.events.hashing import encode_keys, hash_ids
from unbait.stream.profiles.profile import Profile, decode_profile
from unbait.stream.repositories.counts.counter_encoding import unpack_rows
from unbait.stream.repositories.serving.item_time_series import delete_time_series
from unbait.stream.repositories.visits.deletion import delete_expired_visits
from unbait.stream.storage import keys
from unbait.stream.storage.store import ROWS_PER_COMMAND, Fence, Store, Transaction

from .contexts import delete_idle_contexts

_ITEMS_PER_TRANSACTION = 1000


def apply_retention(
    store: Store, idle_seconds: float, max_users: int, record_seconds: float, fence: Fence | None = None
) -> None:
    """Delete items idle for `idle_seconds`, and the least recently updated users beyond `max_users`.

    Rejected records and change records, which can name a user, are deleted after `record_seconds`, and
    so are the exposures in visitors' histories. Their responses are deleted after `idle_seconds`.
    """
    now = store.clock()
    for journal in (keys.REJECTS, keys.CHANGES):
        store.get_journal(journal).trim_before(now - record_seconds)

    # The scan only finds candidates. Each is checked again in the transaction that deletes it.
    idle_cutoff = now - idle_seconds
    for item_ids in batched(_find_idle_items(store, idle_cutoff, now), _ITEMS_PER_TRANSACTION, strict=False):
        store.run_transaction(
            partial(_delete_idle_items, candidate_ids=item_ids, idle_cutoff=idle_cutoff), fence
        )

    for user_ids in batched(_find_excess_users(store, max_users), ROWS_PER_COMMAND, strict=False):
        store.run_transaction(partial(_delete_profiles, table=keys.USERS, row_names=user_ids), fence)

    delete_expired_visits(store, record_seconds, idle_seconds, fence)
    if store.count_rows(keys.CONTEXTS):
        store.run_transaction(delete_idle_contexts, fence)


def _find_idle_items(store: Store, idle_cutoff: float, now: float) -> set[bytes]:
    """The items whose profile, or whose counter in any one feed, was last written before `idle_cutoff`."""
    profiles = ((item_id, decode_profile(value)) for item_id, value in store.scan_rows(keys.ITEMS))
    item_ids = {
        item_id
        for item_id, profile in profiles
        if not profile.tombstone and _is_deletable(profile, idle_cutoff, now)
    }
    for feed in store.read_checkpoint().feeds.names:
        for rows in batched(store.scan_rows(keys.get_counters_table(feed)), ROWS_PER_COMMAND, strict=False):
            write_times = unpack_rows([value for _, value in rows])["touched"]
            item_ids.update(
                item_id for (item_id, _), time in zip(rows, write_times, strict=True) if time < idle_cutoff
            )
    return item_ids


def _find_excess_users(store: Store, max_users: int) -> list[bytes]:
    if (excess_count := store.count_rows(keys.USERS) - max_users) <= 0:
        return []
    users = ((decode_profile(value).commit_time, user_id) for user_id, value in store.scan_rows(keys.USERS))
    return [user_id for _, user_id in heapq.nsmallest(excess_count, users)]


def _is_deletable(profile: Profile | None, idle_cutoff: float, now: float) -> bool:
    """An item is retained for as long as its `item` event allows it to be served."""
    return profile is None or (profile.commit_time < idle_cutoff and profile.expiry_time <= now)


def _delete_idle_items(transaction: Transaction, candidate_ids: Sequence[bytes], idle_cutoff: float) -> None:
    store, feeds = transaction.store, transaction.checkpoint.feeds.names
    rows = zip(candidate_ids, store.read_rows(keys.ITEMS, candidate_ids), strict=True)
    profiles = {item_id: decode_profile(value) for item_id, value in rows if value}
    item_ids = [
        item_id
        for item_id in candidate_ids
        if _is_deletable(profiles.get(item_id), idle_cutoff, transaction.now)
    ]
    for feed in feeds:
        write_times = unpack_rows(store.read_rows(keys.get_counters_table(feed), item_ids))["touched"]
        item_ids = [
            item_id for item_id, time in zip(item_ids, write_times, strict=True) if time < idle_cutoff
        ]

    for feed in feeds:
        transaction.delete_rows(keys.get_counters_table(feed), item_ids)
        transaction.delete_rows(keys.get_headlines_table(feed), item_ids)
        delete_time_series(transaction, feed, item_ids)
    _delete_profiles(transaction, keys.ITEMS, item_ids)
    tombstones = {
        item_id: msgspec.json.encode(profiles[item_id].to_tombstone())
        for item_id in item_ids
        if item_id in profiles
    }
    transaction.put_rows(keys.ITEMS, tombstones)


def _delete_profiles(transaction: Transaction, table: str, row_names: Sequence[bytes]) -> None:
    """Also deletes their vectors, or a model that is never replaced would grow without bound."""
    transaction.delete_rows(table, row_names)
    if (version := transaction.checkpoint.served_model.version) is not None:
        id_keys = hash_ids([name.decode() for name in row_names])
        transaction.delete_rows(keys.get_vectors_table(version, table), encode_keys(id_keys))

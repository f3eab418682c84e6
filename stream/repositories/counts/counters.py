"""Adds a batch's facts to the stored counters."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Records
from unbait.scoring.counters import accumulate_facts, apply_headline_rewrites
from unbait.scoring.facts import CLICK, EXPOSURE, SATISFACTION
from unbait.stream.events.hashing import argsort_keys, hash_id
from unbait.stream.events.id_table import IdTable
from unbait.stream.profiles.profile import Profile, decode_profile
from unbait.stream.storage.checkpoint import FactTotals
from unbait.stream.storage.keys import ITEMS, get_counters_table
from unbait.stream.storage.store import Store, Transaction

from .counter_encoding import ROW_BLOCK_SIZE, pack_rows, unpack_rows


def add_counts(
    transaction: Transaction,
    facts: Records,
    id_table: IdTable,
    rewritten_items: dict[bytes, Profile],
    half_life: float,
) -> None:
    """Add `facts` to their items' counters and to the totals. `half_life` is in seconds.

    `rewritten_items` has, by item id, the profiles whose headline this transaction changed. Their counters
    are updated in every feed, even without new facts.
    """
    store, checkpoint = transaction.store, transaction.checkpoint

    def update_rows(table: str, item_ids: list[bytes], row_indexes: Ints, block_facts: Records) -> None:
        rows = unpack_rows(store.read_rows(table, item_ids))
        if checkpoint.profiles.headline_change_count:
            rewrites = _find_rewrites(store, item_ids, rows, rewritten_items)
            apply_headline_rewrites(rows["counter"], rewrites[0], rewrites[1], half_life)
        accumulate_facts(rows["counter"], row_indexes, block_facts, half_life)
        rows["touched"] = transaction.now
        transaction.put_rows(table, dict(zip(item_ids, pack_rows(rows), strict=True)))

    feed_keys = facts["feed"].copy()
    feeds_with_facts = id_table.get_ids(np.unique_counts(feed_keys).values)
    for feed in {*feeds_with_facts, *(checkpoint.feeds.names if rewritten_items else ())}:
        table, pending_ids = get_counters_table(feed), set(rewritten_items)
        fact_indexes = np.flatnonzero(feed_keys == hash_id(feed))
        for item_ids, row_indexes, block_facts in _split_into_item_blocks(facts, fact_indexes, id_table):
            update_rows(table, item_ids, row_indexes, block_facts)
            pending_ids.difference_update(item_ids if pending_ids else ())
        if item_ids := list(compress(pending_ids, store.read_rows(table, list(pending_ids)))):
            update_rows(table, item_ids, np.zeros(0, np.intp), facts[:0])
    _add_to_totals(checkpoint.totals, facts)


def _add_to_totals(totals: FactTotals, facts: Records) -> None:
    kinds, amounts = facts["kind"].copy(), facts["amount"].astype(np.int64)
    totals.exposures += int(amounts @ (kinds == EXPOSURE))
    totals.clicks += int(amounts @ (kinds == CLICK))
    totals.satisfied += int(amounts @ (kinds == SATISFACTION))


def _split_into_item_blocks(
    facts: Records, fact_indexes: Ints, id_table: IdTable
) -> Iterator[tuple[list[bytes], Ints, Records]]:
    """Per block of items in `facts[fact_indexes]`: their ids, each fact's item index, and the facts."""
    item_keys = facts["item"][fact_indexes]
    order = argsort_keys(item_keys)
    item_keys, fact_indexes = item_keys[order], fact_indexes[order]
    # No item's key is 0, so both ends are boundaries.
    boundaries = np.flatnonzero(np.diff(item_keys, prepend=np.uint64(0), append=np.uint64(0)))
    for start in range(0, len(boundaries) - 1, ROW_BLOCK_SIZE):
        block = boundaries[start : start + ROW_BLOCK_SIZE + 1]
        item_ids = id_table.get_encoded_ids(item_keys[block[:-1]])
        row_indexes = np.arange(len(item_ids)).repeat(np.diff(block))
        yield item_ids, row_indexes, facts.take(fact_indexes[block[0] : block[-1]])


def _find_rewrites(
    store: Store, item_ids: list[bytes], rows: Records, rewritten_items: dict[bytes, Profile]
) -> Floats:
    """Shape (2, items): the time and fraction of a headline rewrite that each row may not reflect yet.

    A new row reflects none, so its rewrite is read from the stored profile.
    """
    new_ids = [item_ids[index] for index in np.flatnonzero(rows["touched"] == 0).tolist()]
    encoded_profiles = zip(new_ids, store.read_rows(ITEMS, new_ids), strict=True)
    profiles = {
        item_id: decode_profile(value) for item_id, value in encoded_profiles if value
    } | rewritten_items
    rewrites = np.zeros((2, len(item_ids)))
    for index, profile in enumerate(map(profiles.get, item_ids) if profiles else ()):
        if profile:
            rewrites[:, index] = profile.rewrite_time, profile.rewrite_fraction
    return rewrites

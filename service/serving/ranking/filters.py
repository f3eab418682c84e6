"""The filter stage: removes items by their fields and age, and those that the request excludes."""

import numpy as np

from unbait.scoring.arrays import Ints, Mask
from unbait.service.serving.state.serving_state import ServingState
from unbait.stream.events.hashing import hash_ids

from .paging import get_cursor_mask
from .query import RankingQuery


def build_catalog_mask(state: ServingState, query: RankingQuery) -> Mask:
    """Returns, for each catalog row, whether it passes. Retrieval itself skips hidden and expired items."""
    catalog = state.catalog
    allowed = catalog.field_columns.get_filter_mask(query.rules.filters, len(catalog))[:-1]
    if query.rules.max_age_hours is not None:
        earliest_time = state.get_earliest_published_time(query.feed, query.rules)
        allowed &= catalog.published_times[: len(catalog)] >= earliest_time
    if (removed_keys := query.collect_removed_keys()) is not None:
        removed_rows = catalog.get_rows(removed_keys)
        allowed[removed_rows[removed_rows >= 0]] = False
    if query.cursor_keys is not None and len(query.cursor_keys):
        allowed &= ~get_cursor_mask(catalog.keys[: len(catalog)], query.cursor_keys)
    return allowed


def filter_candidates(
    state: ServingState, query: RankingQuery, item_ids: list[str], rows: Ints
) -> tuple[list[str], Ints]:
    """Returns the `item_ids` and `rows` that pass and are neither hidden nor expired. A row may be −1."""
    catalog = state.catalog
    removed = (catalog.expiry_times[rows] <= query.now) & (rows >= 0)
    if query.has_filters:
        removed |= ~catalog.field_columns.get_filter_mask(query.rules.filters, len(catalog))[rows]
        earliest_time = state.get_earliest_published_time(query.feed, query.rules)
        removed |= (catalog.published_times[rows] < earliest_time) & (rows >= 0)
        if (removed_keys := query.collect_removed_keys()) is not None:
            removed |= np.isin(hash_ids(item_ids), removed_keys)
        if query.cursor_keys is not None:
            removed |= get_cursor_mask(hash_ids(item_ids), query.cursor_keys)
    if not np.count_nonzero(removed):
        return item_ids, rows
    kept = np.flatnonzero(~removed)
    return [item_ids[index] for index in kept.tolist()], rows[kept]

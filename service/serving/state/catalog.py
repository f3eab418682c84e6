"""The item catalog: one row for each known item. Counters, vectors and rankers are indexed by these rows."""

import math
from collections.abc import Iterable
from itertools import repeat

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Keys, Mask, ensure_capacity
from unbait.stream.events.hashing import hash_id, hash_ids
from unbait.stream.profiles.profile import Profile, decode_profile
from unbait.stream.repositories.editorial.overrides import VisibilityOverride, decode_visibility_override
from unbait.stream.storage.change_feed import TableRows

from .field_columns import FieldColumns

_MAX_TEXT_LENGTH = 500
_MAX_NUMERIC_LIST_LENGTH = 64
_MAX_SPARSE_SLOTS = 1 << 19
"""Up to this size, the row cache has 32 slots per item, so collisions are rare. Beyond it, it has 4."""
_NO_TIMESTAMPS: dict[str, float] = {}
"""Shared by all profiles here, which are never merged."""


class ItemCatalog:
    """The arrays may have spare capacity beyond `len(self)`. A freed row is reused for the next new item."""

    def __init__(self) -> None:
        self.item_ids: list[str] = []
        self.profiles: dict[int, Profile] = {}
        """By row, for items that had an `item` event. Long texts are truncated and embeddings omitted."""
        self._titles: dict[int, str] = {}
        self.get_title = self._titles.get
        """Returns a row's first headline, or None."""
        self.headlines: dict[int, list[str]] = {}
        """By row, for items that have several headlines."""
        self.visibility_overrides: dict[int, VisibilityOverride] = {}
        self.field_columns = FieldColumns(self.profiles)
        self.keys = np.zeros(1, np.uint64)
        """The hash of each row's item id."""
        self.expiry_times = np.zeros(1)
        """The Unix time at which each row leaves every feed; 0 for a hidden item and for a free row."""
        self.published_times = np.zeros(1)
        """Each row's `published` field, else the time of its earliest event; infinity if it has neither."""
        self._has_stated_time = np.zeros(0, bool)
        self._first_fact_times = np.zeros(0)
        self._has_feed_list = np.zeros(0, bool)
        self._row_by_key: dict[int, int] = {}
        self._row_cache = np.zeros(1, np.int32)
        self._free_rows: list[int] = []
        self._new_or_redated_rows: list[Ints] = []

    def __len__(self) -> int:
        return len(self.item_ids)

    def get_row(self, item_id: str) -> int:
        """Returns the row of `item_id`, or −1 if it is unknown."""
        return self._row_by_key.get(hash_id(item_id), -1)

    def get_rows(self, keys: Keys) -> Ints:
        """Returns the row for each id hash in `keys`, with −1 for an unknown item."""
        # A vectorized, direct-mapped cache, so that only its misses cost a dictionary lookup each.
        min_slot_count = max(4 * len(self), min(32 * len(self), _MAX_SPARSE_SLOTS))
        if len(cache := self._row_cache) < min_slot_count:
            cache = self._row_cache = np.zeros(2 * min_slot_count, np.int32)
        slots = (keys % np.uint64(len(cache))).view(np.intp)
        rows = cache[slots].astype(np.intp)
        if len(misses := (self.keys[rows] != keys).nonzero()[0]):
            found_rows = np.fromiter(map(self._row_by_key.get, keys[misses].tolist(), repeat(-1)), np.intp)
            rows[misses] = found_rows
            cache[slots[misses]] = np.maximum(found_rows, 0)
        return rows

    def register_items(self, encoded_ids: Iterable[bytes]) -> Ints:
        """Returns the rows of `encoded_ids`, which are distinct UTF-8 ids. New items are assigned rows."""
        item_ids = list(map(bytes.decode, encoded_ids))
        keys = hash_ids(item_ids)
        rows = self.get_rows(keys)
        new_indexes = np.flatnonzero(rows < 0)
        reused_rows = [self._free_rows.pop() for _ in range(min(len(new_indexes), len(self._free_rows)))]
        row_count = len(self) + len(new_indexes) - len(reused_rows)
        rows[new_indexes] = assigned_rows = [*reused_rows, *range(len(self), row_count)]
        for row, index in zip(reused_rows, new_indexes.tolist(), strict=False):
            self.item_ids[row] = item_ids[index]
        self.item_ids += map(item_ids.__getitem__, new_indexes[len(reused_rows) :].tolist())
        self._row_by_key.update(zip(keys[new_indexes].tolist(), assigned_rows, strict=True))

        self.keys = ensure_capacity(self.keys, row_count)
        self.expiry_times = ensure_capacity(self.expiry_times, row_count)
        self._has_feed_list = ensure_capacity(self._has_feed_list, row_count)
        self.published_times = ensure_capacity(self.published_times, row_count)
        self._has_stated_time = ensure_capacity(self._has_stated_time, row_count)
        self._first_fact_times = ensure_capacity(self._first_fact_times, row_count)
        new_rows = rows[new_indexes]
        self._has_stated_time[new_rows] = False
        self.published_times[new_rows] = self._first_fact_times[new_rows] = math.inf
        self.keys[new_rows], self.expiry_times[new_rows] = keys[new_indexes], math.inf
        self._new_or_redated_rows.append(new_rows)
        return rows

    def pop_new_or_redated_rows(self) -> Ints:
        """Returns the rows that were assigned, or got an earlier publication time, since the last call."""
        rows, self._new_or_redated_rows = (
            np.concatenate([np.zeros(0, np.intp), *self._new_or_redated_rows]),
            [],
        )
        return rows

    def update_profiles(self, stored: TableRows) -> Ints:
        """Applies `stored` changes to the items table, and returns the affected rows."""
        rows = self.register_items(stored)
        has_stated_time, published_times = [], []
        for row, value in zip(rows.tolist(), stored.values(), strict=True):
            full_profile = decode_profile(value or b"{}")
            has_stated_time.append(
                "published" in full_profile.fields and bool(full_profile.stated_published_time)
            )
            published_times.append(full_profile.published_time)
            profile = self.profiles[row] = _truncate_profile(full_profile, len(value or b""))
            if value is None:
                del self.profiles[row]
            self._has_feed_list[row] = "feeds" in profile.fields
            self._set_headlines(row, profile.headlines)
        self._has_stated_time[rows], self.published_times[rows] = has_stated_time, published_times
        self.record_fact_times(rows, self._first_fact_times[rows])
        self._update_expiry_times(rows)
        self.field_columns.refresh_rows(rows, len(self))
        return rows

    def record_fact_times(self, rows: Ints, times: Floats) -> None:
        """Takes the `times` of the oldest facts of `rows` in one feed, with 0 for none."""
        times = np.minimum(self._first_fact_times[rows], np.where(times > 0, times, math.inf))
        self._first_fact_times[rows] = times
        is_earlier = (times < self.published_times[rows]) & ~self._has_stated_time[rows]
        self.published_times[rows[is_earlier]] = times[is_earlier]
        self._new_or_redated_rows.append(rows[is_earlier])

    def get_known_published_times(self, rows: Ints) -> Floats:
        """Returns `published_times` for `rows`, with 0 where it is unknown."""
        times = self.published_times[rows]
        times[times == math.inf] = 0
        return times

    def update_visibility_overrides(self, stored: TableRows) -> Ints:
        """Applies `stored` changes to the visibility overrides, and returns the affected rows."""
        rows = self.register_items(stored)
        for row, value in zip(rows.tolist(), stored.values(), strict=True):
            if value is None:
                self.visibility_overrides.pop(row, None)
            else:
                self.visibility_overrides[row] = decode_visibility_override(value)
        self._update_expiry_times(rows)
        return rows

    def free_row(self, row: int) -> None:
        """Removes the item in `row`, which must have no profile, override or counters left."""
        del self._row_by_key[int(self.keys[row])]
        self.item_ids[row], self.keys[row], self.expiry_times[row] = "", 0, 0
        self._free_rows.append(row)

    def get_eligibility_mask(self, rows: Ints, feed: str, now: float) -> Mask:
        """Returns, for each of `rows`, whether it is visible, unexpired at Unix time `now` and in `feed`."""
        is_eligible = self.expiry_times[rows] > now
        for index in np.flatnonzero(is_eligible & self._has_feed_list[rows]).tolist():
            is_eligible[index] = self.profiles[int(rows[index])].is_in_feed(feed)
        return is_eligible

    def get_headline_test_rows(self, feed: str, now: float) -> Ints:
        """Returns the rows that have several headlines and are eligible for `feed` at Unix time `now`."""
        rows = np.fromiter(self.headlines, np.intp)
        return rows[self.get_eligibility_mask(rows, feed, now)]

    def _set_headlines(self, row: int, headlines: list[str]) -> None:
        self._titles.pop(row, None)
        self.headlines.pop(row, None)
        if headlines:
            self._titles[row] = headlines[0]
        if len(headlines) > 1:
            self.headlines[row] = headlines

    def _update_expiry_times(self, rows: Ints) -> None:
        """The profile and the editor's override each set an expiry. The earlier applies."""
        profile_times, override_times = (
            [source.expiry_time if source else math.inf for source in map(source_by_row.get, rows.tolist())]
            for source_by_row in (self.profiles, self.visibility_overrides)
        )
        self.expiry_times[rows] = np.minimum(profile_times, override_times)


def _truncate_profile(profile: Profile, encoded_length: int) -> Profile:
    fields = profile.fields
    if encoded_length > 2 * _MAX_NUMERIC_LIST_LENGTH:  # A shorter encoding cannot hold a value over a limit.
        fields = {
            name: value[:_MAX_TEXT_LENGTH] if isinstance(value, str) else value
            for name, value in fields.items()
            if not (
                isinstance(value, list)
                and len(value) > _MAX_NUMERIC_LIST_LENGTH
                and not isinstance(value[0], str)
            )
        }
    return Profile(fields, _NO_TIMESTAMPS, former_headlines=_NO_TIMESTAMPS)

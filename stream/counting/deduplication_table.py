"""The state of the counting rules within the deduplication window, and one batch's update to it."""

import numpy as np

from unbait.scoring.arrays import Floats, Keys, Mask, Records
from unbait.stream.events.hashing import group_keys

from .expiring_table import VALUE, ExpiringTable

_ENTRY = np.dtype([("key", "<u8"), ("value", VALUE)])
_FLOAT_VALUE = np.dtype({"names": ["float"], "formats": ["<f8"], "itemsize": VALUE.itemsize})


class DeduplicationTable:
    """Two independent tables: one counts how often each key was added, the other maps keys to values."""

    def __init__(self) -> None:
        self._counts, self._values = ExpiringTable(), ExpiringTable(has_values=True)
        self.get_counts, self.get_values = self._counts.get_counts, self._values.get_values
        self._format_1_time = -1.0

    @property
    def has_format_1_keys(self) -> bool:
        """Whether any keys that state format 1 stored are still in the window."""
        return self._format_1_time >= self._counts.cutoff_time

    def get_floats(self, keys: Keys) -> tuple[Mask, Floats]:
        """Whether each of `keys` has a value, and the float that `put_floats` stored for it, or else 0."""
        is_found, values = self.get_values(keys)
        return is_found, values.view(_FLOAT_VALUE)["float"]

    def expire_before(self, time: float) -> None:
        """Expire the keys that were first added before `time`, in Unix seconds."""
        self._counts.cutoff_time = self._values.cutoff_time = max(int(time), 0)

    def apply_update(self, body: bytes, now: float) -> None:
        """Add `body` at time `now`. It is from `DeduplicationUpdate.encode`, or format 1's array of keys."""
        words = np.frombuffer(body, "<u8")
        if len(words) and words[0]:
            self._counts.add_keys(words, now)
            self._format_1_time = now
        elif len(words):
            keys_end = 2 + int(words[1])
            self.add_entries(words[2:keys_end], words[keys_end:].view(_ENTRY), now)

    def add_entries(self, counted_keys: Keys, entries: Records, now: float) -> None:
        """Increment the count of each of `counted_keys`, and store the (key, value) `entries`, at `now`."""
        if len(counted_keys) or len(entries):
            self._counts.add_keys(counted_keys, now)
            self._values.add_keys(entries["key"].copy(), now, entries["value"])


class DeduplicationUpdate:
    """One batch's pending additions to `table`. Lookups do not see them until they are applied."""

    def __init__(self, table: DeduplicationTable) -> None:
        self.table = table
        self._keys, self._entries = [np.zeros(0, np.uint64)], [np.zeros(0, _ENTRY)]

    def add_keys(self, keys: Keys) -> None:
        """Increment the count of each of `keys`, once per occurrence."""
        self._keys.append(keys)

    def add_new_keys(self, keys: Keys) -> Mask:
        """Add those `keys` that are not in the table. True at the first occurrence of each, and for key 0."""
        is_new: Mask = keys == 0
        indexes = np.flatnonzero(~is_new)
        if len(indexes):
            distinct_keys, first_indexes, _ = group_keys(keys[indexes])
            is_absent = self.table.get_counts(distinct_keys) == 0
            is_new[indexes[first_indexes.compress(is_absent)]] = True
            self.add_keys(distinct_keys.compress(is_absent))
        return is_new

    def put_values(self, keys: Keys, values: Records) -> None:
        """Set the value of each of `keys`. `values` may have any dtype of VALUE's size."""
        entries = np.empty(len(keys), _ENTRY)
        entries["key"], entries["value"] = keys, values.view(VALUE)
        self._entries.append(entries)

    def put_floats(self, keys: Keys, floats: Floats) -> None:
        """Set the value of each of `keys` to one of `floats`."""
        values = np.zeros(len(keys), _FLOAT_VALUE)
        values["float"] = floats
        self.put_values(keys, values)

    def apply_to_table(self, now: float) -> None:
        """Apply the update at time `now`, without encoding it."""
        self.table.add_entries(*self._concatenate_parts(), now)

    def encode(self) -> bytes:
        """The stored form: a zero, which no key is, the key count, the keys, and the entries; or b""."""
        keys, entries = self._concatenate_parts()
        if not (len(keys) or len(entries)):
            return b""
        header = np.array([0, len(keys)], "<u8")
        return b"".join((header.data, keys.astype("<u8", copy=False).data, entries.view(np.uint8).data))

    def _concatenate_parts(self) -> tuple[Keys, Records]:
        # As bytes, since numpy would copy records field by field.
        entries = np.concatenate([part.view(np.uint8) for part in self._entries]).view(_ENTRY)
        return np.concatenate(self._keys), entries

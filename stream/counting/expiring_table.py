"""A hash table of expiring 64-bit keys, with vectorized lookups and incremental rehashing."""

from collections.abc import Iterator

import numpy as np

from unbait.scoring.arrays import Ints, Keys, Mask, Records

VALUE = np.dtype("V16")

_MAX_LOAD_FACTOR = 0.65
_MIN_SLOT_COUNT = 1 << 12
_CHUNK_SIZE = 1 << 15
"""Keys are probed this many at a time, so that the probed slots are still in the CPU cache when read."""
_REHASH_SLOTS_PER_KEY = 10
"""During a rehash, this many slots are migrated for each key that is added."""
_MAX_LOOKAHEAD_KEYS, _LOOKAHEAD_OFFSETS = 256, np.arange(1, 33)
"""The last few pending keys of a probe scan many slots in one step, since each step has a fixed cost."""


def _is_live(headers: Keys, cutoff_time: int) -> Mask:
    """A header has the time of its key's first insertion in the high 32 bits, and the count in the low 32."""
    return headers > max(cutoff_time, 0) << 32


class _SlotArray:
    """Open addressing with linear probing. Home slots are in key order. Key 0 marks a free slot."""

    def __init__(self, size: int, has_values: bool) -> None:
        self.size, self.used_count, self.has_values = size, 0, has_values
        self.values = np.zeros(size * has_values, VALUE)
        self.keys, self.headers = np.zeros((2, size), np.uint64)

    def get_home_slots(self, keys: Keys) -> Ints:
        """The slot at which the probe for each of `keys` starts."""
        return ((keys >> np.uint64(32)) * np.uint64(self.size) >> np.uint64(32)).view(np.intp)

    def probe_keys(self, keys: Keys, insert: bool) -> Ints:
        """The slot that holds each of `keys`, or else its free slot, which `insert` makes it occupy."""
        result = slots = self.get_home_slots(keys)
        pending = np.arange(len(keys))
        while len(pending):
            found = self.keys[slots]
            if insert:
                # Of several keys that compete for one free slot, one write wins.
                self.keys[slots] = np.where(found == 0, keys, found)
                found = self.keys[slots]
            collided = ((found != keys) & (found != 0)).nonzero()[0]
            pending, keys, slots = pending[collided], keys[collided], slots[collided]
            if len(slots) <= _MAX_LOOKAHEAD_KEYS:
                ahead = self.keys.take(slots[:, None] + _LOOKAHEAD_OFFSETS, mode="wrap")
                is_last = _LOOKAHEAD_OFFSETS[-1] == _LOOKAHEAD_OFFSETS
                slots += ((ahead == 0) | (ahead == keys[:, None]) | is_last).argmax(axis=1)
            slots += 1
            slots[slots >= self.size] -= self.size
            result[pending] = slots
        return result

    def find_slots_by_home(self, start: int, stop: int) -> Ints:
        """The slots of the keys whose home slot is in [start, stop). Collisions may have moved them on."""
        end = stop
        while self.keys[end % self.size] and end < start + self.size:
            end += 1
        slots = np.arange(start, end)
        slots[self.size - start :] -= self.size
        home_slots = self.get_home_slots(keys := self.keys[slots])
        return slots.compress((keys != 0) & (home_slots >= start) & (home_slots < stop))


class ExpiringTable:
    """How often each key was added, and optionally its latest value. Lookups are fastest for sorted keys.

    A key has expired if it was first added before `cutoff_time`, in Unix seconds. Its slot is freed when the
    table fills up and the live keys are rehashed. Each `add_keys` migrates a few of them, so no call is slow.
    """

    def __init__(self, has_values: bool = False) -> None:
        self.cutoff_time = 0
        self._current = self._next = _SlotArray(_MIN_SLOT_COUNT, has_values)
        self._rehash_cursor = 0  # keys whose home slot is below this one are in `_next`
        self._rehash_cutoff_time = 0  # the `cutoff_time` for which `_next` was sized
        self._now = 0

    def get_counts(self, keys: Keys) -> Ints:
        """How often each of `keys` was added, or 0 if it has expired."""
        counts = np.zeros(len(keys), np.uint32)
        for array, indexes in self._partition_keys(keys):
            slots = array.probe_keys(keys[indexes], insert=False)
            hits = np.flatnonzero(array.keys[slots] != 0)
            headers = array.headers[slots[hits]]
            counts[indexes[hits]] = headers * _is_live(headers, self.cutoff_time)  # keeps the low 32 bits
        return counts

    def get_values(self, keys: Keys) -> tuple[Mask, Records]:
        """Whether each of `keys` is present and live, and its VALUE or else zeros."""
        is_found, values = np.zeros(len(keys), bool), np.zeros(len(keys), VALUE)
        for array, indexes in self._partition_keys(keys):
            slots = array.probe_keys(keys[indexes], insert=False)
            hits = np.flatnonzero(array.keys[slots] != 0)
            hits = hits[_is_live(array.headers[slots[hits]], self.cutoff_time)]
            is_found[indexes[hits]], values[indexes[hits]] = True, array.values[slots[hits]]
        return is_found, values

    def add_keys(self, keys: Keys, now: float, values: Records | None = None) -> None:
        """Increment the count of each of the nonzero `keys` at time `now`, and set its value if given."""
        self._reserve_capacity(len(keys))
        # Workers' clocks differ, and later keys must not expire first.
        self._now = max(self._now, int(now), self.cutoff_time)
        for array, indexes in self._partition_keys(keys):
            slots = array.probe_keys(keys[indexes], insert=True)
            headers = array.headers[slots]
            array.used_count += len(headers) - int(np.count_nonzero(headers))
            is_live = _is_live(headers, self.cutoff_time)
            array.headers[slots] = np.where(is_live, headers, np.uint64(self._now << 32))
            np.add.at(array.headers, slots, np.uint64(1))
            if values is not None:
                array.values[slots] = values[indexes]

    def _partition_keys(self, keys: Keys) -> Iterator[tuple[_SlotArray, Ints]]:
        """Indexes into `keys`, one chunk at a time, with the slot array that holds those keys."""
        for start in range(0, len(keys), _CHUNK_SIZE):
            indexes = np.arange(start, min(start + _CHUNK_SIZE, len(keys)))
            if self._rehash_cursor:
                is_migrated = self._current.get_home_slots(keys[indexes]) < self._rehash_cursor
                yield self._next, indexes.compress(is_migrated)
                indexes = indexes.compress(~is_migrated)
            yield self._current, indexes

    def _reserve_capacity(self, key_count: int) -> None:
        """Continue a rehash, or start one if `key_count` more keys would exceed the load factor."""
        self._migrate_slots(key_count)
        current = self._current
        if self._next is current and current.used_count + key_count > _MAX_LOAD_FACTOR * current.size:
            self._rehash_cutoff_time = self.cutoff_time
            live_count = int(np.count_nonzero(_is_live(current.headers, self.cutoff_time)))
            incoming_count = max(key_count, current.size // _REHASH_SLOTS_PER_KEY)
            size = max(_MIN_SLOT_COUNT, 3 * (live_count + incoming_count))
            self._next = _SlotArray(size, current.has_values)
            self._migrate_slots(key_count)

    def _migrate_slots(self, key_count: int) -> None:
        """Advance a rehash in proportion to `key_count`, the number of keys being added."""
        source, target = self._current, self._next
        if target is source:
            return
        stop = min(self._rehash_cursor + _REHASH_SLOTS_PER_KEY * key_count, source.size)
        for start in range(self._rehash_cursor, stop, _CHUNK_SIZE):
            slots = source.find_slots_by_home(start, min(start + _CHUNK_SIZE, stop))
            slots = slots.compress(_is_live(source.headers[slots], self._rehash_cutoff_time))
            target_slots = target.probe_keys(source.keys[slots], insert=True)
            target.headers[target_slots] = source.headers[slots]
            if source.has_values:
                target.values[target_slots] = source.values[slots]
            target.used_count += len(slots)
        self._current, self._rehash_cursor = (target, 0) if stop == source.size else (source, stop)

"""Maps keys back to the ids that they were hashed from.

The ids are concatenated in one buffer. As `str` objects they would take several times the memory, and
fragment the heap, which slows all later decoding.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from unbait.scoring.arrays import Ints, Keys

from .hashing import argsort_keys, group_keys

_TERMINATOR = b"\xff"  # never occurs in UTF-8


class IdTable:
    """Adding only appends to the buffers. The next lookup builds the index."""

    def __init__(self) -> None:
        self._key_arrays, self._buffers = [np.zeros(0, np.uint64)], [b""]

    def add(self, keys: Keys, ids: Sequence[str]) -> None:
        """Record that `keys[i]` is the key of `ids[i]`."""
        if len(keys):
            first_indexes = np.sort(group_keys(keys).first_indexes)
            if len(first_indexes) < len(keys):
                ids = [ids[index] for index in first_indexes.tolist()]
            self._append([keys[first_indexes]], [_TERMINATOR.join(map(str.encode, ids)) + _TERMINATOR])

    def update(self, other: IdTable) -> None:
        """Add all entries of `other`."""
        self._append(other._key_arrays, other._buffers)

    def get_encoded_ids(self, keys: Keys) -> list[bytes]:
        """The id of each of `keys`, in UTF-8. Each key must have been added."""
        sorted_keys, order, start_offsets = self._index
        entries = order[np.searchsorted(sorted_keys, keys)]
        end_offsets = start_offsets[entries + 1]
        lengths = end_offsets - start_offsets[entries]
        byte_offsets = np.repeat(end_offsets - lengths.cumsum(), lengths) + np.arange(lengths.sum())
        return bytes(np.frombuffer(self._buffers[0], np.uint8)[byte_offsets]).split(_TERMINATOR)[:-1]

    def get_ids(self, keys: Keys) -> list[str]:
        """The id of each of `keys`. Each key must have been added."""
        return list(map(bytes.decode, self.get_encoded_ids(keys)))

    def __getitem__(self, key: int) -> str:
        return self.get_ids(np.array([key], np.uint64))[0]

    def _append(self, key_arrays: list[Keys], buffers: list[bytes]) -> None:
        self._key_arrays += key_arrays
        self._buffers += buffers
        vars(self).pop("_index", None)

    @cached_property
    def _index(self) -> tuple[Keys, Ints, Ints]:
        """The sorted keys, their sort order, and each id's start offset. Merges the buffers into one."""
        keys, buffer = np.concatenate(self._key_arrays), b"".join(self._buffers)
        self._key_arrays, self._buffers, order = [keys], [buffer], argsort_keys(keys)
        end_offsets = np.flatnonzero(np.frombuffer(buffer, np.uint8) == ord(_TERMINATOR)) + 1
        return keys[order], order, np.append(0, end_offsets)

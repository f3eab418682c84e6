"""Keys: 64-bit hashes that replace ids wherever the string is not needed. Key 0 means absent.

Keys are stored, so neither hash function here may change.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from unbait.scoring.arrays import Ints, Keys, Mask

_EMPTY_STRING_HASH = np.uint64(xxh3_64_intdigest(b""))


def hash_id(id: str) -> int:
    """The key of `id`: its XXH3 hash, or 0 if it is empty."""
    return xxh3_64_intdigest(id.encode()) if id else 0


def hash_ids(ids: Sequence[str]) -> Keys:
    """`hash_id` of each of `ids`."""
    keys = np.fromiter(map(xxh3_64_intdigest, map(str.encode, ids)), np.uint64, len(ids))
    keys[keys == _EMPTY_STRING_HASH] = 0
    return keys


def derive_keys(keys: Keys, *parts: Ints | Mask | int) -> Keys:
    """Mix each of `parts` into `keys` with SplitMix64's finalizer. Key 0 remains 0.

    A part is a scalar or has the shape of `keys`. Deriving in two calls equals deriving in one.
    `scoring.outcomes.mix_key_columns` is a different hash function, and not a substitute.
    """
    mixed, shifted = keys.copy(), np.empty_like(keys)
    if not len(keys):
        return mixed
    for part in parts:
        mixed *= np.uint64(0x9E3779B97F4A7C15)
        mixed += np.asarray(part, np.uint64)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            mixed ^= np.right_shift(mixed, np.uint64(shift), shifted)
            mixed *= np.uint64(factor)
        mixed ^= np.right_shift(mixed, np.uint64(31), shifted)
    mixed *= keys != 0
    return mixed


def argsort_keys(keys: Keys) -> Ints:
    """A stable `argsort` of `keys`, in a quarter of numpy's time.

    numpy's `sort` is far faster than its `argsort`, so each index replaces the low bits of its key. A second
    pass, which is fast on nearly sorted input, orders the keys that differ only in those bits.
    """
    index_mask = np.uint64((1 << len(keys).bit_length()) - 1)
    tagged = keys & ~index_mask | np.arange(len(keys), dtype=np.uint64)
    tagged.sort()
    order = (tagged & index_mask).view(np.intp)
    return order[np.argsort(keys[order], kind="stable")]


class KeyGroups(NamedTuple):
    keys: Keys
    """The distinct keys, sorted."""
    first_indexes: Ints
    """For each distinct key, the index of its first occurrence in the input."""
    group_indexes: Ints
    """For each input key, its index among the distinct keys."""


def group_keys(keys: Keys) -> KeyGroups:
    """`np.unique` of `keys` with its index and inverse, using `argsort_keys`."""
    order = argsort_keys(keys)
    sorted_keys, is_group_start = keys[order], np.ones(len(keys), bool)
    is_group_start[1:] = sorted_keys[1:] != sorted_keys[:-1]
    group_indexes = np.empty_like(order)
    group_indexes[order] = is_group_start.cumsum() - 1
    return KeyGroups(sorted_keys.compress(is_group_start), order.compress(is_group_start), group_indexes)


def factorize_keys(keys: Keys) -> tuple[Keys, Ints]:
    """The distinct `keys` in order of first occurrence, and each input key's index among them."""
    _, first_indexes, group_indexes = group_keys(keys)
    is_first = np.zeros(len(keys), bool)
    is_first[first_indexes] = True
    return keys.compress(is_first), (is_first.cumsum() - 1)[first_indexes][group_indexes]


def find_keys(known: Keys, keys: Keys) -> Ints:
    """The index in `known` of each of `keys`, or −1. A bitmap of the low bits avoids most binary searches."""
    indexes = np.full(len(keys), -1)
    if not (len(known) and len(keys)):
        return indexes
    mask = np.uint64((16 << len(known).bit_length()) - 1)
    bitmap = np.zeros(int(mask) + 1, bool)
    bitmap[(known & mask).view(np.intp)] = True
    candidates = np.flatnonzero(bitmap[(keys & mask).view(np.intp)])
    order, candidate_keys = argsort_keys(known), keys[candidates]
    nearest = order.take(np.searchsorted(known[order], candidate_keys), mode="clip")
    indexes[candidates] = np.where(known[nearest] == candidate_keys, nearest, -1)
    return indexes


def encode_keys(keys: Keys) -> list[bytes]:
    """Each of `keys` as 8 little-endian bytes, the form that names a row in Redis."""
    encoded: list[bytes] = keys.astype("<u8").view("V8").tolist()
    return encoded


def decode_keys(encoded: Iterable[bytes]) -> Keys:
    """The inverse of `encode_keys`."""
    return np.frombuffer(b"".join(encoded), "<u8")

"""Hashing ids into keys, and sorting, grouping and finding keys."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from unbait.stream.events.hashing import argsort_keys, derive_keys, find_keys, hash_id, hash_ids
from unbait.stream.events.id_table import IdTable

# Small keys differ only in the low bits, which `argsort_keys` replaces with indexes.
_KEYS = st.lists(st.integers(0, 9) | st.integers(0, 2**64 - 1)).map(lambda keys: np.array(keys, np.uint64))


def test_stored_hashes_are_stable():
    assert hash_ids(["a", ""]).tolist() == [hash_id("a"), hash_id("")] == [16629034431890738719, 0]
    assert derive_keys(hash_ids(["a", ""]), hash_ids(["b", "b"]), 3).tolist() == [13005158436763223427, 0]


@given(_KEYS)
def test_argsort_keys_equals_stable_argsort(keys):
    assert argsort_keys(keys).tolist() == np.argsort(keys, kind="stable").tolist()


@given(_KEYS, _KEYS)
def test_find_keys_gives_the_first_index_or_minus_one(known, keys):
    expected = [known.tolist().index(key) if key in known.tolist() else -1 for key in keys.tolist()]
    assert find_keys(known, keys).tolist() == expected


def test_id_table_finds_ids_added_after_a_lookup():
    table, other = IdTable(), IdTable()
    table.add(hash_ids(["a", "标题", "a"]), ["a", "标题", "a"])
    assert table[hash_id("标题")] == "标题"
    other.add(hash_ids(["b"]), ["b"])
    table.update(other)
    assert table.get_ids(hash_ids(["b", "a"])) == ["b", "a"]

"""The stored keys of the counting rules, and the encoding of an update."""

import numpy as np
import pytest

from unbait.scoring.facts import CLICK
from unbait.stream.counting import rule_keys
from unbait.stream.counting.deduplication_table import DeduplicationTable, DeduplicationUpdate
from unbait.stream.events.hashing import hash_ids


def test_stored_rule_keys_are_stable():
    ids, item_keys = hash_ids(["a"]), hash_ids(["b"])
    assert rule_keys.make_view_keys(ids, item_keys, CLICK).tolist() == [1934229029919385406]
    assert rule_keys.make_visit_keys(ids, item_keys, np.array([1e9])).tolist() == [13292580451606327517]
    keys = rule_keys.make_satisfaction_keys(ids, ids, item_keys)
    assert [*keys.satisfied.tolist(), *keys.cancelled.tolist()] == [3759498254585872458, 7554389554889569591]


@pytest.mark.parametrize("is_encoded", [False, True])
def test_update_is_invisible_until_it_is_applied(is_encoded):
    table, keys = DeduplicationTable(), hash_ids(["a", "b", "c"])
    update = DeduplicationUpdate(table)
    update.add_keys(keys[[0, 0, 1]])
    update.put_floats(keys[1:], np.array([1.5, 2.5]))
    assert table.get_counts(keys).tolist() == [0, 0, 0]
    if is_encoded:
        table.apply_update(update.encode(), 1000)
    else:
        update.apply_to_table(1000)
    assert table.get_counts(keys).tolist() == [2, 1, 0]
    assert [column.tolist() for column in table.get_floats(keys)] == [[False, True, True], [0, 1.5, 2.5]]

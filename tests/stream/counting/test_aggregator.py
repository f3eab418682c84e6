"""Profiles that the in-memory aggregator builds from `item` and `user` events."""

import pytest

from tests.support.aggregation import ARRIVAL_TIME, aggregate_batches
from tests.support.events import make_item
from unbait.stream.events.hashing import hash_id


@pytest.mark.parametrize("fields", [{"hidden": True}, {"title": "Corrected"}, {"feeds": ["archive"]}])
def test_edit_with_future_timestamp_does_not_override_a_later_edit(fields):
    aggregator = aggregate_batches(
        [make_item("a", ARRIVAL_TIME + 240, hidden=False, title="Draft", feeds=["home"])],
        [make_item("a", **fields)],
    )
    assert fields.items() <= aggregator.items[hash_id("a")].fields.items()


def test_each_field_has_the_value_of_its_latest_edit():
    events = [
        make_item("a", ARRIVAL_TIME - 10, title="new", removed=None),
        make_item("a", ARRIVAL_TIME - 30, title="old", body="b", removed=1),
        make_item("a", ARRIVAL_TIME - 10, title="newer"),
    ]
    metarank_event = {
        "event": "item",
        "item": "a",
        "timestamp": ARRIVAL_TIME - 50,
        "fields": [{"name": "tags", "value": ["x"]}],
    }
    assert aggregate_batches([*events, metarank_event]).items[hash_id("a")].fields == {
        "title": "newer",
        "body": "b",
        "tags": ["x"],
    }


def test_user_field_named_headlines_is_an_ordinary_field():
    edits = [{"title": "Ms", "headlines": 5}, {"title": "Dr"}]
    aggregator = aggregate_batches([{"event": "user", "user": "u", "fields": fields} for fields in edits])
    assert aggregator.users[hash_id("u")].get_features() == {"title": "Dr", "headlines": 5}

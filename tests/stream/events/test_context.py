import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.events import encode_events, make_impression, make_ranking
from unbait.stream.counting.aggregator import InMemoryAggregator
from unbait.stream.events.context import hash_context, normalize_context
from unbait.stream.events.decoder import decode_events
from unbait.stream.events.mapping import MappingRule, TopicMapping

PHONE = {"device": "phone", "region": "north"}
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=300),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(st.text(max_size=70), values, max_size=20),
    max_leaves=20,
)


def count_records(records):
    events, reasons = decode_events(records)
    assert not reasons
    aggregator = InMemoryAggregator()
    aggregator.add_events(events, 1.8e9)
    return aggregator


def test_keys_are_stable():
    layout_key, context_key, pair_keys = hash_context(PHONE)
    assert (layout_key, context_key, pair_keys.tolist()) == (
        4014073911,
        3574781911,
        [2740768354638350964, 7077361062492377555],
    )


def test_only_device_and_layout_select_the_layout():
    contexts = [PHONE, {"device": "phone"}, {"device": "phone", "layout": "grid"}, {"layout": "phone"}]
    phone, same, grid, other = (hash_context(context).layout_key for context in contexts)
    assert phone == same
    assert len({phone, grid, other, 0}) == 4
    assert hash_context({"region": "north"}).layout_key == hash_context(None).context_key == 0


def test_every_exposure_gets_the_keys_of_its_event():
    reordered = dict(reversed(PHONE.items()))
    events = [
        make_ranking("r", ["a", "b"], context=PHONE),
        make_impression("a"),
        make_impression("c", context=reordered),
    ]
    aggregator = count_records(encode_events(events))
    layout_key, context_key, pair_keys = hash_context(PHONE)
    keys = (layout_key, context_key)
    assert aggregator.facts[["layout", "context"]].tolist() == [keys, keys, (0, 0), keys]
    assert {key: pairs.tolist() for key, pairs in aggregator.contexts.items()} == {
        context_key: pair_keys.tolist()
    }


@pytest.mark.parametrize("value", [["a"], {"a": "b"}, "x" * 257, "undefined"], ids=type)
def test_unusable_pair_is_omitted_and_reported(value):
    omitted = []
    context = {"device": "phone", "bad": value, "absent": None, "page": 2, "member": True}
    assert normalize_context(context, omitted) == {"device": "phone", "page": "2", "member": "true"}
    assert omitted == [("context.bad", value)]


def test_excess_pairs_are_omitted_in_alphabetical_order_after_the_layout():
    context = {f"a{number:02}": "v" for number in reversed(range(20))} | {"layout": "grid"}
    assert set(normalize_context(context, [])) == {"layout", *(f"a{number:02}" for number in range(15))}


@settings(max_examples=50)
@given(JSON_VALUES)
def test_event_counts_with_any_context(context):
    assert len(count_records(encode_events([make_impression("a", context=context)])).facts) == 1


def test_mapping_sets_the_context():
    rule = MappingRule("impression", set={"item": "sku", "context": "{device: page.device, region: geo}"})
    records = TopicMapping(["t"], [rule]).map_record(
        json.dumps({"sku": "a", "page": {"device": "phone"}}).encode()
    )
    assert count_records(records).facts["context"].tolist() == [hash_context({"device": "phone"}).context_key]

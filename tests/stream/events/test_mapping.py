"""Mapping records in a user's own format to events."""

import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.daemon import run_unbait
from tests.support.segment_example import SEGMENT_CONFIG, SEGMENT_EVENTS, SEGMENT_MAPPING, SEGMENT_RECORDS
from unbait.scoring.facts import EXPOSURE
from unbait.stream.counting.aggregator import InMemoryAggregator
from unbait.stream.events.decoder import InvalidEventError, decode_event
from unbait.stream.events.mapping import TopicMapping, unwrap_unmapped_record, wrap_unmapped_record


def make_mapping(*rules):
    return msgspec.convert({"topics": ["t"], "rule": rules}, TopicMapping)


def map_fields(mapping, record):
    [event] = mapping.map_record(json.dumps(record).encode())
    return decode_event(event).fields


def test_documented_example_prints_the_documented_events(tmp_path):
    (tmp_path / "unbait.toml").write_text(SEGMENT_CONFIG)
    result = run_unbait(
        "map", "-", "--from-topic", "segment-web", "--config", tmp_path / "unbait.toml", input=SEGMENT_RECORDS
    )
    assert (result.returncode, result.stdout) == (0, SEGMENT_EVENTS)


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (b"{broken", "not a JSON object"),
        (b"[1]", "not a JSON object"),
        (b'{"event":"\xff"}', "UTF-8"),
        (b'{"a":' * 50_000, "not a JSON object"),
        (b'{"event":"Product Clicked"}', "rule 2: .*`item`"),
        (b'{"event":"Order Completed"}', "rule 4: `each` needs a list"),
        (b'{"event":"Order Completed","properties":{"products":[{"product_id":1},{}]}}', "rule 4: .*`item`"),
    ],
    ids=range(7),
)
def test_unmappable_record_is_rejected_with_a_reason(record, reason):
    with pytest.raises(InvalidEventError, match=reason):
        SEGMENT_MAPPING.map_record(record)


def test_failing_expression_rejects_the_record():
    with pytest.raises(InvalidEventError, match="`a > b` failed"):
        make_mapping({"event": "impression", "when": "a > b"}).map_record(b'{"a":1,"b":"x"}')


@pytest.mark.parametrize("prefix", [b"", b"\0\0\0\0\x07", b"\xef\xbb\xbf"])
def test_prefixes_are_skipped_and_large_integer_ids_keep_their_digits(prefix):
    [event] = make_mapping({"event": "impression", "set": {"item": "sku"}}).map_record(
        prefix + b'{"sku":157963456373623802}'
    )
    assert str(decode_event(event).item) == "157963456373623802"


@pytest.mark.parametrize(
    ("rule", "expected_reason"),
    [
        ({"event": "impression", "set": {"itme": "a"}}, "did you mean `item`"),
        ({"event": "impression", "when": "a =="}, "not JMESPath"),
        ({"event": "impression", "item": "a"}, "unknown field `item`"),
        ({"event": "click"}, "'click'"),
    ],
)
def test_invalid_rule_is_reported(rule, expected_reason):
    with pytest.raises(msgspec.ValidationError, match=expected_reason):
        make_mapping(rule)


@given(st.binary())
def test_wrapped_unmapped_record_is_rejected_and_keeps_its_bytes(record):
    wrapped = wrap_unmapped_record("t", record, "rule 1: why")
    with pytest.raises(InvalidEventError, match="rule 1: why"):
        decode_event(wrapped)
    assert (unwrap_unmapped_record(wrapped), unwrap_unmapped_record(record)) == (("t", record), None)


def test_segment_mapping_omits_absent_keys_and_keeps_explicit_nulls():
    identify = {"type": "identify", "userId": "u1"}
    assert map_fields(SEGMENT_MAPPING, identify | {"traits": {"email": "a@example.org"}}) == {}
    assert map_fields(SEGMENT_MAPPING, identify) == {}
    assert map_fields(SEGMENT_MAPPING, identify | {"traits": {"plan": None}}) == {"plan": None}
    viewed = {"event": "Product Viewed", "properties": {"product_id": "mug", "price": 0}}
    assert map_fields(SEGMENT_MAPPING, viewed) == {"price": 0}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("{a: missing, b: `null`}", {"b": None}),
        ("{a: to_number(missing), b: tags[3], c: empty || tags[0]}", {"c": "x"}),
        ("[{name: 'a', value: missing}, {name: 'b', value: empty}]", {"b": None}),
    ],
)
def test_mapping_removes_a_field_only_for_an_explicit_null(expression, expected):
    mapping = make_mapping({"event": "item", "set": {"item": "'i'", "fields": expression}})
    assert map_fields(mapping, {"empty": None, "tags": ["x"]}) == expected


def test_segment_mapping_keeps_product_positions():
    products = [{"product_id": "a", "position": 21}, {"product_id": "b", "position": "22"}]
    record = msgspec.json.encode({"event": "Product List Viewed", "properties": {"products": products}})
    facts = InMemoryAggregator().add_events(map(decode_event, SEGMENT_MAPPING.map_record(record)), 2e9)
    assert facts["position"][facts["kind"] == EXPOSURE].tolist() == [21, 22]

"""Decoding records into events, and the reasons for rejecting them."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.decoding import decode_both_ways, decode_document
from tests.support.events import (
    encode_events,
    make_counts,
    make_impression,
    make_interaction,
    make_item,
    make_ranking,
)
from unbait.stream.counting.aggregator import InMemoryAggregator
from unbait.stream.events import decoder, limits
from unbait.stream.events.decoder import InvalidEventError, decode_event, decode_events
from unbait.stream.events.schema import get_entry_ids


def test_large_integer_id_equals_its_string():
    facts = InMemoryAggregator().add_events(
        [
            decode_document(make_impression(id))
            for id in (157963456373623802, "157963456373623802", 157963456373623803)
        ],
        0,
    )
    assert (facts["item"] == facts["item"][0]).tolist() == [True, True, False]
    assert get_entry_ids(decode_document(make_ranking("r", [2**70, {"id": 7}])).items) == [str(2**70), "7"]


@pytest.mark.parametrize("absent", [None, ""])
def test_null_and_empty_string_mean_absent(absent):
    optional = dict.fromkeys(("id", "timestamp", "user", "ranking", "position", "feed"), absent)
    aggregator = InMemoryAggregator()
    facts = aggregator.add_events([decode_document(make_impression("a", **optional))] * 2, arrival=2e9)
    assert facts[["time", "user", "ranking", "position"]].tolist() == [(2e9, 0, 0, 0)] * 2


def test_schema_registry_prefix_and_byte_order_mark_are_skipped():
    [record] = encode_events([make_impression("标题")])
    assert (
        decode_event(b'\x00\x00\x00\xff"' + record)
        == decode_event(b"\xef\xbb\xbf" + record)
        == decode_event(record)
    )


@pytest.mark.parametrize(
    ("record", "expected_reason"),
    [
        (make_impression(""), "not empty.*item"),
        (make_impression(None), "null.*item"),
        (make_impression(1.5), "item"),
        (make_impression("x" * 3000), "length"),
        (make_impression("a", timestamp="yesterday"), "not a time"),
        (make_impression("a", timestamp="nan"), "not a time"),
        (make_impression("a", timestamp=True), "timestamp"),
        (make_ranking("r", ["a", ""]), "not empty.*items"),
        (make_ranking("r", "a"), "items"),
        (make_ranking("r", ["a"] * 10_001), "length"),
        (make_counts("a", -1, 0), "exposures"),
        (make_counts("a", 1.5, 0), "exposures"),
        (make_counts("a", 1, True), "clicks"),
        (make_counts("a", "inf", 0), "exposures"),
        (make_counts("a", float("nan"), 0), "malformed"),
        (make_counts("a", 10**30, 0), "exposures"),
        (make_counts("a", None, None), "needs"),
        (make_interaction("a", "dwell", seconds=-3), "seconds"),
        (make_interaction("a", "dwell", seconds="nan"), "seconds"),
        (make_interaction("a", None), "type"),
        (make_item("a", nested={"x": 1}), "fields"),
        (make_item("a", expires="soon"), "not a time"),
        (make_item("a", hidden="maybe"), "hidden"),
        ({"event": "user", "user": "undefined"}, "`user`"),
        ({"event": "purchase"}, "event"),
        ({"item": "a"}, "event"),
        ([1], "object"),
        (b"", "truncated"),
        (b'{"event":"impression","item":"a"', "truncated"),
        (b'{"event":"impression","item":"a","note":"\xff"}', "UTF-8"),
        (b'{"event":"item","item":"a","fields":{"x":1e999}}', "range"),
        (b'{"event":"impression","item":"a","x":' + b"[" * 200 + b"]" * 200 + b"}", "nested"),
        (make_item("a", body="x" * limits.MAX_EVENT_BYTES), "larger"),
    ],
    ids=lambda value: repr(value)[:50],
)
def test_invalid_record_is_rejected_with_a_reason(record, expected_reason):
    with pytest.raises(InvalidEventError, match=expected_reason):
        decode_event(record) if isinstance(record, bytes) else decode_document(record)


@pytest.mark.parametrize(
    ("event", "field", "value"),
    [
        (make_counts("a", "N/A", 1), "exposures", '"N/A"'),
        (make_counts("a", 5, -3), "clicks", "-3"),
        (make_ranking("r", ["a", {"id": 1.5}]), "items[1].id", "1.5"),
        (make_interaction("a", "dwell", fields={"seconds": "long"}), "seconds", '"long"'),
        (make_impression("a", feed=["x"]), "feed", '["x"]'),
        (make_impression("a", timestamp="2026-06-01 12:00 IST"), "timestamp", "'IST'"),
        (make_impression("a", timestamp="2026-06-01T12:00[Europe/Pariss]"), "timestamp", "'Europe/Pariss'"),
        (make_impression("a", timestamp="01/02/2026"), "timestamp", "'01/02/2026'"),
        (make_impression("a", timestamp="x" * 500), "timestamp", "xxx"),
        (make_item("a", expires="soon"), "expires", "'soon'"),
        (make_item("a", hidden="maybe"), "hidden", "'maybe'"),
        (make_item("a", headlines=["A", 7]), "headlines", "['A', 7]"),
        (make_item("a", headlines=list(map(str, range(33)))), "headlines", "33"),
        (make_item("a", headlines=["x" * 501]), "headlines", "501"),
        (make_item("a", **dict.fromkeys(map(str, range(1001)), 1)), "fields", "1001"),
    ],
)
def test_rejection_reason_names_the_field_and_the_value(event, field, value):
    with pytest.raises(InvalidEventError) as rejection:
        decode_both_ways(event)
    assert f"{field}`" in str(rejection.value)
    assert value in str(rejection.value)


def test_brackets_in_strings_do_not_count_as_nesting():
    assert decode_document(make_item("a", body='\\"[' * 500)).fields["body"].count("[") == 500


def test_canonical_events_skip_the_slow_path(monkeypatch):
    monkeypatch.setattr(decoder, "_complete_decoding", None)
    batch = [
        make_ranking("r", ["a", {"id": "b", "position": 4}], session="s", timestamp=1_780_315_200),
        make_impression("a", position=3, user="null"),
        make_interaction("a", ranking="r", fields=[], seconds=None),
        make_interaction("a", "dwell", seconds=45, timestamp=1_780_315_200, date="2026-06-01"),
    ]
    assert len(decode_events(encode_events(batch))[0]) == len(batch)


_PART_NAMES = (
    "id feed timestamp user item ranking position propensity type seconds items fields exposures clicks"
)
_STRINGS = st.sampled_from(
    ["", "a", "click", "dwell", "like", "hide", "1", "²", "nan", "2026-01-01", "9999-12-31"]
)
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | _STRINGS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["id", "name", "value", "hidden", "expires", "feeds"]), inner, max_size=2
        )
    ),
    max_leaves=5,
)
_VALID_EVENTS = st.sampled_from(
    [
        make_item("a"),
        make_ranking("r", ["a"]),
        make_impression("a"),
        make_interaction("a"),
        make_counts("a", 1, 1),
    ]
)


@settings(max_examples=1500)
@given(_VALID_EVENTS, st.dictionaries(st.sampled_from(_PART_NAMES.split()), _VALUES, max_size=2))
def test_arbitrary_json_is_counted_or_rejected(event, changes):
    try:
        decoded = decode_document(event | changes)
    except InvalidEventError:
        return
    aggregator = InMemoryAggregator()
    facts = aggregator.add_events([decoded], arrival=2e9)
    assert (facts["item"] != 0).all()
    assert (facts["time"] <= 2e9 + limits.MAX_CLOCK_SKEW_SECONDS).all()
    assert (aggregator.compute_counters("default", 3600)[1]["decayed"] < 1e30).all()


_RECORDS = st.builds(
    lambda event, changes, prefix, suffix: prefix + json.dumps(event | changes).encode()[:-1] + suffix + b"}",
    _VALID_EVENTS,
    st.dictionaries(
        st.sampled_from(["timestamp", "position", "item"]), _VALUES | st.just(20260131), max_size=2
    ),
    st.sampled_from([b"", b"", b"\0\0\0\0\1"]),
    st.sampled_from([b"", b"", b',"x":"\xff"', b',"x":' + b"[" * 130 + b"]" * 130, b',"x":' + b"[" * 5000]),
)


@settings(max_examples=300)
@given(st.lists(_RECORDS, max_size=6))
def test_batch_decoding_equals_single_decoding(records):
    events, reasons = [], {}
    for index, record in enumerate(records):
        try:
            events.append(decode_event(record))
        except InvalidEventError as error:
            reasons[index] = str(error)
    batch_events, batch_reasons = decode_events(records)
    assert batch_reasons == reasons
    columns = ["time", "item", "position", "kind", "amount"]
    assert (
        InMemoryAggregator().add_events(batch_events, 2e9)[columns].tolist()
        == InMemoryAggregator().add_events(events, 2e9)[columns].tolist()
    )


@settings(max_examples=500)
@given(_VALID_EVENTS, st.integers(0, 80), st.binary(max_size=4), st.integers(0, 4))
def test_corrupted_record_gives_an_event_or_a_reason(event, offset, inserted, removed_count):
    [record] = encode_events([event])
    try:
        assert decode_event(
            record[:offset] + inserted + record[offset + removed_count :]
        ).__struct_config__.tag
    except InvalidEventError as error:
        assert str(error).encode()

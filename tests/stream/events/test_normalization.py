"""Events that are not in canonical form, through both the single and the batch decoder."""

import json
import math
from datetime import UTC, datetime

import pytest

from tests.support.decoding import decode_both_ways
from tests.support.events import (
    encode_events,
    make_counts,
    make_impression,
    make_interaction,
    make_item,
    make_ranking,
)
from unbait.stream.counting.aggregator import InMemoryAggregator
from unbait.stream.events.decoder import InvalidEventError, decode_event, decode_events

NOON = datetime(2026, 6, 1, 12, tzinfo=UTC).timestamp()
MARKERS = ["undefined", "null", "NULL", "None", "NaN", "nan", "\\N", "N/A", "<nil>", "[object Object]"]


@pytest.mark.parametrize(
    ("event", "canonical"),
    [
        (make_item("a", title="T") | {"event": "metadata"}, make_item("a", title="T")),
        (make_impression("a") | {"event": " Impression"}, make_impression("a")),
        (make_interaction("a") | {"event": "INTERACTION"}, make_interaction("a")),
        (make_interaction("a", position=0, propensity=0, seconds=-1), make_interaction("a")),
        (make_impression("a", position="top", propensity=1.5, headline=True), make_impression("a")),
        (make_impression("a", position=8.125, propensity=math.nan, ranking={}), make_impression("a")),
        (
            make_impression("a", position=-1, user="u", propensity=0.5),
            make_impression("a", user="u", propensity=0.5),
        ),
        (
            make_ranking("r", [{"id": "a", "propensity": 0.8}, {"id": "b", "propensity": 0}]),
            make_ranking("r", [{"id": "a", "propensity": 0.8}, {"id": "b"}]),
        ),
        (
            make_ranking("r", [{"id": "a", "position": 0}, {"id": "b", "position": 1}]),
            make_ranking("r", [{"id": "a"}, {"id": "b"}]),
        ),
        (
            make_interaction("a", "dwell", fields={"x": 1, "seconds": 45}),
            make_interaction("a", "dwell", seconds=45),
        ),
        (
            make_interaction("a", "dwell", fields=[{"name": "seconds", "value": "45"}]),
            make_interaction("a", "dwell", seconds=45),
        ),
        (
            make_interaction("a", "dwell", seconds=9, fields={"seconds": 45}),
            make_interaction("a", "dwell", seconds=9),
        ),
        (make_counts("a", 5, 1, date="2026-06-01T12:00"), make_counts("a", 5, 1, timestamp=NOON)),
        (make_counts("a", 5, 1, date="2020-01-01", timestamp=NOON), make_counts("a", 5, 1, timestamp=NOON)),
        (make_counts("a", 5, 1, date="soon", satisfied=""), make_counts("a", 5, 1)),
        (make_item("a", title="T", price=math.nan), make_item("a", title="T")),
        (make_item("a", title="None") | {"date": "2020-01-01"}, make_item("a", title="None")),
    ],
    ids=lambda event: json.dumps(event)[10:70],
)
def test_noncanonical_event_equals_canonical_event(event, canonical):
    assert decode_both_ways(event) == decode_event(json.dumps(canonical).encode())


@pytest.mark.parametrize("marker", MARKERS)
def test_null_marker_in_optional_id_is_absent(marker):
    for part in ("id", "ranking", "feed", "session", "headline"):
        assert decode_both_ways(make_impression("a", **{part: marker})) == decode_both_ways(
            make_impression("a")
        )
    events = decode_events(encode_events([make_impression("a", user=marker)]))[0]
    assert InMemoryAggregator().add_events(events, NOON)["user"].tolist() == [0]


@pytest.mark.parametrize("marker", MARKERS)
def test_null_marker_as_item_is_rejected_with_its_value(marker):
    for event in (
        make_impression(marker),
        make_impression(marker, user=marker),
        make_interaction(marker),
        make_counts(marker, 1, 1),
        make_item(marker),
        make_ranking("r", ["a", marker]),
        make_ranking("r", [{"id": marker}]),
    ):
        with pytest.raises(InvalidEventError) as rejection:
            decode_both_ways(event)
        assert json.dumps(marker) in str(rejection.value)


def test_escaped_null_marker_is_rejected_in_a_batch():
    records = [b'{"event":"impression","item":"%b"}' % name for name in (b"N\\/A", b"\\u003cnil\\u003e")]
    assert decode_events(records)[1].keys() == {0, 1}


def test_null_marker_is_found_across_a_search_block_boundary():
    unpadded = b"".join(encode_events([make_item("a", body=""), make_impression("null")]))
    for marker_offset in range((1 << 16) - 8, (1 << 16) + 3):
        padding = "x" * (marker_offset - unpadded.index(b'"null"'))
        records = encode_events([make_item("a", body=padding), make_impression("null")])
        assert decode_events(records)[1].keys() == {1}
    assert len(decode_events(encode_events([make_impression("null")] * 3000))[1]) == 3000


def test_id_that_resembles_a_null_marker_is_kept():
    for name in ("nullable", "undefined-behaviour", "none", "NA", "Nan", "date", "seconds"):
        assert decode_both_ways(make_impression(name, ranking=name)).ranking == name

"""Flattening events: interaction types and event times."""

import pytest

from tests.support.aggregation import (
    ARRIVAL_TIME,
    aggregate_batches,
    get_order_independent_totals,
    get_totals,
)
from tests.support.events import encode_events, make_impression, make_interaction
from unbait.stream.counting.aggregator import InMemoryAggregator
from unbait.stream.events.decoder import decode_event


def test_short_dwell_and_unknown_type_change_no_total():
    assert get_order_independent_totals(
        make_interaction("a", "dwell", seconds=29.9),
        make_interaction("a", "dwell"),
        make_interaction("a", "hover"),
    ) == (0, 0, 0)


def test_interaction_types_are_configurable():
    events = [
        make_interaction("a", "play"),
        make_interaction("a", "click"),
        make_interaction("a", "dwell", seconds=5),
    ]
    assert get_totals(aggregate_batches(events, clicks=("play",), dwell_seconds=5)) == {
        ("default", "a"): (0, 1, 1)
    }


def test_interaction_types_are_case_insensitive():
    events = [make_interaction("a", type) for type in ("Click", "IMPRESSION", "addtocart", "AddToCart")]
    assert get_totals(aggregate_batches(events, satisfactions=("addToCart",))) == {
        ("default", "a"): (1, 1, 2)
    }


def test_future_timestamp_is_replaced_by_arrival_time():
    times = [ARRIVAL_TIME + 365 * 86_400, ARRIVAL_TIME + 299, ARRIVAL_TIME - 10**8]
    assert aggregate_batches([make_impression("a", timestamp=time) for time in times]).facts[
        "time"
    ].tolist() == [
        ARRIVAL_TIME,
        *times[1:],
    ]


@pytest.mark.parametrize("timestamp", [0, 86_400, "1970-01-01T00:07:00Z", "1980-01-06"])
def test_unset_clock_is_replaced_by_arrival_time(timestamp):
    assert aggregate_batches([make_impression("a", timestamp=timestamp)]).facts["time"].tolist() == [
        ARRIVAL_TIME
    ]


@pytest.mark.parametrize("arrival_time", [0, 1_767_225.6, 1_500_000_000])
def test_invalid_arrival_time_does_not_replace_a_valid_timestamp(arrival_time):
    event = decode_event(encode_events([make_impression("a", timestamp=1_767_225_600)])[0])
    assert InMemoryAggregator().add_events([event], arrival_time)["time"].tolist() == [1_767_225_600]

import math

import pytest

from tests.support.events import encode_events, make_impression, make_item
from unbait.stream.counting.aggregator import InMemoryAggregator
from unbait.stream.events.decoder import decode_events
from unbait.stream.events.hashing import hash_id
from unbait.stream.profiles.profile import Profile, ProfileEdit, decode_profile

TIME = 1_767_225_600  # 2026-01-01


def merge_fields(profile, time, **fields):
    profile.merge_edit(ProfileEdit(True, "a", fields, time))
    return profile


@pytest.mark.parametrize(
    ("value", "expected_time"),
    [
        *((value, TIME) for value in (TIME, TIME * 1000, str(TIME), "2026-01-01T01:00+01:00", "1 Jan 2026")),
        ("1980-01-01", 315_532_800),
        ("1954-07-29", 1),
    ],
)
def test_published_field_is_the_publication_time_and_no_feature(value, expected_time):
    profile = merge_fields(Profile(), TIME + 50, published=value)
    assert (profile.published_time, profile.get_features()) == (expected_time, {})


@pytest.mark.parametrize(
    "value",
    [True, 1, 2019, "2019", "yes", "01/02/2026", "0001-01-01", [TIME], 10**400],
    ids=lambda value: str(value)[:12],
)
def test_value_that_is_no_time_stays_an_ordinary_field(value):
    profile = merge_fields(Profile(), TIME + 50, published=value)
    assert (profile.published_time, profile.get_features()) == (TIME + 50, {"published": value})


def test_default_is_the_earliest_item_event_in_any_order_of_arrival():
    profile = Profile()
    assert profile.published_time == math.inf
    for offset in (5, 0, 9):
        merge_fields(profile, TIME + offset, title="A")
    assert profile.published_time == profile.to_tombstone().published_time == TIME


def test_profile_of_format_1_dates_from_its_oldest_field_even_after_an_edit():
    profile = decode_profile(
        b'{"fields":{"title":"A","tag":"b"},"times":{"title":%d,"tag":%d}}' % (TIME + 1, TIME)
    )
    assert profile.published_time == TIME
    assert merge_fields(profile, TIME + 9, title="B", tag="c").published_time == TIME


def test_earlier_traffic_dates_an_item_unless_it_has_the_field():
    events = [make_item("stated", TIME + 5, published=TIME + 3), make_item("default", TIME + 5)]
    events += [make_impression(item, timestamp=TIME) for item in ("stated", "default", "undescribed")]
    aggregator = InMemoryAggregator()
    aggregator.add_events(decode_events(encode_events(events))[0], TIME + 10)
    expected = {"stated": TIME + 3, "default": TIME, "undescribed": TIME}
    assert aggregator.compute_published_times() == {hash_id(id): time for id, time in expected.items()}

"""Merging dwell heartbeats."""

from itertools import batched

import pytest

from tests.support.events import make_interaction
from tests.support.traffic_site import ServedFeed


@pytest.mark.parametrize(
    "keys", [{"ranking": "r"}, {"user": "u"}, {"session": "s"}, {"ranking": "r", "user": "u"}]
)
@pytest.mark.parametrize("batch_size", [1, 4])
@pytest.mark.parametrize("seconds", [(15, 30, 45, 60), (45, 60, 15, 30)])
def test_heartbeats_merge_into_the_longest_reading(keys, batch_size, seconds):
    heartbeats = [make_interaction("a", "dwell", seconds=value, **keys) for value in seconds]
    feed = ServedFeed(*batched(heartbeats, batch_size, strict=True))
    assert feed.get_counter("a")["reading"].tolist() == [1, 60, 3600]  # count, sum, sum of squares


def test_readings_under_different_rankings_count_separately_up_to_the_cap():
    readings = [
        [make_interaction("a", "dwell", seconds=10 * heartbeat, ranking=n, user="u")]
        for n in range(9)
        for heartbeat in (1, 2)
    ]
    assert ServedFeed(*readings).get_counter("a")["reading"].tolist() == [5, 100, 2000]

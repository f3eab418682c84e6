"""Dating responses that have no valid timestamp."""

from itertools import batched

import pytest

from tests.support.traffic_site import DAY, NOW, ServedFeed, generate_traffic


@pytest.mark.parametrize("timestamp", [None, 5])
@pytest.mark.parametrize("batch_size", [100, 10**6])
def test_undated_response_takes_the_time_of_its_backfilled_ranking(timestamp, batch_size):
    events = generate_traffic(600, end=NOW - DAY)
    undated = [event | {"timestamp": timestamp} if event.get("item") == "i20" else event for event in events]
    feed = ServedFeed(*batched(undated, batch_size, strict=False))
    assert feed.scores == pytest.approx(ServedFeed(events).scores, rel=0.01)
    assert feed.get_counter("i20")["newest"] <= NOW - DAY

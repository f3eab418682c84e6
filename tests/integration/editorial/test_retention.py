"""Takedowns outlive the retention of idle items."""

import time

from tests.support.editorial import FeedFixture
from tests.support.events import make_counts, make_item
from unbait.stream.repositories.catalog.retention import apply_retention
from unbait.stream.storage.keys import ITEMS
from unbait.stream.storage.store import Store

DAY = 86_400


def test_takedowns_survive_retention_later_traffic_and_replays(start_daemon):
    daemon = start_daemon()
    feed_client = FeedFixture(daemon).publish_six_items()
    daemon.send_events(
        make_item(feed_client.get_item_id("a"), hidden=True, body="text " * 1000),
        make_item(feed_client.get_item_id("b"), expires="2020-01-01"),
        make_item(feed_client.get_item_id("c"), hidden=True, feeds=["default"]),
        make_counts(feed_client.get_item_id("x"), 100, 10, feed=feed_client.feed),
    )
    feed_client.patch_controls("d", hidden=True)
    feed_client.patch_controls("x", expires="2020-01-01")
    store = Store(daemon.open_store().redis, clock=lambda: time.time() + 91 * DAY)

    for _ in range(2):
        apply_retention(store, 90 * DAY, max_users=10, record_seconds=100 * DAY)
        assert len(store.read_rows(ITEMS, [feed_client.get_item_id("a").encode()])[0] or b"") < 200
        daemon.send_events(
            *(make_counts(feed_client.get_item_id(name), 100, 10, feed=feed_client.feed) for name in "abcdx"),
            make_item(feed_client.get_item_id("a"), time.time() - DAY, hidden=False),
            make_item(feed_client.get_item_id("b"), title="Sent again"),
        )
        assert feed_client.get_order() == feed_client.rank_items("abcdefx") == "ef"
        assert daemon.get_json(feed_client.get_item_path("a"))["exposures"] == 100

    daemon.send_events(
        make_item(feed_client.get_item_id("a"), hidden=False),
        make_item(feed_client.get_item_id("c"), hidden=False),
    )
    assert sorted(feed_client.get_order()) == list("aef")

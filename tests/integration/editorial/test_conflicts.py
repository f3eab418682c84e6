"""Conflicts between an editor's changes and the site's events, or another editor's changes."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.daemon import Daemon
from tests.support.editorial import FeedFixture
from tests.support.events import make_item

VARIANTS = ["Quake kills 12", "Twelve dead in quake"]


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("conflicts")) as daemon:
        yield daemon


@pytest.fixture
def feed_client(daemon):
    return FeedFixture(daemon).publish_six_items()


def put_headlines(feed_client, headlines, **fields):
    return feed_client.daemon.http.put(
        f"{feed_client.get_item_path('a')}/headlines", json={"headlines": headlines, **fields}
    )


def get_served_headlines(feed_client):
    reply = feed_client.daemon.get_json(feed_client.get_item_path("a"))
    test = reply["headline_test"]
    return [arm["headline"] for arm in test["headlines"]] if test else [reply["title"]]


@pytest.mark.parametrize("field", ["title", "headline"])
@pytest.mark.parametrize("edited", [None, VARIANTS[1:], [*VARIANTS, "Editor's own"]])
def test_correction_is_served_and_survives_resends(feed_client, field, edited):
    feed_client.daemon.send_events(
        make_item(feed_client.get_item_id("a"), **{"title": None, field: VARIANTS[0]}, headlines=VARIANTS)
    )
    if edited:
        put_headlines(feed_client, edited).raise_for_status()
    for _ in range(2):
        feed_client.daemon.send_events(
            make_item(feed_client.get_item_id("a"), **{field: "Quake kills 14"}, headlines=VARIANTS)
        )
        assert get_served_headlines(feed_client) == ["Quake kills 14"]


def test_headline_override_holds_until_site_sends_new_headline(feed_client):
    feed_client.daemon.send_events(make_item(feed_client.get_item_id("a"), headlines=VARIANTS))
    put_headlines(feed_client, VARIANTS[1:]).raise_for_status()
    for headlines in (VARIANTS, VARIANTS[::-1], None, VARIANTS):
        feed_client.daemon.send_events(
            make_item(feed_client.get_item_id("a"), title="Story a", headlines=headlines)
        )
        assert get_served_headlines(feed_client) == VARIANTS[1:]
    feed_client.daemon.send_events(make_item(feed_client.get_item_id("a"), headlines=[VARIANTS[1], "New"]))
    assert get_served_headlines(feed_client) == [VARIANTS[1], "New"]
    replaced, _ = feed_client.daemon.get_json("/audit", item=feed_client.get_item_id("a"))["entries"]
    assert (replaced["before"], replaced["after"]) == (VARIANTS[1:], [VARIANTS[1], "New"])


def test_headline_override_applies_with_future_timestamp_and_paused_consumer(feed_client):
    feed_client.daemon.send_events(
        make_item(feed_client.get_item_id("a"), time.time() + 120, headlines=VARIANTS)
    )
    consumer = feed_client.daemon.find_worker("consumer")
    consumer.suspend()
    try:
        assert put_headlines(feed_client, VARIANTS[1:]).status_code == 200
        assert get_served_headlines(feed_client) == VARIANTS[1:]
    finally:
        consumer.resume()


def test_editor_rewrite_discounts_clicks_like_event_rewrite(feed_client):
    feed_client.publish_items(feed_client.make_item_events("twin", 20_000, 6000, 3000, title="Story a"))
    before = feed_client.daemon.get_json(feed_client.get_item_path("a"))["score"]
    put_headlines(feed_client, ["Unrelated wording"]).raise_for_status()
    feed_client.daemon.send_events(make_item(feed_client.get_item_id("twin"), title="Unrelated wording"))
    edited, twin = (
        feed_client.daemon.get_json(feed_client.get_item_path(name))["score"] for name in ("a", "twin")
    )
    assert edited == pytest.approx(twin, rel=1e-3) and edited != pytest.approx(before, rel=1e-3)


def test_stale_expected_value_gets_409_with_current_value(feed_client):
    feed_client.patch_controls("a", boost=2)
    feed_client.patch_rules(caps={"category": 2})
    for response, current in (
        (put_headlines(feed_client, VARIANTS, expected=["Older title"]), ["Story a"]),
        (
            feed_client.patch_controls("a", boost=3, hidden=True, expected={"boost": None}),
            {"pin": None, "boost": 2, "hidden": False, "expires": None},
        ),
        (
            feed_client.patch_rules(update_caps={"category": 1}, expected_caps={"category": None}),
            {"filters": [], "caps": {"category": 2}, "unclicked": False},
        ),
    ):
        assert (response.status_code, response.json()["current"]) == (409, current)
    assert feed_client.patch_controls("a", boost=2, expected={"boost": None}).status_code == 200
    assert feed_client.get_order() == "abde"


def test_concurrent_rule_changes_apply_within_limits(feed_client):
    filters = [f"words!={number}" for number in range(1, 9)]
    with ThreadPoolExecutor(8) as pool:
        added = list(
            pool.map(
                lambda expression: feed_client.patch_rules(add_filters=[expression]).status_code, filters
            )
        )
        capped = list(
            pool.map(lambda field: feed_client.patch_rules(update_caps={field: 1}).status_code, "uvwxyz")
        )
        assert sorted(feed_client.daemon.get_json(f"{feed_client.path}/rules")["filters"]) == filters
        disjoint = ["category=arts", "category=sport"]
        narrowed = list(
            pool.map(
                lambda expression: feed_client.patch_rules(add_filters=[expression]).status_code, disjoint
            )
        )
    assert (added, sorted(capped), sorted(narrowed)) == ([200] * 8, [200] * 4 + [409] * 2, [200, 409])


@pytest.mark.parametrize(
    ("exclude", "reason"),
    [
        (lambda feed_client: feed_client.patch_controls("f", hidden=True), "an editor has hidden it"),
        (
            lambda feed_client: feed_client.patch_controls("f", expires="2020-01-01"),
            "the expiry that an editor set",
        ),
        (
            lambda feed_client: feed_client.daemon.send_events(
                make_item(feed_client.get_item_id("f"), hidden=True)
            ),
            "the site has hidden it",
        ),
        (
            lambda feed_client: feed_client.daemon.send_events(
                make_item(feed_client.get_item_id("f"), expires="2020-01-01")
            ),
            "that the site set",
        ),
        (
            lambda feed_client: feed_client.daemon.send_events(
                make_item(feed_client.get_item_id("f"), feeds=["default"])
            ),
            "other feeds",
        ),
        (lambda feed_client: feed_client.patch_rules(filters=["words<500"]), "words<500"),
    ],
)
def test_unserved_pin_frees_its_position_and_reports_reason(feed_client, exclude, reason):
    assert "excluded" not in feed_client.patch_controls("f", pin=1).json()
    exclude(feed_client)
    reply = feed_client.patch_controls("f", boost=2).json()
    assert feed_client.get_order() == "abcde"
    assert feed_client.patch_controls("e", pin=1).status_code == 200
    assert feed_client.get_order() == "eabcd"
    assert reason in reply["excluded"]
    unpinned = feed_client.daemon.get_json("/audit", item=feed_client.get_item_id("f"))["entries"][0]
    assert (unpinned["control"], unpinned["before"], unpinned["after"]) == ("pin", 1, None)

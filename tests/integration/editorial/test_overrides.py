"""Pins, boosts, visibility, filters, caps, paging and the audit trail, on a running daemon."""

import csv
import hashlib
import io
import json
import time
from collections import Counter

import pytest

from tests.support.daemon import Daemon
from tests.support.editorial import KEYS, FeedFixture
from tests.support.events import make_counts, make_interaction, make_item
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, redis_server):
    with Daemon(
        tmp_path_factory.mktemp("editors"), redis=redis_server.url, prefix="editors", **KEYS
    ) as daemon:
        yield daemon


@pytest.fixture
def feed_client(daemon):
    return FeedFixture(daemon).publish_six_items()


@pytest.fixture
def read_published_order(redis_server, feed_client):
    def read_order():
        members = redis_server.client.zrevrange(f"editors:feed:{feed_client.feed}", 0, -1)
        return "".join(member.decode().removeprefix(feed_client.get_item_id("")) for member in members)

    return read_order


def read_streamed_orders(feed_client):
    with feed_client.daemon.http.stream("GET", f"{feed_client.path}/stream") as response:
        yield from (
            "".join(feed_client.get_item_names(json.loads(line[6:])))
            for line in response.iter_lines()
            if line[:1] == "d"
        )


def read_pages(feed_client, after_page=lambda: None, **params):
    cursor = "start"
    while cursor:
        page = feed_client.daemon.get_json(feed_client.path, cursor=cursor, **params)
        yield feed_client.get_item_names(page)
        cursor = page["next"]
        after_page()


def test_pin_applies_to_every_output_except_baseline_orders(feed_client, read_published_order):
    assert feed_client.patch_controls("f", pin=1).json()["pin"] == 1
    feed_client.patch_controls("a", pin=4)
    assert (
        feed_client.get_order()
        == next(read_streamed_orders(feed_client))
        == feed_client.rank_items("abcdef")
        == "fbcade"
    )
    assert feed_client.get_order(n=3) == "fbc"
    assert feed_client.rank_items("ab") == "ba"
    assert feed_client.get_order(by="ctr") == "abcdef"
    wait_until(lambda: read_published_order() == "fbcade")
    feed_client.patch_controls("f", pin=None)
    assert feed_client.get_order() == "bcdaef"


def test_boost_multiplies_score_and_is_explained(feed_client):
    before = feed_client.daemon.get_item(feed_client.get_item_id("f"), feed_client.feed)["score"]
    feed_client.patch_controls("f", boost=10)
    feed_client.patch_controls("a", boost=0.1)
    [first] = feed_client.daemon.get_json(feed_client.path, n=1, explain=True, explore=False)["items"]
    assert feed_client.get_order() == "fbcdea"
    assert first["score"] == pytest.approx(10 * before, rel=0.01)
    assert first["explain"]["editor"] == pytest.approx(10)
    assert first["explain"]["exploration"] == pytest.approx(1, rel=1e-3)


def test_hidden_item_is_never_served_despite_events_and_pins(feed_client, read_published_order):
    stream = read_streamed_orders(feed_client)
    assert next(stream) == "abcdef"
    feed_client.patch_controls("a", hidden=True, pin=1, boost=5)
    feed_client.daemon.send_events(
        make_item(feed_client.get_item_id("a"), hidden=False, expires=None, title="Back again")
    )
    assert (
        next(stream)
        == feed_client.rank_items("abcdef")
        == feed_client.rank_items("abcdef", by="ctr")
        == "bcdef"
    )
    assert {
        feed_client.get_order(by=by, **params)
        for by in ("score", "wilson", "ctr")
        for params in ({}, {"cursor": "start"})
    } == {"bcdef"}
    for search_text in ("", "back"):
        assert feed_client.get_item_id("a") not in json.dumps(
            feed_client.daemon.get_json(f"{feed_client.path}/overview", q=search_text)
        )
    wait_until(lambda: read_published_order() == "bcdef")
    feed_client.patch_controls("a", hidden=False)
    assert feed_client.get_order() == "abcdef"


def test_editor_cannot_unhide_item_hidden_by_its_fields(feed_client):
    feed_client.patch_controls("a", hidden=True)
    feed_client.daemon.send_events(make_item(feed_client.get_item_id("a"), hidden=True))
    feed_client.patch_controls("a", hidden=False)
    assert feed_client.get_order() == "bcdef"


def test_item_is_removed_at_expiry(feed_client, read_published_order):
    feed_client.patch_controls("b", expires="2999-01-01T00:00:00Z")
    feed_client.patch_controls("a", expires=(deadline := time.time() + 1))
    wait_until(lambda: read_published_order() == "bcdef")
    assert time.time() >= deadline
    assert (
        feed_client.get_order()
        == feed_client.get_order(by="ctr")
        == feed_client.rank_items("abcdef")
        == "bcdef"
    )


def test_another_process_serves_same_controls(feed_client, start_daemon, redis_server):
    feed_client.patch_controls("a", hidden=True)
    feed_client.patch_controls("f", pin=1)
    feed_client.patch_rules(filters=["words!=300"])
    second_daemon = start_daemon(redis=redis_server.url, prefix="editors", role="api")
    assert second_daemon.get_feed_order(feed_client.feed) == list(map(feed_client.get_item_id, "fbce"))
    feed_client.patch_controls("b", hidden=True)
    wait_until(
        lambda: second_daemon.get_feed_order(feed_client.feed) == list(map(feed_client.get_item_id, "fce"))
    )
    second_daemon.stop()


def test_filters_select_by_value_list_and_number(feed_client):
    for filters, expected in (
        (["category=arts"], "def"),
        (["category=arts|sport", "words>=200", "words<500"], "cde"),
        (["category!=arts"], "abc"),
        (["tags=b|e"], "be"),
        (["words=100"], "b"),
        (["absent=1"], ""),
    ):
        assert (
            feed_client.get_order(filter=filters)
            == feed_client.get_order(filter=filters, by="ctr")
            == expected
        )
        assert feed_client.rank_items("abcdef", filter=filters) == expected
    assert feed_client.rank_items("dz", filter="category=arts") == "d"
    assert feed_client.rank_items("az", filter="category!=sport") == "z"
    feed_client.daemon.send_events(
        make_item(feed_client.get_item_id("a"), category="arts", tags=["e"]),
        make_item(feed_client.get_item_id("e"), tags=None),
    )
    assert feed_client.get_order(filter="category=arts") == "adef"
    assert feed_client.get_order(filter="tags=e") == "a"


def test_saved_rules_apply_to_every_list_and_requests_only_narrow_them(feed_client, read_published_order):
    feed_client.patch_rules(filters=["words>0"], caps={"category": 2})
    assert (
        feed_client.get_order()
        == feed_client.get_order(cap="category:3")
        == next(read_streamed_orders(feed_client))
        == "bcde"
    )
    assert feed_client.get_order(cap="category:1") == "bd"
    wait_until(lambda: read_published_order() == "bcdef")
    feed_client.patch_controls("f", pin=1)
    assert feed_client.get_order() == "fbcd"
    assert feed_client.patch_rules(filters=[], caps={}).json() == {
        "filters": [],
        "caps": {},
        "unclicked": False,
    }
    assert feed_client.get_order() == "fabcde"


def test_cap_retrieves_past_thousand_better_items_of_one_group(daemon):
    feed_client = FeedFixture(daemon)
    sport = [
        feed_client.make_item_events(f"s{n}", clicks=400, satisfied=300, category="sport")
        for n in range(1000)
    ]
    feed_client.publish_items(
        *sport, feed_client.make_item_events("a", clicks=50, satisfied=20, category="arts")
    )
    for by in ("score", "wilson"):
        names = feed_client.get_item_names(daemon.get_json(feed_client.path, n=3, cap="category:2", by=by))
        assert [name[0] for name in names] == ["s", "s", "a"]


def test_clicked_items_are_excluded_until_user_is_deleted(feed_client):
    user = feed_client.get_item_id("reader")
    assert feed_client.get_order(user=user, unclicked=True) == "abcdef"
    feed_client.daemon.send_events(
        make_interaction(feed_client.get_item_id("b"), user=user, feed=feed_client.feed)
    )
    assert (
        feed_client.get_order(user=user, unclicked=True)
        == feed_client.rank_items("abcdef", user, unclicked=True)
        == "acdef"
    )
    assert feed_client.get_order(user=user) == "acbdef"  # A repeat ranks lower, but stays.
    assert feed_client.get_order(user="another", unclicked=True) == "abcdef"
    feed_client.patch_rules(unclicked=True)
    assert feed_client.get_order(user=user) == "acdef"
    feed_client.daemon.http.delete(f"/users/{user}").raise_for_status()
    assert feed_client.get_order(user=user) == "abcdef"


def test_pages_neither_repeat_nor_skip_while_ranking_changes(daemon):
    feed_client = FeedFixture(daemon)
    names = [f"s{n}" for n in range(45)]
    feed_client.publish_items(
        *(feed_client.make_item_events(name, 50, 5, 2, category=n % 3) for n, name in enumerate(names))
    )
    next_names = iter(names * 2)

    def change_ranking():
        daemon.send_events(
            make_counts(
                feed_client.get_item_id(next(next_names)), 500, 300, satisfied=200, feed=feed_client.feed
            )
        )

    for params in ({"n": 10}, {"n": 10, "cap": "category:3"}, {"n": 15, "by": "ctr"}):
        assert Counter(
            name for page in read_pages(feed_client, change_ranking, **params) for name in page
        ) == Counter(names)


def test_pin_positions_count_from_first_page(feed_client):
    feed_client.patch_controls("a", pin=4)
    feed_client.patch_controls("b", pin=50)
    assert ["".join(page) for page in read_pages(feed_client, n=2, explore=False)] == ["cd", "ea", "fb", ""]


def test_logged_propensities_match_served_lists(daemon):
    feed_client = FeedFixture(daemon)
    feed_client.publish_items(
        *(feed_client.make_item_events(name, 60, 6, 3, category=name in "abc") for name in "abcdefg")
    )
    feed_client.patch_controls("g", pin=2)
    feed_client.patch_controls("a", boost=1.2)
    for params in ({"cap": "category:2"}, {"filter": "title!=Story b"}):
        served = {daemon.get_json(feed_client.path, n=4, **params)["ranking"] for _ in range(400)}
        lists = [
            line
            for line in map(json.loads, daemon.http.get("/served").iter_lines())
            if line["ranking"] in served
        ]
        assert {(line["items"][1]["id"], line["items"][1]["propensity"]) for line in lists} == {
            (feed_client.get_item_id("g"), 1)
        }
        # Inverse propensities sum to the number of items that can take a position.
        weights = [1 / line["items"][0]["propensity"] for line in lists]
        assert sum(weights) / len(served) == pytest.approx(6 if "cap" in params else 5, rel=0.25)


def test_audit_trail_records_each_change_once_with_author(feed_client):
    for _ in range(2):
        feed_client.patch_controls("a", pin=2, editor="alice", note="breaking")
    feed_client.patch_controls("a", hidden=True)
    hidden, pinned = feed_client.daemon.get_json("/audit", item=feed_client.get_item_id("a"))["entries"]
    assert {"control": "hidden", "feed": None, "before": False, "after": True}.items() <= hidden.items()
    assert {
        "editor": "alice",
        "note": "breaking",
        "feed": feed_client.feed,
        "after": 2,
    }.items() <= pinned.items()
    assert pinned["key"] == hashlib.sha256(KEYS["admin_keys"].encode()).hexdigest()[:8]
    first = feed_client.daemon.get_json("/audit/controls", feed=feed_client.feed)["items"][0]
    assert (first["item"], first["pin"], first["hidden"]) == (feed_client.get_item_id("a"), 2, True)


def test_read_key_cannot_edit_or_read_audit_trail(feed_client):
    headers = {"Authorization": f"Bearer {KEYS['read_keys']}"}
    for method, path in (
        ("PATCH", f"{feed_client.get_item_path('a')}/controls"),
        ("PATCH", f"{feed_client.path}/rules"),
        ("GET", "/audit"),
        ("GET", "/audit/controls"),
    ):
        assert (
            feed_client.daemon.http.request(method, path, headers=headers, json={"hidden": True}).status_code
            == 403
        )
    assert feed_client.get_order() == "abcdef"


def test_invalid_input_is_rejected_with_cause(feed_client):
    feed_client.patch_controls("a", pin=1)

    def get_feed(**params):
        return feed_client.daemon.http.get(feed_client.path, params=params)

    for response, status, cause in (
        (feed_client.patch_controls("b", pin=1, hidden=True), 409, feed_client.get_item_id("a")),
        (feed_client.patch_controls("b", pin=0), 400, "$.pin"),
        (feed_client.patch_controls("b", boost=-1), 400, "$.boost"),
        (feed_client.patch_controls("b", expires="soon"), 400, "not a time"),
        (feed_client.patch_controls("b", expires=20916), 400, "20916"),
        (feed_client.patch_controls("b", hide=True), 400, "unknown field `hide`"),
        (feed_client.patch_controls("b"), 400, "changes nothing"),
        (feed_client.patch_controls("nobody", hidden=True), 404, "no item"),
        (feed_client.patch_rules(filters=["category"]), 400, "category=science"),
        (feed_client.patch_rules(caps={"category": 0}), 400, "$.caps"),
        (get_feed(filter="words>many"), 400, "a number"),
        (get_feed(cap="category"), 400, "category:2"),
        (get_feed(cursor="nonsense!"), 400, "cursor"),
        (get_feed(cursor="A" * 40_000), 400, "5,000"),
        (get_feed(explore="perhaps"), 400, "`explore`"),
    ):
        assert (response.status_code, cause in response.json()["message"]) == (status, True), response.text
    assert feed_client.get_order() == "abcdef"


def test_csv_export_escapes_formulas(daemon):
    feed_client = FeedFixture(daemon)
    feed_client.publish_items(*map(feed_client.make_item_events, "abcde"))
    [header] = daemon.http.get(f"{feed_client.path}/bait?format=csv").content.decode("utf-8-sig").splitlines()
    assert header.startswith("item,title,verdict,")
    feed_client.publish_items(
        feed_client.make_item_events("x", 2000, 800, 20, title='=1+1, "really"'),
        feed_client.make_item_events("y", 4000, 100, 95),
    )
    text = daemon.http.get(f"{feed_client.path}/bait?format=csv").content.decode("utf-8-sig")
    rows = [(row["title"], row["verdict"]) for row in csv.DictReader(io.StringIO(text))]
    assert rows == [('\'=1+1, "really"', "bait"), ("Story y", "held_back")]


def test_filters_that_exclude_every_item_are_rejected(feed_client):
    assert feed_client.patch_rules(filters=["categroy=sport"]).status_code == 409
    assert feed_client.get_order() == "abcdef"


def test_max_age_applies_to_every_output_on_the_feed_clock(daemon, redis_server):
    client, last_year = FeedFixture(daemon), time.time() - 365 * 86_400

    def make_events(name, clicks, age_hours, **fields):
        item_id, timestamp = client.get_item_id(name), last_year - 3600 * age_hours
        return [
            make_item(item_id, feeds=[client.feed], **fields),
            make_counts(item_id, 5000, clicks, feed=client.feed, timestamp=timestamp),
        ]

    client.publish_items(
        make_events("a", 900, 0, published=last_year - 3600 * 30),
        make_events("b", 700, 20),
        make_events("c", 500, 0),
        make_events("d", 300, 20, published=last_year - 3600),
    )
    client.patch_controls("a", pin=1)
    client.patch_rules(max_age_hours=10).raise_for_status()
    assert client.get_order() == client.rank_items("abcd") == next(read_streamed_orders(client)) == "cd"
    wait_until(lambda: redis_server.client.zcard(f"editors:feed:{client.feed}") == 2)
    assert "older than the feed's limit of 10 hours" in client.patch_controls("b", boost=9).json()["excluded"]

    client.publish_items(make_events("e", 100, -9.5))
    wait_until(lambda: client.get_order() == "ce")
    client.patch_rules(max_age_hours=None)
    assert client.get_order() == "abcde"

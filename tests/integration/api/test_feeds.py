"""The ranking routes: /feeds, /rank, one item and the stream."""

import json
import time
from contextlib import closing
from itertools import islice

import pytest
from kafka import KafkaConsumer, TopicPartition
from kafka.admin import ConfigResource

from tests.support.events import make_counts, make_impression, make_interaction, make_item
from tests.support.waiting import wait_until


def get_relative_order(daemon, feed, names, **params):
    """The feed's order of these items. Other tests' items are candidates in every feed."""
    return [name for name in daemon.get_feed_order(feed, n=1000, **params) if name in names]


def test_item_reply_has_exact_counts_and_wilson_bounds(shared_daemon, feed):
    shared_daemon.send_events(make_counts("a2", 120, 18, satisfied=9, feed=feed))
    reply = shared_daemon.get_item("a2", feed)
    assert reply["wilson"] == pytest.approx({"lower": 0.097038, "upper": 0.224675}, abs=1e-6)
    expected = {"exposures": 120, "clicks": 18, "satisfied": 9, "ctr": 0.15, "exposures_needed": 545}
    assert expected.items() <= reply.items()
    assert (reply["enough_data"], reply["explain"]["headline_pull"]) == (False, None)
    assert shared_daemon.get_item("a2")["exposures"] == 0


def test_small_sample_ranks_low_and_baselines_sort_flagged_items_last(shared_daemon, feed):
    counts = {"small": (50, 1), "large": (10_000, 100), "flagged": (243, 1979), "unexposed": (0, 5)}
    shared_daemon.send_events(
        *(make_counts(name, *item_counts, feed=feed) for name, item_counts in counts.items())
    )
    assert get_relative_order(shared_daemon, feed, {"large", "small"}, by="score") == ["large", "small"]
    assert get_relative_order(shared_daemon, feed, counts, by="wilson") == [
        "large",
        "small",
        "flagged",
        "unexposed",
    ]
    assert get_relative_order(shared_daemon, feed, counts, by="ctr") == [
        "small",
        "large",
        "flagged",
        "unexposed",
    ]
    flagged = shared_daemon.get_item("flagged", feed)
    assert (flagged["clicks"], flagged["ctr"], flagged["flagged"]) == (1979, None, True)
    assert flagged["wilson"] == {"lower": 0, "upper": 1}


def test_click_only_log_is_ranked_by_clicks(shared_daemon, feed):
    shared_daemon.send_events(*(make_interaction(name, feed=feed) for name in "xyyyzz"))
    assert shared_daemon.get_feed_order(feed, n=3) == ["y", "z", "x"]


@pytest.mark.parametrize("name", ["news/2026:{a}", "标题", "a b", "50%25?#", "stream", "<script>"])
def test_special_characters_in_ids_round_trip(shared_daemon, feed, name):
    feed += name
    shared_daemon.send_events(make_counts(name, 10, 5, feed=feed))
    assert shared_daemon.get_item(name, feed)["clicks"] == 5
    assert shared_daemon.get_feed_order(feed, by="wilson", n=1) == [name]


def test_exploration_is_on_by_default(shared_daemon, feed):
    shared_daemon.send_events(*(make_counts(f"e{n}", 20, 2, feed=feed) for n in range(20)))
    replies = [shared_daemon.get_json(f"/feeds/{feed}") for _ in range(10)]
    assert len({reply["ranking"] for reply in replies}) == 10
    assert len({reply["items"][0]["item"] for reply in replies}) > 1
    assert len({tuple(shared_daemon.get_feed_order(feed)) for _ in range(5)}) == 1
    assert shared_daemon.get_item("e0", feed)["exposures"] == 20


def test_click_flood_and_future_timestamp_barely_change_scores(shared_daemon, feed):
    shared_daemon.send_events(*(make_counts(name, 2000, 100, feed=feed) for name in ("flooded", "steady")))
    before = shared_daemon.get_item("steady", feed)["score"]
    shared_daemon.send_events(*[make_interaction("flooded", user="flooder", feed=feed)] * 500)
    shared_daemon.send_events(make_impression("flooded", timestamp=time.time() + 365 * 86_400, feed=feed))
    flooded, steady = shared_daemon.get_item("flooded", feed), shared_daemon.get_item("steady", feed)
    assert flooded["clicks"] == 600
    assert 1 < flooded["score"] / steady["score"] < 1.1
    assert steady["score"] == pytest.approx(before, rel=0.02)


def test_hidden_expired_and_other_feeds_items_are_not_served(shared_daemon, feed):
    fields = {"hidden": True}, {"expires": 1}, {"feeds": ["elsewhere"]}, {"feeds": feed}, {}
    hidden, expired, other_feed_item, own_item, expiring = names = [f"{feed}-{n}" for n in range(5)]
    shared_daemon.send_events(
        *(make_item(name, **item_fields) for name, item_fields in zip(names, fields, strict=True))
    )
    for by in ("score", "wilson", "ctr"):
        assert set(get_relative_order(shared_daemon, feed, names, by=by)) == {own_item, expiring}
    ranked = shared_daemon.http.post(f"/rank/{feed}", json={"items": [{"id": name} for name in names]}).json()
    assert {entry["item"] for entry in ranked["items"]} == {other_feed_item, own_item, expiring}

    shared_daemon.send_events(make_item(expiring, expires=time.time() + 0.5), make_item(hidden, hidden=None))
    wait_until(lambda: set(get_relative_order(shared_daemon, feed, names)) == {own_item, hidden}, 5)
    assert expired not in shared_daemon.get_feed_order(n=1000)


def test_rank_accepts_metarank_request(shared_daemon):
    shared_daemon.send_events(make_counts("r-good", 1000, 300), make_counts("r-poor", 1000, 3))
    items = [{"id": name, "relevancy": 1} for name in ("r-poor", "r-unknown", "r-good", "r-poor")]
    body = {"event": "ranking", "id": "mine", "timestamp": "1599391467000", "user": "u", "items": items}
    reply = shared_daemon.http.post("/rank/xgboost?explore=false&explain=true", json=body).json()
    assert (reply["feed"], reply["ranking"], reply["model"]) == ("default", "mine", None)
    assert [entry["item"] for entry in reply["items"]] == ["r-good", "r-unknown", "r-poor"]
    assert [entry["exposures"] for entry in reply["items"]] == [1000, 0, 1000]
    assert len(shared_daemon.http.post("/rank/default?n=2", json=body).json()["items"]) == 2
    assert len(shared_daemon.http.post("/rank/default", json=body | {"n": 1}).json()["items"]) == 1
    assert shared_daemon.http.post("/rank/default", json={"items": []}).json()["items"] == []


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("GET", "/feeds/nowhere", None, 404, "no feed 'nowhere'"),
        ("GET", "/feeds/nowhere/stream", None, 404, "no feed 'nowhere'"),
        ("GET", "/feeds/default/items/nothing", None, 404, "no item 'nothing'"),
        ("GET", "/feeds/default?n=0", None, 400, "`n`: Expected `int` >= 1"),
        ("GET", "/feeds/default?n=10001", None, 400, "`n`: Expected `int` <= 10000"),
        (
            "GET",
            "/feeds/default?by=luck",
            None,
            400,
            "`by`: Invalid enum value 'luck': use score, wilson or ctr",
        ),
        ("GET", "/feeds/default?explore=perhaps", None, 400, "`explore`: Expected `bool`"),
        ("GET", "/feed", None, 404, "openapi"),
        ("GET", "/feedback", None, 405, "GET /feedback"),
        ("POST", "/rank/default", b"{", 400, "truncated"),
        ("POST", "/rank/default", b'{"user":"u"}', 400, "missing required field `items`"),
        ("POST", "/rank/default", b'{"items":[""]}', 400, "empty id"),
        ("POST", "/rollback", None, 409, "no earlier model"),
    ],
)
def test_error_reply_names_cause(shared_daemon, method, path, body, status, cause):
    response = shared_daemon.http.request(method, path, content=body)
    assert response.status_code == status
    assert cause in response.json()["message"]


def test_stream_sends_top_items_on_change(shared_daemon, feed):
    shared_daemon.send_events(
        make_counts("first", 1000, 500, feed=feed), make_counts("filler", 5000, 50, feed=feed)
    )
    with shared_daemon.http.stream("GET", f"/feeds/{feed}/stream?n=1") as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        lines = (line for line in response.iter_lines() if line.startswith("data:"))
        top_items = (json.loads(line[5:])["items"][0]["item"] for line in lines)
        assert next(top_items) == "first"
        shared_daemon.send_events(make_counts("second", 1000, 900, feed=feed))
        assert "second" in islice(top_items, 3)


def test_ranking_is_published_to_sorted_set_and_compacted_topic(
    start_daemon, broker, real_store, redis_server
):
    topic = broker.create_topic()
    kafka = {"kafka": broker.address, "topic": topic, "group": topic, "ranking_topic": f"{topic}-out"}
    daemon = start_daemon(redis=redis_server.url, prefix=real_store.prefix, **kafka)
    daemon.send_events(*(make_counts(f"i{n}", 1000, 10 * (n // 2)) for n in range(8)))
    daemon.send_events(make_item("i7", hidden=True))
    order = daemon.get_feed_order()
    assert len(order) == 7
    wait_until(
        lambda: (
            [name.decode() for name in real_store.redis.zrevrange(real_store.make_key("feed:default"), 0, -1)]
            == order
        )
    )

    with closing(KafkaConsumer(bootstrap_servers=broker.address, auto_offset_reset="earliest")) as consumer:
        consumer.assign([TopicPartition(f"{topic}-out", n) for n in range(3)])
        record = next(
            message
            for message in consumer
            if [entry["item"] for entry in json.loads(message.value)["items"]] == order
        )
    assert record.key == b"default"
    with broker.create_admin_client() as admin:
        configs = admin.describe_configs([ConfigResource("topic", f"{topic}-out")])
    assert configs["topic"][f"{topic}-out"]["cleanup.policy"]["value"] == "compact"

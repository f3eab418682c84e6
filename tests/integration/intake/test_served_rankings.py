"""Events that name a served ranking and no feed, and requests that name a session."""

import pytest

from tests.integration.intake.conftest import get_totals, run_command
from tests.support.events import make_impression, make_interaction, make_ranking
from tests.support.waiting import wait_until
from unbait.client import Client
from unbait.stream.repositories.counts import routing
from unbait.stream.storage.store import Store


@pytest.fixture
def home_feed(daemon, secondary):
    daemon.send_events(make_impression("seed", feed="home"))
    wait_until(lambda: "home" in secondary.get_json("/feeds")["feeds"])


@pytest.mark.parametrize("given_id", [None, "chosen-by-the-caller", 1234])
def test_events_count_in_the_feed_that_served_their_ranking(daemon, secondary, home_feed, given_id):
    first, second = f"first-{given_id}", f"second-{given_id}"
    served = secondary.http.post("/rank/home", json={"id": given_id, "items": [first, second]}).json()[
        "ranking"
    ]
    daemon.send_events(
        make_interaction(first, ranking=served), make_interaction(first, "like", ranking=served)
    )
    daemon.send_events(make_ranking(served, [first]), make_impression(second, ranking=served, feed=""))
    daemon.send_events(
        make_interaction(second, ranking=served, feed="default"), make_impression(second, ranking="foreign")
    )
    assert [get_totals(daemon, name, "home") for name in (first, second)] == [(1, 1, 1), (1, 0, 0)]
    assert [get_totals(daemon, name, "default") for name in (first, second)] == [(0, 0, 0), (1, 1, 0)]


def test_verify_passes_after_the_table_of_ranking_ids_has_changed(daemon, home_feed):
    daemon.send_events(make_interaction("verified", ranking="late"))
    for id in ("late", "evicted"):
        daemon.http.post("/rank/home", json={"id": id, "items": ["verified"]}).raise_for_status()
    served = daemon.get_json("/feeds/home")["ranking"]
    daemon.send_events(*(make_ranking(id, ["verified"]) for id in ("late", "evicted", served)))
    store = Store.from_url(daemon.settings["redis"], daemon.settings["prefix"])
    store.redis.delete(store.make_key("ranking_feeds"), store.make_key("ranking_feeds:order"))
    daemon.send_events(make_interaction("verified", ranking="evicted"))
    assert [get_totals(daemon, "verified", feed) for feed in ("home", "default")] == [(3, 0, 0), (0, 2, 0)]
    result = run_command(daemon, "verify")
    assert "every count agrees" in result.stderr, result.stdout


def test_table_of_ranking_ids_is_bounded(store, monkeypatch):
    monkeypatch.setattr(routing, "MAX_RANKING_IDS", 10)
    for _ in range(2):
        routing.store_ranking_feeds(store, {f"r{index}": "home" for index in range(25)})
    assert store.redis.hlen(store.make_key("ranking_feeds")) == 10
    assert store.redis.llen(store.make_key("ranking_feeds:order")) == 10


def test_client_rank_on_a_new_feed_counts_in_that_feed(daemon):
    with Client(daemon.url) as client:
        served = client.rank(["result"], feed="search")
        assert daemon.get_json("/feeds")["feeds"] == ["default"]
        daemon.send_events(make_interaction("result", ranking=served.id))
        client.shown(served)
        client.interaction("like", "result", served)
    daemon.wait_until_drained()
    assert get_totals(daemon, "result", "search") == (1, 1, 1)
    assert get_totals(daemon, "result", "default") == (0, 0, 0)


def test_unclicked_filter_uses_the_session_without_a_user(daemon, home_feed):
    with Client(daemon.url) as client:
        served = client.rank(["read", "unread"], feed="home", session="s1")
        client.shown(served, session="s1")
        client.interaction("click", "read", served, session="s1")
    daemon.wait_until_drained()

    def rank_items(query="", **body):
        response = daemon.http.post(f"/rank/home?unclicked=true&{query}", json={"items": ["read"], **body})
        return [entry["item"] for entry in response.json()["items"]]

    assert rank_items(session="s1") == rank_items("session=s1") == []
    assert rank_items(session="s2") == rank_items(user="other") == ["read"]
    assert rank_items(session="s1", user="other") == []
    assert "read" in daemon.get_feed_order("home", n=1000, unclicked=True, session="s2")
    assert "read" not in daemon.get_feed_order("home", n=1000, unclicked=True, session="s1")


def test_session_keeps_its_headline(daemon, home_feed):
    daemon.send_events({"event": "item", "item": "tested", "fields": {"headlines": ["A", "B", "C"]}})

    def get_headline(session):
        response = daemon.http.post("/rank/home", json={"items": ["tested"], "session": session})
        return response.json()["items"][0]["headline"]

    assert len({get_headline("steady") for _ in range(20)}) == 1
    assert len({get_headline(f"s{index}") for index in range(20)}) > 1


def test_sessions_are_not_held_out(start_daemon):
    daemon, names = start_daemon(holdout=0.5), [f"v{index}" for index in range(20)]
    assert {daemon.get_json("/feeds/default", user=name)["by"] for name in names} == {"score", "wilson"}
    assert {daemon.get_json("/feeds/default", session=name)["by"] for name in names} == {"score"}

"""DELETE /feeds/{feed}."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.integration.intake.conftest import get_totals, run_command
from tests.support.events import make_counts, make_impression, make_interaction, make_item, make_ranking
from tests.support.waiting import wait_until
from unbait.stream.events.hashing import hash_id
from unbait.stream.repositories.counts import history
from unbait.stream.storage.store import Store


def make_visit(feed):
    parts = {"feed": feed, "user": "u"}
    return [
        make_item("story", headlines=["One", "Two"]),
        make_ranking("r", [{"id": "story", "headline": "One"}], **parts),
        make_interaction("story", id="c", ranking="r", **parts),
        make_interaction("story", "like", **parts),
    ]


@pytest.fixture
def feed_store(daemon):
    return Store.from_url(daemon.settings["redis"], daemon.settings["prefix"])


def test_deletion_removes_the_feed_everywhere_and_frees_its_slot_under_max_feeds(
    daemon, secondary, feed_store
):
    daemon.send_events(*make_visit("old"), *make_visit("kept"))
    daemon.http.patch("/feeds/old/items/story/controls", json={"pin": 1}).raise_for_status()
    wait_until(
        lambda: (
            feed_store.redis.exists(feed_store.make_key("feed:old"))
            and "old" in secondary.get_json("/feeds")["feeds"]
        )
    )
    with secondary.http.stream("GET", "/feeds/old/stream") as stream:
        assert daemon.http.delete("/feeds/old?editor=Ada").status_code == 200
        assert stream.read().startswith(b"data:")  # returns only because the stream ends

    assert [api.http.get("/feeds/old").status_code for api in (daemon, secondary)] == [404, 404]
    assert daemon.http.delete("/feeds/old").status_code == 404
    wait_until(lambda: not list(feed_store.redis.scan_iter(feed_store.make_key("*:old"))))
    assert feed_store.read_rows("rules", [b"old"]) == [None]
    assert {hash_id("old"), hash_id("kept")} & set(history.read_facts(feed_store)["feed"].tolist()) == {
        hash_id("kept")
    }
    entry = daemon.get_json("/audit")["entries"][0]
    assert [entry[key] for key in ("control", "before", "after", "editor")] == ["feed", "old", None, "Ada"]
    assert get_totals(daemon, "story", "kept") == (1, 1, 1)
    daemon.send_events(make_impression("story", feed="new"))


@pytest.mark.parametrize("feed", ["again", "default"])
def test_feed_starts_empty_after_deletion_and_counts_the_same_events_again(daemon, feed):
    daemon.send_events(*make_visit(feed), make_counts("stale", 100, 10, feed=feed))
    assert daemon.http.delete(f"/feeds/{feed}").status_code == 200
    assert daemon.http.get(f"/feeds/{feed}/items/stale").status_code == 404
    for _ in range(2):
        daemon.send_events(*make_visit(feed))
    assert get_totals(daemon, "story", feed) == (1, 1, 1)
    arm = daemon.get_item("story", feed)["headline_test"]["headlines"][0]
    assert (arm["exposures"], arm["clicks"]) == (1, 1)


def test_events_accepted_before_the_deletion_do_not_recreate_the_feed(daemon, paused_consumer):
    assert daemon.http.post("/feedback", json=make_visit("queued")).status_code == 200
    with ThreadPoolExecutor() as pool:
        deletion = pool.submit(daemon.http.delete, "/feeds/queued")
        with pytest.raises(TimeoutError):
            deletion.result(0.3)
        paused_consumer.resume()
        assert deletion.result().status_code == 200
    assert daemon.wait_until_drained()["feeds"] == ["default"]


def test_verify_passes_across_deletions(daemon, tmp_path):
    daemon.send_events(
        *make_visit("deleted"), *make_visit("reused"), make_counts("story", 7, 1, feed="reused")
    )
    assert run_command(daemon, "backup", tmp_path / "before.gz").returncode == 0
    for feed in ("deleted", "reused"):
        daemon.http.delete(f"/feeds/{feed}").raise_for_status()
    daemon.send_events(*make_visit("reused"))
    for options in ((), ("--since", tmp_path / "before.gz")):
        result = run_command(daemon, "verify", *options)
        assert "every count agrees" in result.stderr, result.stdout

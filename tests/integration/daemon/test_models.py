"""Training, embedding updates, rollback and user erasure, through the daemon."""

import re

import pytest

from tests.support.daemon import Daemon, run_unbait
from tests.support.events import generate_events, make_counts, make_impression, make_item
from tests.support.waiting import wait_until
from unbait.stream.events.hashing import encode_keys, hash_id, hash_ids
from unbait.stream.repositories.counts import history
from unbait.stream.storage.keys import USERS, get_vectors_table
from unbait.stream.storage.store import Store

ITEMS = [make_item(f"i{n}", title=f"Story {n} on topic{n % 4}", category=f"c{n % 4}") for n in range(50)]
EVENTS = [*ITEMS, {"event": "user", "user": "u1", "fields": {"country": "NO"}}, *generate_events(1500)]


@pytest.fixture(scope="module")
def trained_daemon(tmp_path_factory, redis_server):
    with Daemon(tmp_path_factory.mktemp("models"), redis=redis_server.url, prefix="models") as daemon:
        assert daemon.train_model()["promoted"] is False
        daemon.send_events(*EVENTS)
        assert daemon.train_model()["promoted"]
        yield daemon


def test_feed_reports_model_version_and_is_personalized(trained_daemon):
    model = trained_daemon.get_json("/status")["model"]
    assert trained_daemon.get_json("/feeds/default")["model"] == model["version"]
    assert model["device"].startswith(("cpu", "cuda"))
    for user in (2, 3):
        assert [int(name[1:]) % 4 for name in trained_daemon.get_feed_order(user=f"u{user}", n=5)] == [
            user
        ] * 5
    assert trained_daemon.get_feed_order(user="unknown") == trained_daemon.get_feed_order()
    metrics = trained_daemon.http.get("/metrics").text
    assert all(name in metrics for name in ("unbait_model_age_seconds", "unbait_training_seconds"))
    span_seconds = trained_daemon.get_json("/status")["history"]["span_seconds"]
    assert f"unbait_history_span_seconds {float(span_seconds)}" in metrics


def test_new_or_edited_item_is_encoded_before_the_next_training(trained_daemon):
    def get_personal_factor():
        return trained_daemon.get_json("/feeds/default/items/new", user="u2")["explain"]["personal_taste"]

    trained_daemon.send_events(make_item("new", title="Story on topic2", category="c2"))
    assert trained_daemon.get_item("new")["explain"]["headline_pull"] > 0
    preferred_factor = get_personal_factor()
    trained_daemon.send_events(make_item("new", title="Story on topic3", category="c3", hidden=True))
    assert preferred_factor > 1 > get_personal_factor()


def test_100_of_10000_outranks_1_of_50_before_and_after_training(trained_daemon):
    trained_daemon.send_events(
        make_counts("low_count", 50, 1, feed="pair"), make_counts("high_count", 10_000, 100, feed="pair")
    )
    before = trained_daemon.get_feed_order("pair", n=100)
    assert trained_daemon.train_model()["promoted"]
    for order in (before, trained_daemon.get_feed_order("pair", n=100)):
        assert order.index("high_count") < order.index("low_count")


def test_rollback_serves_the_previous_version(trained_daemon):
    first_version = trained_daemon.get_json("/status")["model"]["version"]
    trained_daemon.send_events(*generate_events(500, seed=1))
    outcome = trained_daemon.train_model()
    assert outcome["promoted"] and outcome["version"] > first_version
    assert run_unbait("rollback", "--url", trained_daemon.url).returncode == 0
    assert trained_daemon.get_json("/feeds/default")["model"] == first_version
    assert trained_daemon.http.post("/rollback", params={"version": outcome["version"]}).status_code == 200
    assert trained_daemon.http.post("/rollback", params={"version": 999}).status_code == 404


def test_erased_user_is_absent_from_every_model_even_after_replay(trained_daemon, redis_server):
    store, name = Store(redis_server.client, "models"), encode_keys(hash_ids(["u1"]))

    def find_user_data():
        versions = [summary["version"] for summary in trained_daemon.get_json("/models")["versions"]]
        return [
            store.read_rows(USERS, [b"u1"]) != [None],
            hash_id("u1") in history.read_facts(store)["user"],
            any(store.read_rows(get_vectors_table(version, USERS), name) != [None] for version in versions),
            trained_daemon.get_feed_order(user="u1") != trained_daemon.get_feed_order(),
        ]

    totals = trained_daemon.get_json("/status")["totals"]
    assert find_user_data() == [True] * 4
    trained_daemon.http.delete("/users/u1").raise_for_status()
    assert (find_user_data(), trained_daemon.get_json("/status")["totals"]) == ([False] * 4, totals)
    trained_daemon.send_events(
        *(event for event in EVENTS + generate_events(200, seed=2) if event.get("user") == "u1")
    )
    trained_daemon.train_model()
    assert find_user_data() == [False] * 4


def test_model_stays_served_after_restart_failed_training_and_trainer_kill(start_daemon):
    daemon = start_daemon(train_every=0.5)
    daemon.send_events(*EVENTS)
    wait_until(lambda: daemon.get_json("/status")["model"])  # A scheduled training.
    daemon.stop()
    daemon.settings |= {"train_every": 0, "device": "cuda:99"}
    daemon.start()
    version, order = daemon.get_json("/status")["model"]["version"], daemon.get_feed_order(user="u2")

    result = run_unbait("train", "--url", daemon.url)
    assert (result.returncode, "cuda" in result.stdout.lower()) == (1, True)
    killed_trainer = daemon.find_worker("trainer")
    killed_trainer.kill()
    assert (daemon.get_json("/feeds/default")["model"], daemon.get_feed_order(user="u2")) == (version, order)
    assert re.search(r'unbait_trainings_total\{outcome="failed"\} [1-9]', daemon.http.get("/metrics").text)
    daemon.send_events(make_impression("i1"))
    wait_until(lambda: daemon.find_worker("trainer").pid != killed_trainer.pid)


def test_counts_without_satisfaction_are_not_scored_as_clickbait(start_daemon):
    daemon = start_daemon()
    daemon.send_events(
        *(make_counts(f"i{n}", 3000, 60, satisfied=25 + n % 10) for n in range(30)),
        make_counts("unreported", 10_000, 100),
        make_counts("low_count", 50, 1),
        make_counts("bait", 10_000, 100, satisfied=0),
        make_counts("reported_later", 10_000, 100),
        make_counts("reported_later", None, None, satisfied=50),
    )
    for step in (lambda: None, daemon.train_model):
        step()
        satisfaction = {
            name: daemon.get_item(name)["explain"]["satisfaction"]
            for name in ("unreported", "reported_later", "bait")
        }
        assert satisfaction == pytest.approx(
            {"unreported": 0.5, "reported_later": 0.5, "bait": 0.1}, abs=0.15
        )
        assert daemon.get_item("unreported")["score"] > daemon.get_item("low_count")["score"]

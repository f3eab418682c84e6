"""A rollback's hold, through a daemon that trains on a schedule."""

import json

from tests.support.daemon import run_unbait
from tests.support.events import generate_events, make_item
from tests.support.waiting import wait_until

ORPHANED_TABLE = "vectors:99:users"


def wait_for_scheduled_training(daemon, store):
    """Wait until a training on every counted fact has ended, and the daemon serves its outcome."""

    def is_trainer_idle():
        checkpoint = store.read_checkpoint()
        training = checkpoint.training
        _, trained_fact_count = training.last_start or (None, None)
        has_ended = sum(training.outcome_counts.values()) == training.started_count
        return has_ended and trained_fact_count == checkpoint.history.fact_count

    wait_until(is_trainer_idle, 120)
    daemon.send_events()


def test_rollback_holds_across_scheduled_trainings_and_restarts(start_daemon):
    daemon = start_daemon(train_every=0.2)
    store = daemon.open_store()
    items = [make_item(f"i{n}", title=f"Story {n} on topic{n % 4}", category=f"c{n % 4}") for n in range(50)]
    daemon.send_events(*items, *generate_events(1500))
    wait_for_scheduled_training(daemon, store)
    first_version = wait_until(lambda: daemon.get_json("/models")["serving"])
    assert daemon.train_model()["version"] > first_version

    daemon.http.post("/rollback", params={"version": first_version, "editor": "alice"}).raise_for_status()
    daemon.send_events(*generate_events(300, seed=1))
    wait_for_scheduled_training(daemon, store)
    assert store.read_checkpoint().served_model.version == first_version
    assert daemon.train_model()["version"] > first_version
    assert daemon.get_json("/models")["hold"] is None

    assert run_unbait("rollback", first_version, "--url", daemon.url).returncode == 0
    store.redis.hset(store.make_key(ORPHANED_TABLE), "name", "vector")
    daemon.stop()
    assert daemon.start().get_json("/models")["hold"]["version"] == first_version
    store = daemon.open_store()
    wait_until(lambda: not store.count_rows(ORPHANED_TABLE))

    result = run_unbait("rollback", "--release", "--url", daemon.url, "--format", "json")
    assert json.loads(result.stdout) == {"version": first_version, "released": True}
    assert daemon.http.delete("/rollback").json()["released"] is False
    entries = daemon.get_json("/audit")["entries"]
    changes = [(entry["control"], entry["after"]) for entry in entries]
    assert changes == [("model_hold", None), ("model", first_version)] * 2
    assert entries[-1]["editor"] == "alice"

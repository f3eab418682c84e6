"""Every release must read the state of all earlier ones. `formats/` has a backup in each released format."""

from pathlib import Path

import pytest

from tests.support.daemon import Daemon, run_unbait
from tests.support.events import generate_events, make_counts, make_item, recount_totals
from unbait.stream.repositories.counts import history

EVENTS = [
    *(make_item(f"i{n}", title=f"Story {n}", category=f"c{n % 4}") for n in range(12)),
    make_item("i0", headlines=["Calm", "Loud"]),
    *generate_events(150, items=12, users=4),
    make_counts("i0", 100, 10, satisfied=5, headline="Loud"),
]


def create_format_backup(path, directory):
    """Write the backup for a new format to `path`, from a daemon that runs in `directory`."""
    with Daemon(directory) as daemon:
        daemon.send_events(*EVENTS)
        daemon.train_model()
        daemon.http.patch("/feeds/default/items/i7/controls", json={"pin": 1}).raise_for_status()
        run_unbait("backup", path, "--data-dir", daemon.directory / "unbait-data", check=True)


@pytest.mark.parametrize(
    "backup", sorted(Path(__file__).with_name("formats").glob("*.gz")), ids=lambda path: path.stem
)
def test_released_format_is_read_without_loss(backup, start_daemon, tmp_path):
    run_unbait("restore", backup, "--data-dir", tmp_path / "data", check=True)
    daemon = start_daemon(data_dir=tmp_path / "data", idle_days=36_500)
    clicked = {event["item"] for event in EVENTS if event.get("type") == "click" and event["user"] == "u1"}
    unclicked_items = daemon.get_feed_order(n=20, user="u1", unclicked=True)
    assert clicked and set(unclicked_items) == {f"i{n}" for n in range(12)} - clicked
    items = daemon.get_json("/feeds/default", n=20, explain=True)["items"]
    expected_totals = recount_totals(EVENTS)
    assert {name: sum(entry[name] for entry in items) for name in expected_totals} == expected_totals
    assert items[0]["item"] == daemon.get_json("/audit")["entries"][0]["item"] == "i7"
    assert [arm["clicks"] for arm in daemon.get_item("i0")["headline_test"]["headlines"]] == [0, 10]
    facts = history.read_facts(daemon.open_store())
    assert facts["amount"].sum() == sum(expected_totals.values())

    daemon.send_events(make_item("new", title="Story 1", category="c1"))
    assert daemon.get_item("new")["explain"]["headline_pull"] > 0
    assert daemon.train_model()["failed"] is False

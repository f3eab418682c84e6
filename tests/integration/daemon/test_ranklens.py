"""Real Metarank events, end to end. RankLens is by the Metarank authors, CC BY-SA 4.0."""

import gzip
import random
from contextlib import suppress

import psutil
import pytest

from tests.support.daemon import run_unbait, to_cli_flags
from tests.support.waiting import wait_until

EXPECTED_TOTALS = {"exposures": 235_200, "clicks": 46_125, "satisfied": 0}
EVENT_COUNT = 58_437
ITEM_EVENT_COUNT = 2512
"""Item events are edits, so a repeated one is applied again and is not a duplicate."""


@pytest.fixture
def events_path(public_data_directory):
    return public_data_directory / "ranklens" / "events.jsonl.gz"


def replay_file(daemon, log_settings, path):
    result = run_unbait("replay", path, *(to_cli_flags(**log_settings) or ["--url", daemon.url]))
    assert result.returncode == 0, result.stderr


def assert_counts_exact(daemon):
    assert daemon.wait_until_drained()["totals"] == EXPECTED_TOTALS
    item = daemon.get_item("296")
    assert (item["clicks"], item["exposures"]) == (156, 297)


def test_shuffled_and_repeated_replays_are_counted_once(start_daemon, log_settings, events_path, tmp_path):
    daemon = start_daemon(**log_settings)
    lines = gzip.decompress(events_path.read_bytes()).splitlines()
    random.Random(0).shuffle(lines)
    (tmp_path / "shuffled.jsonl").write_bytes(b"\n".join(lines))
    replay_file(daemon, log_settings, tmp_path / "shuffled.jsonl")
    assert_counts_exact(daemon)
    replay_file(daemon, log_settings, events_path)
    assert_counts_exact(daemon)
    assert daemon.get_json("/status")["events"]["duplicate"] == EVENT_COUNT - ITEM_EVENT_COUNT


def test_sigkill_after_the_first_commit_loses_no_event(start_daemon, log_settings, events_path):
    daemon = start_daemon(**log_settings)
    consumer = daemon.find_worker("consumer")
    consumer.suspend()
    daemon.http.post("/feedback", content=events_path.read_bytes()).raise_for_status()
    consumer.resume()
    wait_until(lambda: daemon.get_json("/status")["totals"]["exposures"])
    children = daemon.list_children()
    daemon.kill()
    for process in children:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    daemon.start()
    assert_counts_exact(daemon)
    assert daemon.get_json("/status")["events"]["counted"] == EVENT_COUNT
    if not log_settings:  # Training reads only Redis, so one log back end covers it.
        assert_trained_model_personalizes(daemon)


def assert_trained_model_personalizes(daemon):
    outcome = daemon.train_model()
    assert outcome["promoted"]
    users = ("90df34e521cc3d53af5f42f5c16ecb60", "561c59f201e70207d8c336412977ebaa", "unknown")
    assert daemon.get_json("/feeds/default", user=users[0])["model"] == outcome["version"]
    assert len({tuple(daemon.get_feed_order(user=user, n=20)) for user in users}) == 3

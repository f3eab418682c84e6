"""`backup`, `restore` and `verify`."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.daemon import run_unbait, to_cli_flags
from tests.support.events import generate_events, make_counts, make_impression, make_item, recount_totals
from tests.support.waiting import wait_until
from unbait.service.file_formats.backups import read_backup
from unbait.stream.repositories.models.versions import load_encoder, load_version
from unbait.stream.storage.backup import restore_state
from unbait.stream.storage.checkpoint import IncompatibleStateError
from unbait.stream.storage.keys import ITEMS, get_counters_table, get_vectors_table


def run_command(daemon, *arguments, **settings):
    return run_unbait(
        *arguments, *to_cli_flags(**daemon.settings | settings), cwd=daemon.directory, timeout=120
    )


def read_stored_model(store, version):
    vectors = dict(store.scan_rows(get_vectors_table(version, ITEMS)))
    assert len(vectors) == 50
    return vectors, load_version(store, version).header, load_encoder(store, version)


def test_backup_under_traffic_restores_counts_model_and_deduplication_window(
    start_daemon, log_settings, tmp_path
):
    daemon, backup_path = start_daemon(**log_settings), tmp_path / "backup.gz"
    events = [event for event in generate_events(1500) if event.get("id")]
    daemon.send_events(make_item("i1", title="One"), make_item("i2", hidden=True), *events[:2000])
    version = daemon.train_model()["version"]
    daemon.http.patch("/feeds/default/items/i3/controls", json={"pin": 1}).raise_for_status()
    daemon.http.patch("/feeds/default/items/i4/controls", json={"hidden": True}).raise_for_status()
    audit = daemon.get_json("/audit")
    model = read_stored_model(daemon.open_store(), version)
    with ThreadPoolExecutor() as pool:
        backup_future = pool.submit(run_command, daemon, "backup", backup_path)
        for start in range(2000, len(events), 25):
            daemon.send_events(*events[start : start + 25])
    assert backup_future.result().returncode == 0, backup_future.result().stderr
    assert backup_path.stat().st_mode & 0o077 == 0
    assert "already holds" in run_command(daemon, "restore", backup_path).stderr

    daemon.stop()
    daemon.settings["data_dir"] = "other"
    assert run_command(daemon, "restore", backup_path).returncode == 0
    daemon.start()
    if not log_settings:  # Only Kafka retains the events that were sent after the backup.
        daemon.send_events(*events)
    assert daemon.wait_until_drained()["totals"] == recount_totals(events)
    assert daemon.get_json("/status")["model"]["version"] == version
    assert daemon.get_item("i1")["title"] == "One"
    assert read_stored_model(daemon.open_store(), version) == model
    order = daemon.get_feed_order(n=100)
    assert (order[0], {"i2", "i4"} & set(order), daemon.get_json("/audit")) == ("i3", set(), audit)
    assert run_command(daemon, "verify").returncode == 0


def test_corrupt_backup_writes_nothing_and_interrupted_restore_cannot_be_opened(
    start_daemon, real_store, tmp_path
):
    daemon, backup_path = start_daemon(), tmp_path / "backup.gz"
    daemon.send_events(*generate_events(100))
    daemon.stop()
    assert "not a data directory" in run_command(daemon, "backup", backup_path, data_dir="mistyped").stderr
    assert run_command(daemon, "backup", backup_path).returncode == 0
    (tmp_path / "truncated.gz").write_bytes(backup_path.read_bytes()[:-9])
    assert (
        "not a complete backup"
        in run_command(daemon, "restore", tmp_path / "truncated.gz", data_dir="new").stderr
    )
    assert not (daemon.directory / "new").exists()

    chunks = list(read_backup(backup_path))
    restore_state(real_store, chunks[:-1])
    with pytest.raises(IncompatibleStateError, match="restore"):
        real_store.read_checkpoint()
    restore_state(real_store, chunks)
    assert real_store.read_checkpoint().totals.clicks == recount_totals(generate_events(100))["clicks"]


def test_verify_accepts_correct_counts_and_reports_mismatch(start_daemon, log_settings):
    daemon = start_daemon(**log_settings)
    daemon.send_events(*generate_events(300), make_counts("a", 10, 2), make_counts("b", 10, 3))
    assert "every count agrees" in run_command(daemon, "verify").stderr
    store = daemon.open_store()
    [other_row] = store.read_rows(get_counters_table("default"), [b"b"])
    store.redis.hset(store.make_key(get_counters_table("default")), "a", other_row)
    result = run_command(daemon, "verify", "--format", "json")
    expected_mismatch = {"feed": "default", "item": "a", "total": "clicks", "stored": 3, "recounted": 2}
    assert (result.returncode, json.loads(result.stdout)) == (1, [expected_mismatch])


def test_verify_checks_later_range_when_log_is_trimmed(start_daemon, tmp_path):
    daemon, backup_path, events = start_daemon(log_keep_mb=1), tmp_path / "backup.gz", generate_events(300)
    daemon.send_events(*[make_impression("a", note="x" * 500)] * 4000, *events[:500])
    wait_until(lambda: "--since" in run_command(daemon, "verify").stderr)
    assert run_command(daemon, "backup", backup_path).returncode == 0
    daemon.send_events(*events)
    result = run_command(daemon, "verify", "--since", backup_path)
    assert (result.returncode, f"Recounted {len(events):,} records" in result.stderr) == (0, True)
    with ThreadPoolExecutor() as pool:
        verify_future = pool.submit(run_command, daemon, "verify", "--seconds", 1)
        wait_until(lambda: daemon.send_events(*events[:20]) or verify_future.done())
    assert verify_future.result().returncode == 0
    assert re.search(r"Recounted [1-9]", verify_future.result().stderr)

"""The daemon's reports of a full disk and of a damaged append-only file."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support.daemon import Daemon, run_unbait
from tests.support.events import make_counts
from tests.support.ports import reserve_port
from tests.support.waiting import wait_until


def run_doctor(directory):
    result = run_unbait(
        "doctor", "--data-dir", directory, "--port", reserve_port(), "--format", "csv", timeout=60
    )
    return "\n".join(line for line in result.stdout.splitlines() if line.startswith("problem"))


def test_zeroed_tail_is_repaired_and_reported_until_the_notice_is_deleted(start_daemon):
    daemon = start_daemon()
    daemon.send_events(make_counts("a", 1, 0))
    daemon.stop()
    directory = daemon.directory / "unbait-data"
    aof = next(directory.glob("appendonlydir/*.incr.aof"))
    aof.write_bytes(aof.read_bytes()[:-10] + bytes(100_000))
    assert "ends in zeros" in run_doctor(directory)

    daemon.start().send_events(make_counts("a", 1, 0))
    assert daemon.get_item("a")["exposures"] == 2
    [warning] = daemon.get_json("/readyz")["warnings"]
    for report in (warning, daemon.read_output(), run_doctor(directory)):
        assert "ends in zeros" in report and "restore a backup" in report
    (directory / "data-loss.txt").unlink()
    assert daemon.get_json("/readyz") == {"status": "ok"}


class DaemonOnSmallDisk(Daemon):
    """Its data directory is a tmpfs in a private mount namespace."""

    MOUNT_COMMAND = ("unshare", "-Urm", "sh", "-ec", 'mount -t tmpfs -o size=8m none "$0"; exec "$@"')

    def spawn_process(self, command, **environment):
        (directory := self.directory / "unbait-data").mkdir()
        super().spawn_process([*self.MOUNT_COMMAND, directory, *command], **environment)


def test_full_disk_is_reported_and_restarts_back_off_until_space_is_freed(start_server, tmp_path):
    probe = subprocess.run(
        ["env", *DaemonOnSmallDisk.MOUNT_COMMAND, tmp_path, "true"], capture_output=True, text=True
    )
    if probe.returncode:
        pytest.skip(f"this user cannot mount a tmpfs in a user namespace: {probe.stderr}")
    daemon = start_server(DaemonOnSmallDisk)
    daemon.send_events(make_counts("a", 1, 0))
    directory = Path(f"/proc/{daemon.process.pid}/root{daemon.directory}/unbait-data")
    with pytest.raises(OSError, match="No space"):
        (directory / "filler").write_bytes(bytes(8 << 20))

    def get_restarts():
        assert "is full (0 bytes free): free some space" in daemon.http.get("/readyz").json()["message"]
        lines = [json.loads(line) for line in daemon.read_output().splitlines() if "restarting" in line]
        return len(lines) >= 2 and lines[:2]

    restarts = wait_until(get_restarts)
    assert [(line["delay"], "is full" in line["reason"]) for line in restarts] == [(1, True), (2, True)]
    assert "is full" in run_doctor(directory)
    (directory / "filler").unlink()
    event = make_counts("a", 1, 0, id="2")
    wait_until(lambda: daemon.http.post("/feedback?wait=true", json=event).status_code == 200)
    assert daemon.get_item("a")["exposures"] == 2

"""Reading several logs as one."""

import threading
import time
from contextlib import closing

import pytest

from tests.support.waiting import wait_until
from unbait.stream.log.interface import LogUnavailable, PartitionBatch
from unbait.stream.log.joined_log import JoinedLog


class FakeLog:
    """A log that returns one more record whenever `ready` is set."""

    def __init__(self, name, ready=True, error=None):
        self.name, self.ready, self.error = name, threading.Event(), error
        if ready:
            self.ready.set()

    def read(self, offsets, timeout):
        if self.error:
            raise self.error
        start = offsets.get(self.name, 0)
        return [PartitionBatch(self.name, start, start + 1)] if self.ready.wait(timeout) else []

    def acknowledge(self, offsets): ...

    def close(self): ...


def test_idle_or_failing_log_does_not_delay_a_busy_one():
    logs = FakeLog("idle", ready=False), FakeLog("failing", error=LogUnavailable()), FakeLog("busy")
    with closing(JoinedLog(*logs)) as log:
        start_time = time.monotonic()
        assert [log.read({"busy": n}, 1) for n in range(100)] == [
            [PartitionBatch("busy", n, n + 1)] for n in range(100)
        ]
        assert time.monotonic() - start_time < 10  # Waiting for the other logs would take 100 s.


def test_error_is_raised_once_the_other_logs_are_idle():
    logs = FakeLog("idle", ready=False), FakeLog("failing", error=LogUnavailable("gone"))
    with closing(JoinedLog(*logs)) as log, pytest.raises(LogUnavailable, match="gone"):
        wait_until(lambda: log.read({}, 0.05), 10)


def test_read_from_stale_offsets_is_discarded():
    with closing(JoinedLog(slow := FakeLog("slow", ready=False))) as log:
        assert log.read({"slow": 9}, 0) == []
        slow.ready.set()
        assert log.read({"slow": 4}, 10) == [PartitionBatch("slow", 4, 5)]

"""The problems that a consumer reports in its heartbeat."""

import os
from contextlib import nullcontext
from unittest.mock import Mock

import pytest
import redis

from unbait.service.runtime.heartbeat import Heartbeat
from unbait.stream.repositories.heartbeats import read_consumer_reports
from unbait.stream.storage.snapshot import read_consistent_snapshot


class HeartbeatHarness:
    def __init__(self, store):
        self.store, self.now = store, 0.0
        self.heartbeat = Heartbeat(store, os.getpid(), lambda: self.now)

    def get_problem_after(self, seconds, *outcomes):
        """Advance the clock by `seconds`, and run one step for each outcome: a result or an exception."""
        self.now += seconds
        for outcome in outcomes:
            with pytest.raises(type(outcome)) if isinstance(outcome, Exception) else nullcontext():
                self.heartbeat.run_step(Mock(side_effect=[outcome]))
        self.heartbeat.send_report()
        return read_consumer_reports(self.store, os.getpid()).local_problem


@pytest.fixture
def harness(real_store):
    return HeartbeatHarness(real_store)


def test_blocked_step_is_reported_unless_a_backup_holds_the_write_lock(harness, real_store):
    assert read_consistent_snapshot(real_store, lambda: harness.get_problem_after(600)) == ""
    assert harness.get_problem_after(5) == ""
    assert "blocked on one batch for 25 s" in harness.get_problem_after(20)


def test_commit_resets_the_failure_count_and_an_empty_read_does_not(harness):
    error = redis.ResponseError("the cause")
    assert harness.get_problem_after(1, error, True, error, True, error, True) == ""
    assert "the cause" in harness.get_problem_after(1, error, False, error, False, error, False)
    assert harness.get_problem_after(5, False) == ""


def test_partially_applied_commit_is_reported_until_a_commit_succeeds(harness):
    harness.get_problem_after(1, redis.ResponseError("WRONGTYPE Operation against a key"))
    assert "WRONGTYPE" in harness.get_problem_after(60, False)
    assert harness.get_problem_after(1, True) == ""

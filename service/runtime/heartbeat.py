"""Tracks whether a consumer's steps succeed, and publishes that in its heartbeat for `/readyz`."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from unbait.stream.repositories.heartbeats import (
    HEARTBEAT_INTERVAL_SECONDS,
    write_heartbeat,
)
from unbait.stream.storage.connection import REDIS_ERRORS
from unbait.stream.storage.keys import WRITE_LOCK
from unbait.stream.storage.lease import is_lease_held
from unbait.stream.storage.store import Store

from .retry import format_error

_STEP_TIMEOUT_SECONDS = 20
_MIN_REPORTED_FAILURES = 3
"""Fewer consecutive failures are normal, for example after a lost connection."""
_RECOVERY_SECONDS = 3
"""The read after a failure may be empty, so an idle step counts as a recovery only after this delay."""


class Heartbeat:
    def __init__(self, store: Store, daemon_pid: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._store, self._daemon_pid, self._clock = store, daemon_pid, clock
        self._step_started_at = self._failed_at = clock()
        self._failure_count, self._last_error = 0, ""

    def run_step(self, step: Callable[[], bool]) -> None:
        """Call `step`, which returns whether it committed a batch. Its exceptions propagate."""
        self._step_started_at = self._clock()
        try:
            has_committed = step()
        except Exception as error:
            self._failure_count, self._failed_at = self._failure_count + 1, self._clock()
            self._last_error = format_error(error)
            if "WRONGTYPE" in self._last_error:  # Redis applied the other commands, so no retry follows.
                self._failure_count, self._failed_at = _MIN_REPORTED_FAILURES, math.inf
            raise
        if has_committed or self._clock() > self._failed_at + _RECOVERY_SECONDS:
            self._failure_count = 0

    def send_until_stopped(self, stop: threading.Event) -> None:
        """Run this on a separate thread, so that heartbeats continue while a step is blocked."""
        while not stop.is_set():
            with suppress(*REDIS_ERRORS):  # `/readyz` detects Redis errors itself.
                self.send_report()
            stop.wait(HEARTBEAT_INTERVAL_SECONDS)

    def send_report(self) -> None:
        if is_lease_held(self._store, WRITE_LOCK):  # Waiting for a backup or another writer is no fault.
            self._step_started_at = self._clock()
        write_heartbeat(self._store, self._daemon_pid, self._get_problem())

    def _get_problem(self) -> str:
        if self._failure_count >= _MIN_REPORTED_FAILURES:
            return f"counting keeps failing: {self._last_error}"
        if (step_seconds := self._clock() - self._step_started_at) > _STEP_TIMEOUT_SECONDS:
            return f"the consumer has been blocked on one batch for {step_seconds:.0f} s"
        return ""

"""Checks that events can be accepted, and are being counted."""

import os
import threading
import time
from collections.abc import Iterator, Sequence

from unbait.service.config.settings import Settings
from unbait.service.runtime import data_directory
from unbait.service.runtime.child_process import SupervisedProcess
from unbait.service.runtime.managed_redis import get_managed_redis_directory
from unbait.service.runtime.retry import TRANSIENT_ERRORS, format_error
from unbait.service.runtime.stall_detector import StallDetector
from unbait.service.serving.state.synchronizer import StateSynchronizer
from unbait.stream.log.interface import EventLog
from unbait.stream.repositories.heartbeats import HEARTBEAT_TIMEOUT_SECONDS, read_consumer_reports
from unbait.stream.storage import keys
from unbait.stream.storage.checkpoint import IncompatibleStateError
from unbait.stream.storage.connection import REDIS_ERRORS
from unbait.stream.storage.lease import is_lease_held
from unbait.stream.storage.server import check_eviction, get_free_memory_ratio, probe_write
from unbait.stream.storage.store import Store

from .shared_counters import SharedCounters

_SAMPLE_INTERVAL_SECONDS = 2
_FIRST_HEARTBEAT_TIMEOUT_SECONDS = 20
_MIN_FREE_MEMORY_RATIO = 0.02


class ReadinessProbe:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        log: EventLog,
        workers: Sequence[SupervisedProcess],
        synchronizer: StateSynchronizer,
        shared_counters: SharedCounters,
    ) -> None:
        self._store, self._log, self._workers = store, log, workers
        self._synchronizer, self._shared_counters = synchronizer, shared_counters
        self._redis_directory = get_managed_redis_directory(settings)
        self._eviction_policy = settings.redis_maxmemory_policy
        self._has_consumer = settings.role in ("all", "consumer")
        self._serves_rankings = settings.role in ("all", "api")
        self._stall_detector = StallDetector()
        self._heartbeat_deadline = time.monotonic() + _FIRST_HEARTBEAT_TIMEOUT_SECONDS

    def start_sampling(self) -> None:
        """Sample the offsets on a thread, so that a stall is detected however rare the probes are."""
        threading.Thread(target=self._sample_until_stopped, daemon=True).start()

    def find_problems(self) -> list[str]:
        """Return each reason why the process is not ready. It blocks on Redis and the log."""
        problems: list[str | None] = []
        try:
            problems += self._run_checks()  # Keeps the problems that were yielded before an error.
        except (*TRANSIENT_ERRORS, IncompatibleStateError) as error:
            problems.append(format_error(error))
            if self._redis_directory and isinstance(error, REDIS_ERRORS):
                problems.append(data_directory.explain_failure(self._redis_directory))
        return list(dict.fromkeys(filter(None, problems)))

    def find_warnings(self) -> list[str]:
        """Return the notices of data that the managed Redis has lost."""
        return data_directory.read_loss_notices(self._redis_directory) if self._redis_directory else []

    def _run_checks(self) -> Iterator[str | None]:
        yield from (f"the {worker.name} is not running" for worker in self._workers if not worker.is_running)
        if self._redis_directory:
            yield data_directory.check_disk_space(self._redis_directory)
        if get_free_memory_ratio(self._store) < _MIN_FREE_MEMORY_RATIO:
            yield "Redis is out of memory, so counting is paused: raise maxmemory"
        probe_write(self._store)
        check_eviction(self._store, self._eviction_policy)
        yield from self._check_consumers(self._log.get_lag(self._store.read_checkpoint().log.offsets))
        yield self._synchronizer.outage_tracker.last_error

    def _check_consumers(self, lag: int) -> Iterator[str | None]:
        reports = read_consumer_reports(self._store, os.getpid())
        if reports.local_problem is not None:
            self._heartbeat_deadline = 0
            yield reports.local_problem
        elif self._has_consumer and time.monotonic() > self._heartbeat_deadline:
            yield f"the consumer is paused or hung: it sent no heartbeat for {HEARTBEAT_TIMEOUT_SECONDS} s"
        # The consumer role reports only on itself, so that a faulty one cannot block its own replacement.
        if lag and self._serves_rankings:
            if not reports.any_alive and not self._has_consumer:
                yield (
                    f"the lag is {lag:,} records and no consumer is running:"
                    " start `unbait serve --role consumer`"
                )
            yield reports.local_problem or reports.problem or self._stall_detector.problem

    def _sample_until_stopped(self) -> None:
        while not self._synchronizer.is_stopped:
            try:
                self._take_sample()
            except (*TRANSIENT_ERRORS, IncompatibleStateError):
                self._stall_detector.reset()  # The stall timeout restarts after an outage.
            time.sleep(_SAMPLE_INTERVAL_SECONDS)

    def _take_sample(self) -> None:
        checkpoint = self._shared_counters.sample_checkpoint(self._store)
        if read_consumer_reports(self._store, os.getpid()).local_problem is not None:
            self._heartbeat_deadline = 0
        probe_write(self._store)
        if self._serves_rankings:
            commits_paused = is_lease_held(self._store, keys.WRITE_LOCK)
            self._stall_detector.observe_offsets(
                time.monotonic(), checkpoint.log.offsets, self._log.get_end_offsets(), commits_paused
            )

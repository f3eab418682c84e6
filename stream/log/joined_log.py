"""Combines several logs. Each is read on its own thread, so an idle or unavailable one blocks no other."""

import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

import structlog

from .interface import EventLog, Offsets, PartitionBatch

logger = structlog.get_logger("unbait")
_MIN_READ_TIMEOUT_SECONDS = 0.1
_LOG_INTERVAL_SECONDS = 30


class JoinedLog:
    """Appends go to the first log. Partition names must be unique across the logs."""

    def __init__(self, *logs: EventLog) -> None:
        self._logs = logs
        self._executors = {log: ThreadPoolExecutor(1) for log in logs}
        self._pending_reads: dict[EventLog, Future[list[PartitionBatch]]] = {}
        self._committed_offsets: Offsets = {}
        self._next_log_time = 0.0

    def append(self, records: Sequence[bytes]) -> Offsets:
        return self._logs[0].append(records)

    def read(self, offsets: Offsets, timeout: float) -> list[PartitionBatch]:
        """One log's error is raised only if no other log has records within `timeout`."""
        deadline, error = time.monotonic() + timeout, None
        while True:
            for log, executor in self._executors.items():
                if log not in self._pending_reads:
                    self._pending_reads[log] = executor.submit(self._read_log, log, dict(offsets), timeout)
            wait(self._pending_reads.values(), max(deadline - time.monotonic(), 0), FIRST_COMPLETED)
            batches: list[PartitionBatch] = []
            for log in [log for log, read in self._pending_reads.items() if read.done()]:
                read = self._pending_reads.pop(log)
                error = read.exception() or error
                batches += [] if read.exception() else read.result()
            # A read that an earlier call submitted may have started from stale offsets.
            if batches := [batch for batch in batches if batch.start == offsets.get(batch.partition, 0)]:
                return batches
            if time.monotonic() >= deadline:
                if error:
                    raise error
                return []

    def acknowledge(self, offsets: Offsets) -> None:
        self._committed_offsets = dict(offsets)

    def get_end_offsets(self) -> Offsets:
        return {partition: end for log in self._logs for partition, end in log.get_end_offsets().items()}

    def get_lag(self, offsets: Offsets) -> int:
        return sum(log.get_lag(offsets) for log in self._logs)

    def close(self) -> None:
        for log, executor in self._executors.items():
            executor.shutdown()
            log.close()

    def _read_log(self, log: EventLog, offsets: Offsets, timeout: float) -> list[PartitionBatch]:
        timeout = max(timeout, _MIN_READ_TIMEOUT_SECONDS)
        try:
            log.acknowledge(self._committed_offsets)
            return log.read(offsets, timeout)
        except Exception as error:
            if time.monotonic() >= self._next_log_time:  # While another log has records, it is not raised.
                logger.error("cannot read a topic", reason=str(error))
                self._next_log_time = time.monotonic() + _LOG_INTERVAL_SECONDS
            time.sleep(timeout)  # Otherwise a busy log would cause an immediate retry of this one.
            raise

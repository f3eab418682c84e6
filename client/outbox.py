"""A bounded queue of encoded events, and the thread that sends them in order."""

import random
import threading
from collections import deque
from collections.abc import Callable

import msgspec
from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_exponential

from .errors import BufferFull, Refused, Unavailable, UnbaitError
from .values import Failure

type PostBatch = Callable[[list[bytes]], dict[int, str]]
"""Sends a batch of records. Returns the reason for each rejected record, by its index."""

_MAX_BATCH_BYTES = 1 << 20
_get_backoff_seconds = wait_exponential(multiplier=0.1, max=10)


class Outbox:
    """A record occupies the buffer until the service confirms it, or `pop_failures` returns it."""

    def __init__(self, post_batch: PostBatch, batch_size: int, linger: float, buffer_bytes: int) -> None:
        """A batch waits up to `linger` seconds to reach `batch_size` records."""
        self._post_batch = post_batch
        self._batch_size, self._linger, self._buffer_bytes = batch_size, linger, buffer_bytes
        self._condition = threading.Condition()
        self._pending: deque[bytes] = deque()
        self._failed: list[tuple[bytes, str]] = []
        self._queued_count = self._completed_count = self._flush_count = self._used_bytes = 0
        self._is_closed = False
        self.last_error = "the service has not responded yet"
        threading.Thread(target=self._send_until_closed, name="unbait-client", daemon=True).start()

    def put(self, record: bytes, timeout: float) -> None:
        """Queue `record`. Raises BufferFull if the buffer is still full after `timeout` seconds."""
        with self._condition:
            if not self._condition.wait_for(
                lambda: self._is_closed or self._used_bytes < self._buffer_bytes, timeout
            ):
                cause = (
                    f"flush() has failures to report: {self._failed[0][1]}"
                    if self._failed
                    else self.last_error
                )
                raise BufferFull(f"the buffer is full, at buffer_bytes={self._buffer_bytes}: {cause}")
            if self._is_closed:
                raise UnbaitError("the client is closed")
            self._pending.append(record)
            self._queued_count += 1
            self._used_bytes += len(record)
            if len(self._pending) in (1, self._batch_size):
                self._condition.notify_all()

    def flush(self, timeout: float) -> bool:
        """Return whether the service responded, within `timeout` seconds, to every record queued so far."""
        with self._condition:
            flush_count = self._flush_count = self._queued_count
            self._condition.notify_all()
            return self._condition.wait_for(lambda: self._completed_count >= flush_count, timeout)

    def pop_failures(self) -> list[Failure]:
        """Remove and return the failed events, which frees their bytes."""
        with self._condition:
            failed, self._failed = self._failed, []
            self._used_bytes -= sum(len(record) for record, _ in failed)
            self._condition.notify_all()
        return [Failure(msgspec.json.decode(record), reason) for record, reason in failed]

    def close(self) -> None:
        """Stop sending. Every pending record becomes a failure."""
        with self._condition:
            pending_count = len(self._pending)
            self._complete_records(pending_count, dict.fromkeys(range(pending_count), self.last_error))
            self._is_closed = True

    def _send_until_closed(self) -> None:
        retry_loop = Retrying(
            retry=retry_if_exception_type(Unavailable), wait=_compute_retry_delay, sleep=self._wait_for_close
        )
        while not self._is_closed:
            retry_loop(self._send_next_batch)

    def _send_next_batch(self) -> None:
        """Each attempt builds its batch again, so a retry includes the records queued since."""
        if not (batch := self._wait_for_batch()):
            return
        try:
            reasons = self._post_batch(batch)
        except Unavailable as error:
            self.last_error = str(error)
            raise
        except Exception as error:  # The thread must survive, and the caller must get the error.
            reason = str(error) if isinstance(error, Refused) else repr(error)
            reasons = dict.fromkeys(range(len(batch)), reason)
        with self._condition:
            if not self._is_closed:
                self._complete_records(len(batch), reasons)

    def _wait_for_close(self, timeout: float) -> None:
        with self._condition:
            self._condition.wait_for(lambda: self._is_closed, timeout)

    def _wait_for_batch(self) -> list[bytes]:
        """Return the oldest pending records, without removing them. The list is empty after `close`."""

        def is_batch_due() -> bool:
            is_flushing = self._flush_count > self._completed_count
            return self._is_closed or is_flushing or len(self._pending) >= self._batch_size

        with self._condition:
            self._condition.wait_for(lambda: self._is_closed or self._pending)
            self._condition.wait_for(is_batch_due, self._linger)
            batch: list[bytes] = []
            byte_count = 0
            for record in self._pending:
                byte_count += len(record)
                if batch and (byte_count > _MAX_BATCH_BYTES or len(batch) == self._batch_size):
                    break
                batch.append(record)
            return batch

    def _complete_records(self, record_count: int, reasons: dict[int, str]) -> None:
        """Dequeue `record_count` records. Those whose index is in `reasons` become failures."""
        for index in range(record_count):
            record = self._pending.popleft()
            if index in reasons:
                self._failed.append((record, reasons[index]))
            else:
                self._used_bytes -= len(record)
        self._completed_count += record_count
        self._condition.notify_all()


def _compute_retry_delay(state: RetryCallState) -> float:
    """The service's `Retry-After`, plus exponential backoff with equal jitter."""
    error = state.outcome.exception() if state.outcome else None
    retry_after = error.retry_after if isinstance(error, Unavailable) else 0
    return retry_after + random.uniform(0.5, 1) * _get_backoff_seconds(state)

"""Retries a task through a Redis or Kafka outage, and logs the outage at a limited rate."""

import time
from collections.abc import Callable
from threading import Event
from types import TracebackType

import structlog
from tenacity import RetryCallState, Retrying, retry, sleep_using_event, wait_fixed

from unbait.stream.log.interface import LogUnavailable
from unbait.stream.storage.connection import ACCESS_DENIED_ERRORS, LOADING_ERRORS, REDIS_ERRORS
from unbait.stream.storage.lease import LeaseLostError

logger = structlog.get_logger("unbait")

TRANSIENT_ERRORS = (*REDIS_ERRORS, LogUnavailable, LeaseLostError)
RETRY_DELAY_SECONDS = 0.5
STARTUP_TIMEOUT_SECONDS = 10
_LOG_INTERVAL_SECONDS = 30
_MAX_MESSAGE_LENGTH = 500
_HINTS_BY_REDIS_ERROR = {
    "MISCONF": " (Redis cannot write to its disk: free some space there, and counting resumes)",
    "read only replica": " (unbait reconnects until the `redis` address leads to the primary)",
}


def format_error(error: BaseException) -> str:
    """Return a short message for logs and HTTP replies, with a hint if it is a known Redis error."""
    # A pipeline error starts with the failed command, whose arguments may be user data.
    message = str(error).rpartition("caused error: ")[2]
    if not isinstance(error, REDIS_ERRORS):
        return (message or repr(error))[:_MAX_MESSAGE_LENGTH]
    hint = next((hint for pattern, hint in _HINTS_BY_REDIS_ERROR.items() if pattern in message), "")
    return f"Redis: {message[:_MAX_MESSAGE_LENGTH]}{hint}"


def _is_server_starting(state: RetryCallState) -> bool:
    error = state.outcome.exception() if state.outcome else None
    if not isinstance(error, TRANSIENT_ERRORS) or isinstance(error, ACCESS_DENIED_ERRORS):
        return False
    return isinstance(error, LOADING_ERRORS) or (state.seconds_since_start or 0) <= STARTUP_TIMEOUT_SECONDS


retry_at_startup = retry(retry=_is_server_starting, wait=wait_fixed(0.1))
"""Decorates an idempotent start-up step, because Redis may be starting too, or Sentinel may have no primary.

It retries for STARTUP_TIMEOUT_SECONDS, and for as long as Redis is loading its data.
"""


class ErrorReporter:
    """Logs the first failure of a task, a reminder at intervals, and its recovery.

    As a context manager, it reports the outcome of its block and suppresses any Exception.
    """

    def __init__(self, task_name: str) -> None:
        self._task_name, self._logged_at = task_name, 0.0
        self.last_error: str | None = None
        """The error message of the last attempt; None if that succeeded."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> bool:
        if error is None or isinstance(error, Exception):
            self.report_outcome(error)
        return isinstance(error, Exception)

    def report_outcome(self, error: BaseException | None) -> None:
        """`error` is None after a success. One that is not in TRANSIENT_ERRORS is logged with a traceback."""
        if error is None:
            if self.last_error:
                logger.info("resumed", job=self._task_name)
            self.last_error = None
            return
        message = format_error(error)
        if self.last_error is None or time.monotonic() > self._logged_at + _LOG_INTERVAL_SECONDS:
            unexpected = None if isinstance(error, TRANSIENT_ERRORS) else error
            logger.error("waiting to try again", job=self._task_name, reason=message, exc_info=unexpected)
            self._logged_at = time.monotonic()
        self.last_error = message


def run_until_stopped(task_name: str, step: Callable[[], object], stop: Event, interval: float = 0) -> None:
    """Call `step` repeatedly until `stop` is set.

    The next call follows `interval` seconds after a success, and RETRY_DELAY_SECONDS after any Exception.
    """
    reporter = ErrorReporter(task_name)
    retrying = Retrying(
        wait=wait_fixed(RETRY_DELAY_SECONDS),
        sleep=sleep_using_event(stop),
        before_sleep=lambda state: reporter.report_outcome(
            state.outcome.exception() if state.outcome else None
        ),
    )
    while True:
        for attempt in retrying:
            if stop.is_set():
                return
            with attempt:
                step()
        reporter.report_outcome(None)
        stop.wait(interval)

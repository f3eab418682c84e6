"""Retrying a task, and logging its errors."""

from threading import Event

import pytest
import redis
from structlog.testing import capture_logs

from unbait.service.runtime import retry
from unbait.service.runtime.retry import ErrorReporter, format_error, run_until_stopped


@pytest.fixture(autouse=True)
def remove_retry_delay(monkeypatch):
    monkeypatch.setattr(retry, "RETRY_DELAY_SECONDS", 0)


def test_outage_is_retried_and_logged_once():
    stop, outcomes = Event(), [None, redis.ConnectionError("down"), redis.ConnectionError("down"), None]

    def step():
        if error := outcomes.pop(0):
            raise error
        if not outcomes:
            stop.set()

    with capture_logs() as logs:
        run_until_stopped("task", step, stop)
    assert [(log["event"], log.get("reason"), log.get("exc_info")) for log in logs] == [
        ("waiting to try again", "Redis: down", None),
        ("resumed", None, None),
    ]


def test_stop_during_an_outage_prevents_the_next_attempt():
    stop, attempts = Event(), []

    def step():
        attempts.append(None)
        stop.set()
        raise redis.ConnectionError

    run_until_stopped("task", step, stop)
    assert len(attempts) == 1


def test_system_exit_is_not_retried():
    def step():
        raise SystemExit

    with pytest.raises(SystemExit):
        run_until_stopped("task", step, Event())


def test_reporter_suppresses_an_unexpected_error_and_logs_its_traceback():
    reporter, error = ErrorReporter("task"), ValueError("bug")
    with capture_logs() as logs, reporter:
        raise error
    assert (reporter.last_error, logs[0]["exc_info"]) == ("bug", error)
    with reporter:
        pass
    assert reporter.last_error is None


def test_pipeline_error_omits_the_command_arguments():
    error = redis.ResponseError("Command # 1 (HSET users alice) of pipeline caused error: OOM")
    assert format_error(error) == "Redis: OOM"

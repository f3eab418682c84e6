"""Polls a condition, so that tests wait for a state and not for a fixed time."""

from tenacity import (
    RetryError,
    Retrying,
    retry_if_exception_type,
    retry_if_not_result,
    stop_after_delay,
    wait_fixed,
)


def wait_until(condition, timeout=60, ignored_errors=()):
    """Return the first truthy result of `condition`. Raises TimeoutError after `timeout` seconds."""
    retrying = Retrying(
        retry=retry_if_not_result(bool) | retry_if_exception_type(ignored_errors),
        wait=wait_fixed(0.02),
        stop=stop_after_delay(timeout),
    )
    try:
        return retrying(condition)
    except RetryError as error:
        attempt = error.last_attempt
        outcome = f"raised {attempt.exception()!r}" if attempt.failed else f"returned {attempt.result()!r}"
        raise TimeoutError(f"after {timeout} s the condition {outcome}") from attempt.exception()

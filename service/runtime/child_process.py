"""Child processes that are restarted when they exit, and that cannot outlive the daemon.

Each child has a pipe from the daemon as its standard input, and stops at end of file. The kernel closes
the pipe however the daemon exits, including by SIGKILL.
"""

import os
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Self

import structlog
from tenacity import RetryCallState, Retrying, TryAgain, retry_never, sleep_using_event, wait_exponential

from unbait.service.config.sources import ENVIRONMENT_PREFIX

logger = structlog.get_logger("unbait")
_STOP_TIMEOUT_SECONDS = 10
_MAX_RESTART_DELAY_SECONDS = 30
_STABLE_UPTIME_SECONDS = 10
"""A shorter uptime doubles the restart delay. A longer one resets it to 1 second."""


def wrap_with_stdin_watchdog(command: Sequence[str]) -> list[str]:
    """Return a command that runs `command`, and sends it SIGTERM when standard input closes.

    A line of input ends the watchdog without a signal.
    """
    watchdog = 'exec 3<&0; (read -r line <&3 || kill $$) >/dev/null 2>&1 & exec "$@" 3<&-'
    return ["sh", "-c", watchdog, "sh", *command]


class SupervisedProcess:
    """A context manager that keeps `command` running for the duration of its block."""

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        stdin_data: bytes = b"",
        pass_fds: Sequence[int] = (),
        before_start: Callable[[], None] = lambda: None,
        after_exit: Callable[[], str | None] = lambda: None,
    ) -> None:
        """Secrets belong in `stdin_data`, because other users can read `command`.

        `after_exit` is called after each unexpected exit, and returns its cause for the log.
        """
        self.name, self._command, self._stdin_data, self._pass_fds = name, command, stdin_data, pass_fds
        self._before_start, self._after_exit = before_start, after_exit
        self._stopping, self._lock = threading.Event(), threading.Lock()

    def __enter__(self) -> Self:
        self._start_process()
        threading.Thread(target=self._supervise_process, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._stopping.set()
            self._write_stdin(b"", close=True)
        try:
            self._process.wait(_STOP_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def _start_process(self) -> None:
        self._before_start()
        # Settings reach a worker on stdin, so no child needs the variables, which can hold secrets.
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.upper().startswith(ENVIRONMENT_PREFIX)
        }
        # With a separate process group, Ctrl-C reaches only the daemon, which stops its children in order.
        self._process = subprocess.Popen(
            self._command, stdin=subprocess.PIPE, pass_fds=self._pass_fds, process_group=0, env=environment
        )
        self._write_stdin(self._stdin_data)

    def _write_stdin(self, data: bytes, close: bool = False) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError, ValueError):
            self._process.stdin.write(data)
            self._process.stdin.close() if close else self._process.stdin.flush()

    def _supervise_process(self) -> None:
        retrying = Retrying(
            retry=retry_never,  # except on TryAgain
            wait=wait_exponential(max=_MAX_RESTART_DELAY_SECONDS),
            sleep=sleep_using_event(self._stopping),
            before_sleep=self._log_exit,
        )
        # Each pass is one backoff sequence. It starts at an exit, and ends after a run with a stable uptime.
        while not self._stopping.is_set():
            for attempt in retrying:
                with attempt:
                    if is_restart := attempt.retry_state.attempt_number > 1:
                        self._restart_process()
                    is_stable = self._wait_for_exit() > _STABLE_UPTIME_SECONDS
                    if not self._stopping.is_set() and not (is_restart and is_stable):
                        raise TryAgain

    def _restart_process(self) -> None:
        with self._lock:
            try:
                if not self._stopping.is_set():
                    self._start_process()
            except OSError as error:
                logger.error("cannot start a child process", child=self.name, reason=str(error))

    def _wait_for_exit(self) -> float:
        """Returns the duration of the wait, in seconds."""
        started_at = time.monotonic()
        self._process.wait()
        with self._lock:
            self._write_stdin(b"exited\n", close=True)  # The watchdog must not signal a reusable pid.
        return time.monotonic() - started_at

    def _log_exit(self, state: RetryCallState) -> None:
        reason = self._after_exit()
        if not self._stopping.wait(0.1):  # A failure during the daemon's startup is reported by the caller.
            logger.error(
                "restarting a child process",
                child=self.name,
                status=self._process.returncode,
                delay=int(state.upcoming_sleep),
                reason=reason,
            )

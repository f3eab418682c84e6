"""A request and response channel to a child process."""

import pickle
import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from unbait.stream.log.interface import LogUnavailable

CHANNEL_ERRORS = (OSError, EOFError, pickle.UnpicklingError)
_STOP_TIMEOUT_SECONDS = 4


class IpcChannel:
    """Streams pickles over one end of a socket pair. Unpickling is safe, as no other process can connect.

    `multiprocessing.connection` buffers each whole message on both sides. It measures twice the CPU time,
    21 ms against 10 ms to receive a 16 MB batch, on the thread that commits. It also has no send timeout,
    which the reader needs in order to detect a paused consumer.
    """

    def __init__(self, endpoint: socket.socket) -> None:
        self._socket, self._file = endpoint, endpoint.makefile("rwb")

    def set_timeout(self, seconds: float) -> None:
        """Make a send or receive that is blocked for `seconds` raise TimeoutError."""
        self._socket.settimeout(seconds)

    def send(self, value: object) -> None:
        """Pickle `value` to the other process."""
        pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
        self._file.flush()

    def receive(self) -> Any:
        return pickle.load(self._file)

    def close(self) -> None:
        with self._socket, suppress(OSError):
            self._file.close()


class WorkerProcess:
    """A child process with a channel, whose file descriptor is appended to `command`."""

    def __init__(self, name: str, command: Sequence[str], stdin_data: bytes = b"") -> None:
        self._name, self._command, self._stdin_data = name, command, stdin_data
        self._start_process()

    @contextmanager
    def use_channel(self) -> Iterator[IpcChannel]:
        """If the block raises one of CHANNEL_ERRORS, restart the process and raise LogUnavailable."""
        try:
            yield self._channel
        except CHANNEL_ERRORS:
            self.close()
            self._start_process()
            raise LogUnavailable(f"the {self._name} process exited or timed out, and was restarted") from None

    def close(self) -> None:
        self._channel.close()
        try:
            self._process.communicate(timeout=_STOP_TIMEOUT_SECONDS)  # This also closes its standard input.
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _start_process(self) -> None:
        parent_end, child_end = socket.socketpair()
        with child_end:
            child_fd = child_end.fileno()
            self._process = subprocess.Popen(
                [*self._command, str(child_fd)], bufsize=0, stdin=subprocess.PIPE, pass_fds=[child_fd]
            )
        self._channel = IpcChannel(parent_end)
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.write(self._stdin_data)

"""Follows a failover behind one address, after which the old primary keeps its connections as a replica.

All connections of a pool must reach the same server, because a transaction reads on one and writes on
another.
"""

import re
import threading
from contextlib import suppress
from typing import Any

import redis
from redis.exceptions import ReadOnlyError

_RUN_ID_PATTERN = re.compile(rb"run_id:(\w+)")
_DEMOTION_PATTERN = re.compile(r"\b(READONLY|MASTERDOWN|UNBLOCKED)\b|Link with MASTER is down")


class ServerGeneration:
    """A counter that a pool's connections share. Connections from an earlier generation are stale."""

    def __init__(self) -> None:
        self.number, self._run_id, self._lock = 0, b"", threading.Lock()

    def invalidate_connections(self) -> None:
        with self._lock:
            self.number += 1

    def register_connection(self, run_id: bytes) -> int:
        """Return the generation of a new connection. A server with another `run_id` starts a new one."""
        with self._lock:
            self.number += run_id != self._run_id
            self._run_id = run_id
            return self.number


class FailoverConnection(redis.Connection):
    def __init__(self, generation: ServerGeneration, **options: Any) -> None:
        super().__init__(**options)  # type: ignore[no-untyped-call]
        self._generation = generation
        self._generation_number: int | None = None

    def connect(self) -> None:
        """The pool calls this at every checkout."""
        if self._is_stale():
            self.disconnect()  # type: ignore[no-untyped-call]
        super().connect()  # type: ignore[no-untyped-call]

    def on_connect_check_health(self, check_health: bool = True) -> None:
        """Record which server instance this connection reached. `check_health` is redis-py's."""
        self._generation_number, match = None, None
        super().on_connect_check_health(check_health)
        with suppress(redis.ResponseError):  # If INFO is denied, only a rejected write reveals a failover.
            self.send_command("INFO", "server")  # type: ignore[no-untyped-call]
            match = _RUN_ID_PATTERN.search(self.read_response())
        self._generation_number = self._generation.register_connection(match[1] if match else b"")

    def send_packed_command(self, command: Any, check_health: bool = True) -> None:
        """Send `command`, or raise ConnectionError if a failover has made this connection stale."""
        if self.is_connected and self._is_stale():
            self.disconnect()  # type: ignore[no-untyped-call]
            raise redis.ConnectionError(
                f"{self.host}:{self.port} now leads to another server, or to a read-only replica"
            )
        super().send_packed_command(command, check_health)  # type: ignore[no-untyped-call]

    def read_response(self, *args: Any, **options: Any) -> Any:
        try:
            return super().read_response(*args, **options)
        except redis.ResponseError as error:
            if isinstance(error, ReadOnlyError) or _DEMOTION_PATTERN.search(str(error)):
                self._invalidate_pool()
            raise

    def _invalidate_pool(self) -> None:
        if not self._is_stale():
            self._generation.invalidate_connections()

    def _is_stale(self) -> bool:
        return self._generation_number not in (None, self._generation.number)


class SecureFailoverConnection(FailoverConnection, redis.SSLConnection):
    pass


def follow_failovers(pool: redis.ConnectionPool) -> None:
    """Call it before `pool` opens its first connection. A pool for a Unix socket is left unchanged."""
    replacements: dict[Any, Any] = {
        redis.Connection: FailoverConnection,
        redis.SSLConnection: SecureFailoverConnection,
    }
    if pool.connection_class in replacements:
        pool.connection_class = replacements[pool.connection_class]
        pool.connection_kwargs["generation"] = ServerGeneration()

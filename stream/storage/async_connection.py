"""A Redis connection that sends MGET from the event loop, with no thread.

The store's own pool opens it, so it has the same TLS, credentials and topology. It then reads the socket
itself: `redis.asyncio` would need a second implementation of the topologies, and costs more for each command.
"""

import asyncio
import ssl
from collections.abc import Sequence
from typing import Any

import hiredis
import redis

from . import keys
from .store import Store
from .topology.failover import FailoverConnection

_RECEIVE_BYTES = 256 << 10


class AsyncConnection:
    """It has at most one command in flight. After any error it is closed."""

    @classmethod
    async def open(cls, store: Store, timeout_seconds: float) -> AsyncConnection:
        """Connect to the primary of `store`. A read fails after `timeout_seconds` or more without a byte."""
        return cls(store, await asyncio.to_thread(_connect, store), timeout_seconds)

    def __init__(self, store: Store, connection: Any, timeout_seconds: float) -> None:
        self._store, self._connection, self._timeout_seconds = store, connection, timeout_seconds
        self._loop, self._socket = asyncio.get_running_loop(), connection._get_socket()
        self._parser: Any = hiredis.Reader()  # Its stubs lack `bytearray`.
        self._buffer = bytearray(_RECEIVE_BYTES)
        self._reply: asyncio.Future[list[bytes | None]] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._has_progress = False
        self._is_open = True
        self._socket.setblocking(False)
        self._descriptor = self._socket.fileno()
        self._loop.add_reader(self._descriptor, self._receive_bytes)

    @property
    def is_usable(self) -> bool:
        """False once it is closed, or once another connection of the pool has detected a failover."""
        connection = self._connection
        return self._is_open and not (isinstance(connection, FailoverConnection) and connection._is_stale())

    def fetch_values(self, key_names: Sequence[str]) -> asyncio.Future[list[bytes | None]]:
        """The value of each of `key_names`, which have no prefix. The future may raise a RedisError."""
        reply = self._reply = self._loop.create_future()
        command: Any = ("MGET", *map(self._store.make_key, key_names))
        try:
            self._socket.sendall(hiredis.pack_command(command))
        except OSError as error:
            self._fail(redis.ConnectionError(f"sending MGET failed: {error}"))
        else:
            self._has_progress = True
            self._timer = self._timer or self._loop.call_later(self._timeout_seconds, self._check_progress)
        return reply

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._loop.remove_reader(self._descriptor)
            self._connection.disconnect()
            self._store.redis.connection_pool.release(self._connection)

    def _receive_bytes(self) -> None:
        try:
            # TLS can hold decrypted bytes that the selector does not see, so one read is not enough.
            while (values := self._parser.gets()) is False:
                if not (size := self._socket.recv_into(self._buffer)):
                    raise ConnectionResetError("the server closed the connection")
                self._parser.feed(self._buffer, 0, size)
                self._has_progress = True
        except BlockingIOError, ssl.SSLWantReadError:
            return
        except (OSError, hiredis.ProtocolError) as error:
            values = error
        if isinstance(values, Exception):  # including an error reply, such as MOVED or LOADING
            self._fail(redis.ConnectionError(f"MGET failed: {values}"))
        elif self._reply and not self._reply.done():
            self._reply.set_result(values)

    def _check_progress(self) -> None:
        """One periodic timer is cheaper than a timer for each command."""
        self._timer = None
        if self._is_open:
            self._receive_bytes()  # If the event loop was blocked, the reply may be waiting.
        if self._reply is None or self._reply.done():
            return
        if self._has_progress:
            self._has_progress = False
            self._timer = self._loop.call_later(self._timeout_seconds, self._check_progress)
        else:
            self._fail(redis.TimeoutError(f"MGET got no reply for {self._timeout_seconds} s"))

    def _fail(self, error: redis.RedisError) -> None:
        self.close()
        if self._reply and not self._reply.done():
            self._reply.set_exception(error)


def _connect(store: Store) -> Any:
    """Check out a connection, and wait until its server answers a read."""
    pool = store.redis.connection_pool
    connection: Any = pool.get_connection()  # redis-py does not annotate its methods.
    try:
        connection.send_command("GET", store.make_key(keys.NEVER_WRITTEN))
        connection.read_response()
    except BaseException:
        connection.disconnect()
        pool.release(connection)
        raise
    return connection

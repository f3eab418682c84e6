"""Fetches visitors' histories from Redis for requests. Concurrent requests share one round trip."""

import asyncio

from unbait.service.runtime.retry import RETRY_DELAY_SECONDS, ErrorReporter
from unbait.stream.events.hashing import hash_id
from unbait.stream.repositories.visits.reader import VisitorState, read_visitor
from unbait.stream.storage.async_connection import AsyncConnection
from unbait.stream.storage.store import Store

_TIMEOUT_SECONDS = 0.4
"""A read fails after one to two such periods in which Redis sends nothing."""

type _Values = list[bytes | None]


class VisitFetcher:
    """While Redis does not answer, every visitor has no history, and no request waits for it."""

    def __init__(self, store: Store, timeout_seconds: float = _TIMEOUT_SECONDS) -> None:
        self._store, self._timeout_seconds = store, timeout_seconds
        self._error_reporter = ErrorReporter("reading visitors' histories")
        self._requests: list[tuple[list[str], asyncio.Future[_Values]]] = []
        self._has_requests = asyncio.Event()
        self._is_unreachable = False

    async def fetch_visitor(self, user: str, session: str, with_clicks: bool) -> VisitorState:
        """The combined state of `user` and `session`, either of which may be empty."""
        return await read_visitor(self._fetch_values, hash_id(user), hash_id(session), with_clicks)

    async def run(self) -> None:
        """Serves the requests until cancelled, and reconnects after any failure."""
        while True:
            with self._error_reporter:
                connection = await self._connect()
                try:
                    await self._serve_requests(connection)
                finally:
                    connection.close()
            if self._error_reporter.last_error:
                was_unreachable = self._is_unreachable
                self._fail_requests()
                await asyncio.sleep(RETRY_DELAY_SECONDS * was_unreachable)

    async def _connect(self) -> AsyncConnection:
        timer = asyncio.get_running_loop().call_later(self._timeout_seconds, self._fail_requests)
        try:
            return await AsyncConnection.open(self._store, self._timeout_seconds)
        finally:
            timer.cancel()

    async def _serve_requests(self, connection: AsyncConnection) -> None:
        """Returns if `connection` was closed while it was idle, or no longer leads to the primary."""
        self._is_unreachable = False
        self._error_reporter.report_outcome(None)
        while await self._has_requests.wait() and connection.is_usable:
            self._has_requests.clear()
            request_count = len(self._requests)
            key_names = [name for names, _ in self._requests for name in names]
            values, start = await connection.fetch_values(key_names) if key_names else [], 0
            for names, future in self._requests[:request_count]:
                if not future.done():
                    future.set_result(values[start : start + len(names)])
                start += len(names)
            del self._requests[:request_count]

    async def _fetch_values(self, key_names: list[str]) -> _Values:
        if self._is_unreachable:
            return [None] * len(key_names)
        future: asyncio.Future[_Values] = asyncio.get_running_loop().create_future()
        self._requests.append((key_names, future))
        self._has_requests.set()
        return await future

    def _fail_requests(self) -> None:
        self._is_unreachable = True
        for names, future in self._requests:
            if not future.done():
                future.set_result([None] * len(names))
        self._requests.clear()

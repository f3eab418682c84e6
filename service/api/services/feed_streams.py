"""Server-sent events with the top of a feed, and the limits on what open streams may hold.

The framing is `fastapi.sse`'s, but not its generator routes: they encode and queue each message for each
client, and have no send timeout. With 1 MiB messages, a stalled client holds 5 MiB there and 0.08 MiB here.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial

import msgspec
import structlog
from fastapi import HTTPException
from fastapi.sse import KEEPALIVE_COMMENT, EventSourceResponse, format_sse_event
from starlette.types import Message, Receive, Scope, Send

from unbait.service.api.protocol.parameters import StreamParameters
from unbait.service.serving.analytics.result_cache import ResultCache
from unbait.service.serving.ranking.pipeline import rank_feed
from unbait.service.serving.ranking.query import RankingQuery
from unbait.service.serving.replies.entries import build_entries, build_explained_entries
from unbait.service.serving.state.synchronizer import StateSynchronizer
from unbait.stream.repositories.editorial.overrides import NO_RULES

from .lookups import get_state_with_feed

logger = structlog.get_logger("unbait")

MAX_STREAMS = 2000
MAX_STREAMED_ITEMS = 500_000
"""Over the streams of a process that have more than MAX_SMALL_STREAM_ITEMS."""
MAX_SMALL_STREAM_ITEMS = 1000
EXPLAIN_WEIGHT = 10
"""An explained item counts as this many items."""
KEEP_ALIVE_SECONDS = 10
SEND_TIMEOUT_SECONDS = 30
_MIN_MESSAGE_INTERVAL_SECONDS = 0.2
_CHUNK_BYTES = 32 << 10
"""Messages are sent in chunks, so a stalled connection buffers one chunk, not a copy of the message."""


class FeedUpdate[Entry](msgspec.Struct):
    """The `data` of one server-sent event."""

    feed: str
    model: int | None
    items: Sequence[Entry]


class StreamBudget:
    """Counts the open streams of a process, and their items."""

    def __init__(self) -> None:
        self._stream_count = self._item_count = 0

    def acquire(self, item_count: int) -> None:
        """Reserve one stream of `item_count` items, or raise 429."""
        if self._stream_count >= MAX_STREAMS:
            raise HTTPException(429, f"{MAX_STREAMS:,} streams are open, which is the limit for a process")
        if self._item_count + item_count > MAX_STREAMED_ITEMS:
            raise HTTPException(
                429,
                f"open streams hold {self._item_count:,} items, and {item_count:,} more would exceed"
                f" the limit of {MAX_STREAMED_ITEMS:,}: lower `n`, or omit `explain`",
            )
        self._stream_count += 1
        self._item_count += item_count

    def release(self, item_count: int) -> None:
        """Return one stream, and its `item_count` items, to the budget."""
        self._stream_count -= 1
        self._item_count -= item_count


class TimedEventSourceResponse(EventSourceResponse):
    """Ends when its client reads nothing for SEND_TIMEOUT_SECONDS. Calls `on_close` however it ends."""

    def __init__(self, chunks: AsyncIterator[bytes], on_close: Callable[[], None]) -> None:
        super().__init__(chunks, headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"})
        self._on_close = on_close

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._on_close()

    async def stream_response(self, send: Send) -> None:
        """Stream through `send`, which gets SEND_TIMEOUT_SECONDS for each message."""

        async def send_with_timeout(message: Message) -> None:
            async with asyncio.timeout(SEND_TIMEOUT_SECONDS):
                await send(message)

        try:
            await super().stream_response(send_with_timeout)
        except TimeoutError:  # The server closes the connection of an unfinished response.
            logger.warning("closing a stream whose client has stalled", seconds=SEND_TIMEOUT_SECONDS)


class FeedStreamer:
    """Streams with equal parameters share each encoded message."""

    def __init__(self, synchronizer: StateSynchronizer, clock: Callable[[], float]) -> None:
        self._synchronizer, self._clock = synchronizer, clock
        self._budget = StreamBudget()
        self._small_messages = ResultCache(synchronizer, 256)
        self._large_messages = ResultCache(synchronizer, 8)

    def open_stream(self, feed: str, parameters: StreamParameters) -> TimedEventSourceResponse:
        """Raises 400, 404 or 429 now, while a status code can still be sent."""
        parameters.resolve_rules(get_state_with_feed(self._synchronizer, feed).rules.get(feed, NO_RULES))
        item_count = parameters.n * (EXPLAIN_WEIGHT if parameters.explain else 1)
        if item_count > MAX_SMALL_STREAM_ITEMS:
            cache, charged_count = self._large_messages, item_count
        else:
            cache, charged_count = self._small_messages, 0
        self._budget.acquire(charged_count)
        return TimedEventSourceResponse(
            self._generate_chunks(feed, parameters, cache), partial(self._budget.release, charged_count)
        )

    async def _generate_chunks(
        self, feed: str, parameters: StreamParameters, cache: ResultCache
    ) -> AsyncIterator[bytes]:
        synchronizer = self._synchronizer
        cache_key = feed, msgspec.json.encode(parameters)
        encode_message = partial(self._encode_message, feed, parameters)
        last_message, keep_alive_time = b"", 0.0
        while not synchronizer.is_stopped and feed in synchronizer.state.rankers:
            generation, message = cache.get_or_compute(
                cache_key, encode_message, _MIN_MESSAGE_INTERVAL_SECONDS
            )
            if message != last_message or time.monotonic() >= keep_alive_time:
                output = KEEPALIVE_COMMENT if message == last_message else message
                last_message = message
                for start in range(0, len(output), _CHUNK_BYTES):
                    yield output[start : start + _CHUNK_BYTES]
                keep_alive_time = time.monotonic() + KEEP_ALIVE_SECONDS
            await asyncio.sleep(_MIN_MESSAGE_INTERVAL_SECONDS)
            await self._wait_for_change(generation, keep_alive_time - time.monotonic())

    async def _wait_for_change(self, generation: int, timeout_seconds: float) -> None:
        await self._synchronizer.wait_until(
            lambda: self._synchronizer.generation != generation, timeout_seconds
        )

    def _encode_message(self, feed: str, parameters: StreamParameters) -> tuple[int, bytes]:
        """Return the synchronizer's generation, and the event for that generation."""
        state = self._synchronizer.state
        rules = parameters.resolve_rules(state.rules.get(feed, NO_RULES))
        query = RankingQuery(feed, self._clock(), parameters.n, by=parameters.by, rules=rules)
        ranked = rank_feed(state, query)
        items = (build_explained_entries if parameters.explain else build_entries)(state, query, ranked)
        data = msgspec.json.encode(FeedUpdate(feed, state.model_version, items))
        return self._synchronizer.generation, format_sse_event(data_str=data.decode())

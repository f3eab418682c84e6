"""The limits on server-sent event streams."""

import asyncio

import pytest
from fastapi import HTTPException

from unbait.service.api.services import feed_streams


def test_stream_count_is_limited_until_one_is_released():
    budget = feed_streams.StreamBudget()
    for _ in range(feed_streams.MAX_STREAMS):
        budget.acquire(0)
    with pytest.raises(HTTPException, match="429: 2,000 streams are open"):
        budget.acquire(0)
    budget.release(0)
    budget.acquire(0)


def test_stalled_client_is_closed_after_send_timeout(monkeypatch):
    monkeypatch.setattr(feed_streams, "SEND_TIMEOUT_SECONDS", 0.01)
    calls = []

    async def generate_chunks():
        while True:
            yield b"data: 1\n\n"

    async def block_forever(*_):
        await asyncio.Event().wait()

    response = feed_streams.TimedEventSourceResponse(generate_chunks(), lambda: calls.append("closed"))
    asyncio.run(asyncio.wait_for(response({"type": "http"}, block_forever, block_forever), 5))
    assert calls == ["closed"]

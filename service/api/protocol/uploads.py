"""Receives request bodies within a deadline, and within a shared memory budget."""

import asyncio
from collections.abc import Generator
from contextlib import contextmanager

from fastapi import HTTPException, Request

TIMEOUT_SECONDS = 10
MIN_BYTES_PER_SECOND = 4096
_EVICTABLE_SECONDS = 1
"""An upload that is this far behind the minimum rate is evicted when another needs its bytes."""
_EXEMPT_BYTES = 64 << 10
"""A body up to this size is always received, since the server buffers as much for each connection."""


class Upload:
    """One request body. Each byte extends the deadline, to at most TIMEOUT_SECONDS from now."""

    def __init__(self, budget: UploadBudget | None = None) -> None:
        self._budget = budget
        self.byte_count = 0
        self.timeout: asyncio.Timeout | None = None
        """Set while the body is being received."""

    async def receive_body(self, request: Request, max_bytes: int) -> bytearray:
        """Raises 413 past `max_bytes`, 408 after the deadline, and 429 if the budget is exhausted."""
        if int(dict(request.scope["headers"]).get(b"content-length", 0)) > max_bytes:
            raise make_too_large_error(max_bytes)
        body, clock = bytearray(), asyncio.get_running_loop().time
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS) as self.timeout:
                async for chunk in request.stream():
                    if len(body) + len(chunk) > max_bytes:
                        raise make_too_large_error(max_bytes)
                    if self._budget and len(body) + len(chunk) > _EXEMPT_BYTES:
                        self._budget.charge_bytes(self, len(chunk))
                    if body and chunk and not self.timeout.expired():
                        deadline = (self.timeout.when() or 0) + len(chunk) / MIN_BYTES_PER_SECOND
                        self.timeout.reschedule(min(deadline, clock() + TIMEOUT_SECONDS))
                    body += chunk
        except BaseException as error:
            byte_count = len(body)
            body.clear()  # The traceback would keep it in memory until a garbage collection.
            if isinstance(error, TimeoutError):
                raise HTTPException(
                    408, f"the body stalled after {byte_count:,} bytes: nothing was written, so send it again"
                ) from None
            raise
        finally:
            self.timeout = None
        return body


class UploadBudget:
    """Counts the bytes that have arrived, whatever `Content-Length` declares."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes, self._used_bytes = max_bytes, 0
        self._uploads: set[Upload] = set()

    @contextmanager
    def open_upload(self) -> Generator[Upload]:
        """The upload's bytes are charged until the block ends."""
        upload = Upload(self)
        try:
            yield upload
        finally:
            self._release_upload(upload)

    def charge_bytes(self, upload: Upload, byte_count: int) -> None:
        """Charge `byte_count` to `upload`. Raises 429 if uploads that are not stalled use up the budget."""
        if self._used_bytes + byte_count > self._max_bytes:
            self._evict_stalled_uploads(upload)
        if self._used_bytes + byte_count > self._max_bytes:
            raise HTTPException(429, f"over {self._max_bytes:,} bytes of events are being written at once")
        self._uploads.add(upload)
        upload.byte_count += byte_count
        self._used_bytes += byte_count

    def _evict_stalled_uploads(self, requester: Upload) -> None:
        now = asyncio.get_running_loop().time()
        for upload in self._uploads - {requester}:
            timeout = upload.timeout
            if timeout and (timeout.when() or 0) < now + TIMEOUT_SECONDS - _EVICTABLE_SECONDS:
                if not timeout.expired():
                    timeout.reschedule(now)
                self._release_upload(upload)

    def _release_upload(self, upload: Upload) -> None:
        self._uploads.discard(upload)
        self._used_bytes -= upload.byte_count
        upload.byte_count = 0


def make_too_large_error(max_bytes: int) -> HTTPException:
    """Build the 413 for a body of more than `max_bytes`."""
    return HTTPException(413, f"the body is larger than {max_bytes:,} bytes: send it in several requests")

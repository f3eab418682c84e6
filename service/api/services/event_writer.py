"""Writes the bodies of POST /feedback to the log, with bounded memory and concurrency."""

import asyncio
import io
from itertools import islice

from fastapi import HTTPException, Request

from unbait.service.api.protocol.bodies import MAX_BODY_BYTES, decompress_body
from unbait.service.api.protocol.uploads import UploadBudget
from unbait.service.serving.state.synchronizer import StateSynchronizer
from unbait.stream.events.framing import split_lines, split_records, wrap_text_stream
from unbait.stream.intake import Intake, IntakeReceipt

MAX_EVENTS_PER_REQUEST = 500_000
MAX_PENDING_REQUESTS = 512
MAX_BYTES_IN_FLIGHT = 4 * MAX_BODY_BYTES
_MAX_CONCURRENT_WRITES = 4
"""Leaves threads for other requests, and bounds the decompressed bodies in memory."""


class EventWriter:
    def __init__(self, intake: Intake, synchronizer: StateSynchronizer) -> None:
        self._intake, self._synchronizer = intake, synchronizer
        self._upload_budget = UploadBudget(MAX_BYTES_IN_FLIGHT)
        self._write_semaphore = asyncio.Semaphore(_MAX_CONCURRENT_WRITES)
        self._pending_count = 0

    async def write_request(self, request: Request, is_json_lines: bool) -> tuple[int, IntakeReceipt]:
        """Write the body of `request`, and return its record count and the receipt.

        With `is_json_lines`, each line is one record; otherwise the framing is detected.
        """
        with self._upload_budget.open_upload() as upload:
            body = await upload.receive_body(request, MAX_BODY_BYTES)
            if self._pending_count >= MAX_PENDING_REQUESTS:
                raise HTTPException(429, f"{MAX_PENDING_REQUESTS} requests are already waiting to be written")
            self._pending_count += 1
            try:
                async with self._write_semaphore:
                    decompressed = await decompress_body(request, body, MAX_BODY_BYTES)
                    body.clear()
                    return await asyncio.to_thread(self._write_body, decompressed, is_json_lines)
            finally:
                self._pending_count -= 1

    def _write_body(self, body: bytes, is_json_lines: bool) -> tuple[int, IntakeReceipt]:
        records, synchronizer = _split_body(body, is_json_lines), self._synchronizer
        # With Kafka, existing feeds accept events while Redis is unreachable.
        cached_feeds = synchronizer.checkpoint.feeds.names if synchronizer.outage_tracker.last_error else None
        return len(records), self._intake.submit_records(records, cached_feeds)


def _split_body(body: bytes, is_json_lines: bool) -> list[bytes]:
    if not body.strip():
        raise HTTPException(400, "the body is empty: send one event, an array or JSON Lines")
    split = split_lines if is_json_lines else split_records
    try:
        records = list(islice(split(wrap_text_stream(io.BytesIO(body))), MAX_EVENTS_PER_REQUEST + 1))
    except UnicodeError as error:
        raise HTTPException(400, f"the body is not UTF-8: {error}") from None
    if len(records) > MAX_EVENTS_PER_REQUEST:
        raise HTTPException(
            413, f"the body has more than {MAX_EVENTS_PER_REQUEST:,} events: send it in several requests"
        )
    return records

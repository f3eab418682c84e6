"""A journal: a Redis stream with a size limit, whose readers can detect that they missed an entry.

An entry's id is `<bytes appended so far>-<random number>`. The first part lets one trim enforce a limit
in bytes. The second distinguishes entries that were written at the same position before and after Redis
lost writes. Each entry also stores the id of its predecessor.
"""

import secrets
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .client_types import RawStreamEntry, RedisClient, RedisPipeline, StreamFields

START_ID = "0-0"
"""The predecessor of a journal's first entry."""
_ENTRY_OVERHEAD_BYTES = 100  # approximately what Redis uses for an entry besides its body
_PAGE_SIZE = 64
_REVERSE_PAGE_SIZE = 8


class JournalEntry(NamedTuple):
    id: str
    previous_id: str
    time: float
    body: bytes


class JournalGapError(Exception):
    """The entries after the reader's cursor were trimmed, or Redis has lost the entry at that cursor."""


class Journal:
    def __init__(self, client: RedisClient, key: str) -> None:
        self._client, self._key = client, key

    def append_entry(
        self, pipeline: RedisPipeline, head_id: str, body: bytes, now: float, max_bytes: int
    ) -> str:
        """Queue an entry after `head_id` and return its id.

        Older entries are trimmed to `max_bytes`. The newest entry is retained whatever its size.
        """
        total_bytes = int(head_id.partition("-")[0]) + len(body) + _ENTRY_OVERHEAD_BYTES
        entry_id = f"{total_bytes}-{secrets.randbits(63)}"
        fields = {"after": head_id, "time": now, "body": body}
        min_id = f"{max(total_bytes - max_bytes, 0)}-0"
        pipeline.xadd(self._key, fields, entry_id, minid=min_id, approximate=False)
        return entry_id

    def read_entries(self, cursor: str = START_ID, head: str = "+") -> Iterator[JournalEntry]:
        """The retained entries after the id `cursor`, up to and including the id `head`, oldest first."""
        while cursor != head and (page := self._client.xrange(self._key, f"({cursor}", head, _PAGE_SIZE)):
            yield from map(decode_journal_entry, page)
            cursor = page[-1][0].decode()

    def read_contiguous_entries(self, cursor: str, head: str) -> Iterator[JournalEntry]:
        """As `read_entries`, but raises JournalGapError if any entry in the range is missing."""
        for entry in self.read_entries(cursor, head):
            if entry.previous_id != cursor:
                break
            yield entry
            cursor = entry.id
        if cursor != head:
            raise JournalGapError(f"journal {self._key} lacks entries between {cursor} and {head}")

    def read_newest_first(self) -> Iterator[JournalEntry]:
        max_id = "+"
        while page := self._client.xrevrange(self._key, max_id, "-", _REVERSE_PAGE_SIZE):
            yield from map(decode_journal_entry, page)
            max_id = f"({page[-1][0].decode()}"

    def read_oldest_entry(self) -> JournalEntry | None:
        return next(map(decode_journal_entry, self._client.xrange(self._key, count=1)), None)

    def wait_for_entry(self, cursor: str, timeout: float) -> None:
        """Block until there is an entry after the id `cursor`, for at most `timeout` seconds."""
        self._client.xread({self._key: cursor}, count=1, block=int(timeout * 1000))

    def trim_before(self, cutoff_time: float) -> None:
        """Delete the oldest entries, up to the first one written at or after the Unix time `cutoff_time`."""
        trim_stream_while(self._client, self._key, lambda _, fields: float(fields[b"time"]) < cutoff_time)


def trim_stream_while(
    client: RedisClient, key: str, is_expired: Callable[[tuple[int, int], StreamFields], bool]
) -> None:
    """Delete the oldest entries of the stream `key`, as long as `is_expired(parsed id, fields)` is true."""
    page_size = 1
    while page := client.xrange(key, count=page_size):
        min_id, reached_live_entry = None, False
        for entry_id, fields in page:
            parsed_id = parse_entry_id(entry_id)
            if reached_live_entry := not is_expired(parsed_id, fields):
                break
            min_id = f"{parsed_id[0]}-{parsed_id[1] + 1}"
        if min_id:
            client.xtrim(key, minid=min_id, approximate=False)
        if reached_live_entry:
            return
        page_size = min(2 * page_size, _PAGE_SIZE)


def parse_entry_id(entry_id: bytes) -> tuple[int, int]:
    """Split the Redis stream id `entry_id` into two integers, which sort as the entries do."""
    first, second = entry_id.split(b"-")
    return int(first), int(second)


def decode_journal_entry(raw_entry: RawStreamEntry) -> JournalEntry:
    """Decode `raw_entry`, an (id, fields) pair from a Redis stream."""
    entry_id, fields = raw_entry
    return JournalEntry(entry_id.decode(), fields[b"after"].decode(), float(fields[b"time"]), fields[b"body"])

"""The state in Redis, and the atomic transactions that change it.

Transactions are serializable: whatever one has read is still current when it commits. See `commit_lock`.
"""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import batched, chain
from typing import Any, cast

import msgspec
from redis import Redis, RedisError, WatchError
from tenacity import RetryCallState, Retrying, retry_if_exception_type

from . import keys
from .checkpoint import Checkpoint, decode_checkpoint
from .client_types import RedisClient, RedisPipeline
from .commit_lock import CommitLock, WriteLockHeldError
from .connection import add_hash_tag, connect_redis
from .journal import Journal

MAX_CHANGES_BYTES = 32 << 20
ROWS_PER_COMMAND = 5000
"""The most rows that one command reads or writes, so that none blocks Redis for long."""
_SCAN_PAGE_SIZE = 5000

type Fence = Callable[[RedisPipeline], None]
"""Called on a pipeline before its MULTI, to make the commit conditional. See `Lease.apply_fence`."""


class ChangeRecord(msgspec.Struct):
    """An entry of the CHANGES journal: what one commit changed."""

    row_names: dict[str, msgspec.Raw] = msgspec.field(name="names")
    """By table, the rows that were written or deleted. A reader decodes only the tables it follows."""
    arrival_time: float | None = msgspec.field(name="arrival")
    """The Unix time at which the oldest of the commit's events reached the log."""


class Store:
    """The keys under one `prefix` of one Redis. A table is a hash, and a row is one of its fields."""

    @classmethod
    def from_url(cls, url: str, prefix: str) -> Store:
        """Create a store for the keys under `prefix` at `url`. In a cluster, `prefix` becomes a hash tag."""
        prefix = add_hash_tag(url, prefix)
        return cls(connect_redis(url, prefix), prefix)

    def __init__(self, redis: Redis, prefix: str = "unbait", clock: Callable[[], float] = time.time) -> None:
        self.redis = cast(RedisClient, redis)
        """Only for stream.storage, stream.repositories and the embedded log."""
        self.prefix, self.clock = prefix, clock

    def make_key(self, name: str) -> str:
        """The Redis key for `name`, which comes from the `keys` module."""
        return f"{self.prefix}:{name}"

    def scan_key_names(self, glob: str = "*") -> set[str]:
        """The names of the existing keys that match `glob`, without the prefix."""
        prefix = self.make_key("")
        pattern = re.sub(r"[\\*?\[\]]", r"\\\g<0>", prefix) + glob
        return {key.decode().removeprefix(prefix) for key in self.redis.scan_iter(pattern, 1000)}

    def get_journal(self, name: str) -> Journal:
        """Return the journal `name`, one of those in `keys`."""
        return Journal(self.redis, self.make_key(name))

    def has_checkpoint(self) -> bool:
        """Whether anything has been committed or restored under this prefix."""
        return bool(self.redis.exists(self.make_key(keys.CHECKPOINT)))

    def read_checkpoint(self) -> Checkpoint:
        return decode_checkpoint(self.redis.get(self.make_key(keys.CHECKPOINT)))

    def count_rows(self, table: str) -> int:
        """Return the number of rows in `table`."""
        return self.redis.hlen(self.make_key(table))

    def read_rows(self, table: str, row_names: Sequence[bytes]) -> list[bytes | None]:
        """The value of each of `row_names`, or None for a row that does not exist."""
        key = self.make_key(table)
        chunks = batched(row_names, ROWS_PER_COMMAND, strict=False)
        return [value for chunk in chunks for value in self.redis.hmget(key, chunk)]

    def scan_rows(self, table: str) -> Iterator[tuple[bytes, bytes]]:
        """The name and value of every row. It is not a snapshot, and a row can occur twice."""
        return chain.from_iterable(page.items() for page in self.scan_pages(table))

    def scan_pages(self, table: str) -> Iterator[dict[bytes, bytes]]:
        """As `scan_rows`, by page. Redis prepares the next page while the caller processes this one."""
        pool, key = self.redis.connection_pool, self.make_key(table)
        connection: Any = pool.get_connection()  # redis-py does not annotate its methods.
        cursor = None
        try:
            connection.send_command("HSCAN", key, 0, "COUNT", _SCAN_PAGE_SIZE)
            while cursor != b"0":
                cursor, names_and_values = connection.read_response()
                if cursor != b"0":
                    connection.send_command("HSCAN", key, cursor, "COUNT", _SCAN_PAGE_SIZE)
                yield dict(zip(names_and_values[::2], names_and_values[1::2], strict=True))
        finally:
            if cursor != b"0":
                connection.disconnect()  # An unread reply may be in flight.
            pool.release(connection)

    def run_transaction[T](self, change: Callable[[Transaction], T], fence: Fence | None = None) -> T:
        """Call `change`, commit its writes, and return its result. Retry whenever another commit came first.

        A commit whose reply is lost is retried too, so `change` must determine from what it reads
        whether it is still needed.
        """
        write_lock_key = self.make_key(keys.make_lease_key(keys.WRITE_LOCK))
        lock = CommitLock(self.redis, self.make_key(keys.CHECKPOINT), write_lock_key)
        retrying = Retrying(
            retry=retry_if_exception_type((WatchError, WriteLockHeldError)), wait=_get_retry_delay
        )
        try:
            return retrying(lambda: self._attempt_transaction(lock, change, fence))
        except Exception as error:
            if not isinstance(error, RedisError):
                lock.release()
            raise

    def _attempt_transaction[T](
        self, lock: CommitLock, change: Callable[[Transaction], T], fence: Fence | None
    ) -> T:
        start_time = self.clock()
        try:
            with self.redis.pipeline(transaction=True) as pipeline:
                encoded_checkpoint = lock.acquire(pipeline)
                if fence:
                    fence(pipeline)
                pipeline.multi()
                transaction = Transaction(self, pipeline, encoded_checkpoint)
                result = change(transaction)
                lock.queue_release(pipeline)
                transaction.commit()
                return result
        except WatchError:
            lock.record_conflict(self.clock() - start_time)
            raise


def _get_retry_delay(state: RetryCallState) -> float:
    """No delay after a conflict. While the write lock is held, poll at an interval of 1 to 50 ms."""
    if state.outcome and isinstance(state.outcome.exception(), WatchError):
        return 0
    return min(0.001 + (state.seconds_since_start or 0) / 20, 0.05)


class Transaction:
    """One attempt to change the state. Modify `checkpoint` in place.

    Writes are queued until the commit, so reads through `store` do not see them.
    """

    def __init__(self, store: Store, pipeline: RedisPipeline, encoded_checkpoint: bytes | None) -> None:
        self.store, self.pipeline = store, pipeline
        self.checkpoint = decode_checkpoint(encoded_checkpoint)
        self.now = store.clock()
        self.arrival_time: float | None = None
        """See `ChangeRecord.arrival_time`."""
        self._encoded_checkpoint = encoded_checkpoint
        self._changed_rows: defaultdict[str, list[bytes]] = defaultdict(list)

    def put_rows(self, table: str, rows: Mapping[bytes, bytes]) -> None:
        """Write `rows`, a mapping from name to value, and list them in the change feed."""
        for chunk in batched(rows.items(), ROWS_PER_COMMAND, strict=False):
            self.pipeline.execute_command("HSET", self.store.make_key(table), *chain.from_iterable(chunk))
        if rows:
            self._changed_rows[table] += rows

    def delete_rows(self, table: str, row_names: Sequence[bytes]) -> None:
        """Delete `row_names`, and list them in the change feed."""
        for chunk in batched(row_names, ROWS_PER_COMMAND, strict=False):
            self.pipeline.hdel(self.store.make_key(table), *chunk)
            self._changed_rows[table] += chunk

    def append_entry(self, journal: str, body: bytes, max_bytes: int) -> None:
        """Append `body` to `journal`, and trim its older entries to `max_bytes`."""
        head_id = self.checkpoint.get_journal_head(journal)
        self.checkpoint.journal_heads[journal] = self.store.get_journal(journal).append_entry(
            self.pipeline, head_id, body, self.now, max_bytes
        )

    def commit(self) -> None:
        """For `Store.run_transaction`. If nothing changed, it does not rewrite the checkpoint."""
        if self._changed_rows or msgspec.json.encode(self.checkpoint) != self._encoded_checkpoint:
            row_names = {
                table: msgspec.Raw(msgspec.msgpack.encode(names))
                for table, names in self._changed_rows.items()
            }
            record = msgspec.msgpack.encode(ChangeRecord(row_names, self.arrival_time))
            self.append_entry(keys.CHANGES, record, MAX_CHANGES_BYTES)
            self.pipeline.set(self.store.make_key(keys.CHECKPOINT), msgspec.json.encode(self.checkpoint))
        self.pipeline.execute()

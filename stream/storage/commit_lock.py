"""The lock that serializes all transactions, across all processes. It has two levels.

1. Optimistic: every transaction WATCHes the checkpoint key, and every commit that changes anything
   rewrites that key. A commit therefore aborts if another one happened since its first read.
2. Exclusive: while the WRITE_LOCK lease is held, only its holder starts a transaction. A writer takes it
   after a conflict, so that fast writers cannot starve a slow one. A backup takes it to pause commits.
"""

import secrets
from contextlib import suppress

from redis import RedisError

from .client_types import RedisClient, RedisPipeline

_MIN_EXCLUSIVE_SECONDS = 2.0
_MAX_EXCLUSIVE_SECONDS = 30.0


class WriteLockHeldError(Exception):
    """Another writer holds the exclusive lock."""


class CommitLock:
    """The lock state of one transaction, over all its attempts.

    It does not use `redis.lock.Lock`, which can neither read the holder in the same round trip as the
    checkpoint nor release inside the MULTI that commits.
    """

    def __init__(self, client: RedisClient, checkpoint_key: str, write_lock_key: str) -> None:
        self._client, self._checkpoint_key, self._write_lock_key = client, checkpoint_key, write_lock_key
        self._token = secrets.token_hex(8).encode()
        self._exclusive_seconds = _MIN_EXCLUSIVE_SECONDS
        self._is_contended = self._is_exclusive = False

    def acquire(self, pipeline: RedisPipeline) -> bytes | None:
        """Start an attempt on `pipeline`, and return the encoded checkpoint. Raises WriteLockHeldError."""
        if self._is_contended:
            self._client.set(
                self._write_lock_key, self._token, nx=True, px=int(1000 * self._exclusive_seconds)
            )
        pipeline.watch(self._checkpoint_key)
        encoded_checkpoint, holder = pipeline.mget(self._checkpoint_key, self._write_lock_key)
        if holder not in (None, self._token):
            self._is_contended = True
            raise WriteLockHeldError(self._write_lock_key)
        self._is_exclusive = holder is not None
        return encoded_checkpoint

    def record_conflict(self, attempt_seconds: float) -> None:
        """Make the next attempt take the exclusive lock, for twice `attempt_seconds`."""
        self._is_contended = True
        self._exclusive_seconds = min(
            max(self._exclusive_seconds, 2 * attempt_seconds), _MAX_EXCLUSIVE_SECONDS
        )

    def queue_release(self, pipeline: RedisPipeline) -> None:
        """Release the exclusive lock as part of the commit on `pipeline`."""
        if self._is_exclusive:
            pipeline.delete(self._write_lock_key)

    def release(self) -> None:
        """Release the exclusive lock without a commit, so that other writers need not wait for its expiry."""
        if self._is_contended:
            with suppress(RedisError):
                if self._client.get(self._write_lock_key) == self._token:
                    self._client.delete(self._write_lock_key)

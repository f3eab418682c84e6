"""A lease: an expiring lock that elects one process for a job, with a fence for its writes."""

import secrets
import threading
from collections.abc import Generator
from contextlib import contextmanager, suppress

from redis.exceptions import LockNotOwnedError
from redis.lock import Lock

from . import keys
from .client_types import RedisPipeline
from .store import Store

_DEFAULT_TTL_SECONDS = 5
_POLL_INTERVAL_SECONDS = 0.002


class LeaseLostError(Exception):
    """The lease was released, or another process has acquired it."""


class Lease:
    def __init__(self, store: Store, name: str, seconds: float = _DEFAULT_TTL_SECONDS) -> None:
        """`name` comes from the `keys` module. The lease expires `seconds` after its last renewal."""
        self._client, self._key = store.redis, store.make_key(keys.make_lease_key(name))
        # The fence watches a key of its own, because a WATCH on the lease would abort at every renewal.
        self._fence_key = store.make_key(keys.make_fence_key(name))
        self._is_fence_written = self._is_released = False
        self._mutex = threading.Lock()
        self._lock = Lock(store.redis, self._key, seconds, _POLL_INTERVAL_SECONDS, thread_local=False)
        # One token for life, so that a renewal recognizes an acquisition whose reply was lost.
        self._token = secrets.token_hex(8)
        self._lock.local.token = self._token.encode()

    def acquire_or_renew(self, blocking: bool = False) -> bool:
        """Return whether this object holds the lease. Call it well before the lease expires.

        With `blocking`, wait until the current holder releases it.
        """
        with self._mutex:
            try:
                self._lock.reacquire()
            except LockNotOwnedError:
                self._is_fence_written = False
                if not self._lock.acquire(blocking=blocking, token=self._token):
                    return False
            if not self._is_fence_written:  # This aborts the previous holder's pending writes.
                self._client.set(self._fence_key, self._token)
                self._is_fence_written = True
            self._is_released = False
            return True

    def apply_fence(self, pipeline: RedisPipeline) -> None:
        """Make `pipeline` commit only if no other process acquires the lease first. Call it before MULTI.

        A holder that was paused past the expiry writes nothing if it has had a successor, and otherwise
        continues: on a saturated machine, a call that holds the GIL can delay a renewal that long.
        Raises LeaseLostError if the lease was released, or acquired by another process.
        """
        pipeline.watch(self._fence_key)
        holder, last_holder = pipeline.mget(self._key, self._fence_key)
        if self._is_released or (holder or last_holder) != self._token.encode():
            raise LeaseLostError(f"this process no longer holds the lease {self._key}")

    def release(self) -> None:
        """Does nothing if the lease is not held."""
        self._is_released = True
        with suppress(LockNotOwnedError):
            self._lock.do_release(self._token)


def is_lease_held(store: Store, name: str) -> bool:
    """Whether any process holds the lease `name`."""
    return bool(store.redis.exists(store.make_key(keys.make_lease_key(name))))


@contextmanager
def hold_lock(store: Store, name: str) -> Generator[None]:
    """Wait for the lease `name` and hold it for a short critical section, without renewal or a fence."""
    key = store.make_key(keys.make_lease_key(name))
    lock = Lock(store.redis, key, _DEFAULT_TTL_SECONDS, _POLL_INTERVAL_SECONDS)
    lock.acquire()
    try:
        yield
    finally:
        with suppress(LockNotOwnedError):
            lock.release()

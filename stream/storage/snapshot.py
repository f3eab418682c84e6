"""Reads a consistent snapshot of the state. Commits wait meanwhile, and new events stay in the log."""

import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress

from tenacity import TryAgain, retry, retry_never

from . import keys
from .connection import REDIS_ERRORS
from .lease import Lease
from .store import Store

_RENEWAL_INTERVAL_SECONDS = 1


def read_consistent_snapshot[T](store: Store, read: Callable[[], T]) -> T:
    """Return the result of a call of `read` during which no transaction committed.

    `read` is called again if one did, as a transaction that started before the write lock was taken can.
    """

    @retry(retry=retry_never)
    def read_between_commits() -> T:
        checkpoint = store.read_checkpoint()
        result = read()
        if store.read_checkpoint() != checkpoint:
            raise TryAgain
        return result

    with _hold_write_lock(store):
        return read_between_commits()


@contextmanager
def _hold_write_lock(store: Store) -> Generator[None]:
    lease, stop_event = Lease(store, keys.WRITE_LOCK), threading.Event()

    def renew_until_stopped() -> None:
        while not stop_event.wait(_RENEWAL_INTERVAL_SECONDS):
            with suppress(*REDIS_ERRORS):
                lease.acquire_or_renew()

    lease.acquire_or_renew(blocking=True)
    renewal_thread = threading.Thread(target=renew_until_stopped, daemon=True)
    renewal_thread.start()
    try:
        yield
    finally:
        stop_event.set()
        renewal_thread.join()
        lease.release()

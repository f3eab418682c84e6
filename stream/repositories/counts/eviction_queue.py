"""The pages of facts that have left the history, until the trainer adds them to the archive."""

from collections.abc import Iterator

from tenacity import Retrying, retry_if_result, stop_after_delay, wait_fixed

from unbait.scoring.arrays import Records
from unbait.stream.storage.checkpoint import ArchiveCheckpoint
from unbait.stream.storage.keys import TRAINER_LEASE, make_evicted_page_key
from unbait.stream.storage.lease import is_lease_held
from unbait.stream.storage.store import Store, Transaction

from .page_encoding import decode_page

MAX_QUEUED_FACTS = 2_000_000
"""A commit that finds this many drops the facts that it evicts. One that finds fewer queues them all."""
WAIT_TIMEOUT_SECONDS = 15.0
"""Below the time after which readiness reports the consumer as blocked."""


def allocate_pages(transaction: Transaction, fact_counts: list[int]) -> list[str]:
    """Return a key for each evicted page, to be written by the caller, or no keys if the queue is full."""
    state = transaction.checkpoint.archive
    if fact_counts and state.queued_count >= MAX_QUEUED_FACTS:
        state.dropped_count += sum(fact_counts)
        state.is_overflowing = True
        return []
    state.end_page += len(fact_counts)
    state.queued_count += sum(fact_counts)
    pages = range(state.end_page - len(fact_counts), state.end_page)
    return [transaction.store.make_key(make_evicted_page_key(page)) for page in pages]


def list_page_keys(store: Store, state: ArchiveCheckpoint) -> list[str]:
    """The keys of the queued pages, oldest first."""
    return [store.make_key(make_evicted_page_key(page)) for page in range(state.first_page, state.end_page)]


def read_pages(store: Store, state: ArchiveCheckpoint) -> Iterator[Records]:
    """The queued pages, oldest first, with their empty slots. A page that has been archived is empty."""
    return (decode_page(store.redis.get(key) or b"") for key in list_page_keys(store, state))


def delete_pages(transaction: Transaction, page_count: int, fact_count: int) -> None:
    """Delete the oldest `page_count` pages, which hold `fact_count` facts."""
    state = transaction.checkpoint.archive
    transaction.pipeline.unlink(*list_page_keys(transaction.store, state)[:page_count])
    state.first_page += page_count
    state.queued_count = state.queued_count - fact_count if state.first_page < state.end_page else 0
    state.is_overflowing = False


def wait_for_capacity(store: Store, state: ArchiveCheckpoint) -> None:
    """If the queue was full as of `state`, wait for a running trainer to shorten it.

    Events remain in the log meanwhile. After a timeout, no commit waits until the trainer makes progress.
    """

    def is_blocked() -> bool:
        return _must_wait(store.read_checkpoint().archive) and is_lease_held(store, TRAINER_LEASE)

    if _must_wait(state):
        Retrying(
            retry=retry_if_result(bool),
            wait=wait_fixed(0.02),
            stop=stop_after_delay(WAIT_TIMEOUT_SECONDS),
            retry_error_callback=lambda _: None,
        )(is_blocked)


def _must_wait(state: ArchiveCheckpoint) -> bool:
    return state.queued_count >= MAX_QUEUED_FACTS and not state.is_overflowing

"""The training history: the newest facts by event time, in pages that are numbered in order of arrival.

A page has a fixed size while it fills. Over the limit, pages lose their oldest facts to the eviction queue,
and an empty page is deleted. A row of zeros is an empty slot.
"""

from bisect import insort
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from unbait.scoring.arrays import Floats, Mask, Records
from unbait.scoring.facts import ADJUSTMENT, FACT, concatenate_facts
from unbait.stream.storage.keys import HISTORY_INDEX, make_history_page_key
from unbait.stream.storage.store import Store, Transaction

from . import eviction_queue
from .page_encoding import FORMAT_MARKER, decode_page, encode_page, is_format_1

FACTS_PER_PAGE = 16_000
_BACKFILL_SECONDS = 3600


class _PageSummary(NamedTuple):
    fact_count: int
    median_time: float
    newest_time: float


def append_facts(transaction: Transaction, facts: Records, max_facts: int) -> None:
    """Append `facts`, and evict the oldest ones once the history exceeds `max_facts` by a page or more."""
    store, pipeline, state = transaction.store, transaction.pipeline, transaction.checkpoint.history
    facts = facts.compress((facts["kind"] < ADJUSTMENT) | (facts["user"] != 0))
    if len(facts):
        _record_times(transaction, facts["time"].copy())
    filled_pages: dict[int, Records] = {}
    while len(facts):
        page, row = divmod(state.fact_count, FACTS_PER_PAGE)
        chunk, facts = facts[: FACTS_PER_PAGE - row], facts[FACTS_PER_PAGE - row :]
        key = _make_page_key(store, page)
        if row and is_format_1(store.redis.strlen(key)):
            pipeline.set(key, _read_page(store, page).tobytes())
            pipeline.setrange(key, FACTS_PER_PAGE * FACT.itemsize, FORMAT_MARKER)
        elif row == 0:
            # This preallocates the page, because Redis doubles the allocation of a string that grows.
            pipeline.setrange(key, FACTS_PER_PAGE * FACT.itemsize, FORMAT_MARKER)
        pipeline.setrange(key, row * FACT.itemsize, chunk.tobytes())
        state.fact_count += len(chunk)
        if row + len(chunk) == FACTS_PER_PAGE:
            filled_pages[page] = concatenate_facts([_read_page(store, page)[:row], chunk]) if row else chunk
    if filled_pages:
        _evict_oldest_facts(transaction, filled_pages, max_facts - state.fact_count % FACTS_PER_PAGE)


def read_facts(store: Store, start: int = 0) -> Records:
    """The retained facts in order of arrival, from the one numbered `start` or slightly earlier."""
    state, chunks = store.read_checkpoint().history, [np.zeros(0, FACT)]
    for page in range(max(state.first_page, start // FACTS_PER_PAGE), state.fact_count // FACTS_PER_PAGE + 1):
        facts, first_number = _read_page(store, page), page * FACTS_PER_PAGE
        if len(facts) == FACTS_PER_PAGE:  # In a trimmed page, a row's index no longer gives its number.
            facts = facts[max(start - first_number, 0) : state.fact_count - first_number]
        chunks.append(facts.compress(facts["item"] != 0))
    return concatenate_facts(chunks)


def erase_facts(store: Store, select: Callable[[Records], Mask]) -> None:
    """In the history and its eviction queue, zero the facts for which the mask from `select` is True.

    Each page is read and rewritten in one transaction, because an eviction moves rows.
    """

    def erase_in_page(transaction: Transaction, key: str, is_queued: bool) -> None:
        facts = decode_page(store.redis.get(key) or b"").copy()
        if (is_selected := select(facts)).any():
            facts[is_selected] = 0
            transaction.pipeline.set(key, encode_page(facts))
            transaction.checkpoint.profiles.erasure_count += 1
            if is_queued:
                transaction.checkpoint.archive.renew_revision()

    def erase_in_pages(keys: Iterable[str], is_queued: bool) -> None:
        for key in keys:
            if select(decode_page(store.redis.get(key) or b"")).any():
                store.run_transaction(partial(erase_in_page, key=key, is_queued=is_queued))

    state = store.read_checkpoint().history
    pages = range(state.first_page, state.fact_count // FACTS_PER_PAGE + 1)
    erase_in_pages((_make_page_key(store, page) for page in pages), is_queued=False)
    erase_in_pages(eviction_queue.list_page_keys(store, store.read_checkpoint().archive), is_queued=True)


def _record_times(transaction: Transaction, times: Floats) -> None:
    state, oldest_time, newest_time = transaction.checkpoint.history, float(times.min()), float(times.max())
    if state.oldest_time is None or state.newest_time is None:  # Format 1 has neither.
        stored = _read_page(transaction.store, state.first_page)
        state.oldest_time = float(stored["time"].min(initial=oldest_time, where=stored["item"] != 0))
        state.newest_time = state.oldest_time
    state.backfilled_count += int(np.count_nonzero(times < state.newest_time - _BACKFILL_SECONDS))
    state.oldest_time, state.newest_time = (
        min(state.oldest_time, oldest_time),
        max(state.newest_time, newest_time),
    )


def _evict_oldest_facts(transaction: Transaction, filled_pages: dict[int, Records], max_facts: int) -> None:
    """Index the `filled_pages` of this commit, and trim the full pages to about `max_facts` in total."""
    store, pipeline, state = transaction.store, transaction.pipeline, transaction.checkpoint.history
    open_page, index_key = state.fact_count // FACTS_PER_PAGE, store.make_key(HISTORY_INDEX)
    stored_summaries = {
        int(page): msgspec.json.decode(value, type=_PageSummary)
        for page, value in store.scan_rows(HISTORY_INDEX)
    }

    def read_full_page(page: int) -> Records:
        return filled_pages[page] if page in filled_pages else _read_page(store, page)

    # Format 1 has no index.
    unindexed_pages = filled_pages if stored_summaries else range(state.first_page, open_page)
    summaries = stored_summaries | {page: _summarize_page(read_full_page(page)) for page in unindexed_pages}

    fact_counts = {page: summary.fact_count for page, summary in summaries.items()}
    trimmed_pages = _trim_pages(summaries, read_full_page, max_facts)
    evicted_counts = [fact_counts[page] - len(remaining) for page, remaining in trimmed_pages.items()]
    queue_keys = eviction_queue.allocate_pages(transaction, evicted_counts)
    for (page, remaining), queue_key in zip(trimmed_pages.items(), queue_keys, strict=False):
        if len(remaining):
            facts = read_full_page(page)
            pipeline.set(queue_key, encode_page(facts.compress(facts["time"] < remaining["time"].min())))
        else:
            pipeline.copy(_make_page_key(store, page), queue_key, replace=True)

    for page, remaining in trimmed_pages.items():
        if len(remaining):
            pipeline.set(_make_page_key(store, page), encode_page(remaining))
        else:
            pipeline.unlink(_make_page_key(store, page))
            pipeline.hdel(index_key, str(page))
    for page, summary in summaries.items():
        if summary != stored_summaries.get(page):
            pipeline.hset(index_key, page, msgspec.json.encode(summary))
    state.first_page = min(summaries, default=open_page)


def _trim_pages(
    summaries: dict[int, _PageSummary], read_page: Callable[[int], Records], max_facts: int
) -> dict[int, Records]:
    """Return the remaining facts of each trimmed page, and update `summaries` to match."""

    def get_sort_key(page: int) -> tuple[float, int]:
        return summaries[page].median_time, page

    trimmed_pages: dict[int, Records] = {}
    queue = sorted(summaries, key=get_sort_key)
    excess_count = sum(summary.fact_count for summary in summaries.values()) - max_facts
    while excess_count >= FACTS_PER_PAGE and queue:
        page = queue.pop(0)
        # A backfill and live traffic can share a page, so facts newer than the next page's median remain.
        cutoff_time = summaries[queue[0]].median_time if queue else np.inf
        remaining = np.zeros(0, FACT)
        if summaries[page].newest_time > cutoff_time:
            facts = trimmed_pages[page] if page in trimmed_pages else read_page(page)
            remaining = facts.compress(facts["time"] > cutoff_time)
        excess_count -= summaries.pop(page).fact_count - len(remaining)
        trimmed_pages[page] = remaining
        if len(remaining):
            summaries[page] = _summarize_page(remaining)
            insort(queue, page, key=get_sort_key)
    return trimmed_pages


def _summarize_page(facts: Records) -> _PageSummary:
    times = np.sort(facts["time"]) if len(facts) else np.zeros(1)
    return _PageSummary(len(facts), float(times[len(times) // 2]), float(times[-1]))


def _read_page(store: Store, page: int) -> Records:
    return decode_page(store.redis.get(_make_page_key(store, page)) or b"")


def _make_page_key(store: Store, page: int) -> str:
    return store.make_key(make_history_page_key(page))

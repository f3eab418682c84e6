"""The training history retains the newest facts by event time."""

from functools import partial

import numpy as np
import pytest

from tests.support.events import make_impression
from tests.support.state import commit_events, make_committer
from tests.support.synthetic_logs import START_TIME, make_facts
from unbait.scoring.facts import EXPOSURE
from unbait.stream.repositories.counts import history
from unbait.stream.repositories.counts.history_erasure import erase_user_history

YEAR = 365 * 86_400
MAX_FACTS = 200
USER_KEY = 7


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(history, "FACTS_PER_PAGE", 10)


def append_exposures(store, times, batch_size):
    for start in range(0, len(times), batch_size):
        facts = make_facts(EXPOSURE, 1, time=times[start : start + batch_size], user=USER_KEY)
        store.run_transaction(partial(history.append_facts, facts=facts, max_facts=MAX_FACTS))


def test_newest_facts_are_retained_in_order(store):
    committer = make_committer(store, max_history_facts=25)
    for start in range(0, 91, 13):
        commit_events(
            committer, [make_impression("a", timestamp=1e9 + time) for time in range(start, start + 13)]
        )
    assert (history.read_facts(store)["time"] - 1e9).tolist() == list(range(60, 91))
    assert (history.read_facts(store, 85)["time"] - 1e9).tolist() == list(range(85, 91))
    assert len(store.scan_key_names("history:[0-9]*")) == 4


@pytest.mark.parametrize("batch_size", [7, 1000])
@pytest.mark.parametrize("order", ["backfill first", "live first", "interleaved"])
def test_backfill_does_not_evict_live_facts(real_store, order, batch_size):
    live_times, backfill_times = START_TIME + np.arange(100), START_TIME - YEAR + np.arange(900)
    times = {
        "backfill first": np.concatenate([backfill_times, live_times]),
        "live first": np.concatenate([live_times, backfill_times]),
        "interleaved": np.column_stack([backfill_times.reshape(100, 9), live_times]).ravel(),
    }[order]
    append_exposures(real_store, times, batch_size)
    retained_times = history.read_facts(real_store)["time"]
    assert MAX_FACTS <= len(retained_times) <= MAX_FACTS + 2 * history.FACTS_PER_PAGE
    assert set(np.sort(times)[-150:]) <= set(retained_times)


def test_erasure_applies_to_trimmed_pages(real_store):
    append_exposures(real_store, np.random.default_rng(0).permutation(START_TIME + np.arange(1000)), 50)
    erase_user_history(real_store, np.array([USER_KEY], np.uint64), START_TIME + 950)
    assert sorted(history.read_facts(real_store)["time"]) == list(START_TIME + np.arange(951, 1000))


@pytest.mark.parametrize("stored_row_count", [4, 10])
def test_open_page_of_format_1_is_readable_and_appendable(real_store, stored_row_count):
    old_facts, new_facts = np.split(make_facts(EXPOSURE, 1, time=START_TIME + np.arange(19)), [14])
    new_facts["layout"], new_facts["context"] = 5, 6
    short_rows = old_facts.view(np.uint8).reshape(14, -1)[:, :64]
    real_store.redis.set(real_store.make_key("history:0"), short_rows[:10].tobytes())
    real_store.redis.set(
        real_store.make_key("history:1"), short_rows[10:].tobytes().ljust(stored_row_count * 64, b"\0")
    )
    real_store.run_transaction(lambda transaction: setattr(transaction.checkpoint.history, "fact_count", 14))
    assert history.read_facts(real_store).tolist() == old_facts.tolist()
    real_store.run_transaction(partial(history.append_facts, facts=new_facts, max_facts=MAX_FACTS))
    assert history.read_facts(real_store).tolist() == old_facts.tolist() + new_facts.tolist()

"""Every fact is in exactly one of the history, its eviction queue and the archive."""

import threading
from functools import partial

import numpy as np
import pytest
import redis

from tests.support.events import make_impression, make_interaction
from tests.support.state import commit_events, make_committer
from tests.support.synthetic_logs import START_TIME, make_facts
from unbait.scoring.facts import EXPOSURE
from unbait.stream.counting.archive.folding import ArchiveLimits, fold_facts
from unbait.stream.counting.archive.late_responses import attach_late_responses
from unbait.stream.events.hashing import hash_id
from unbait.stream.repositories.catalog.erasure import erase_user
from unbait.stream.repositories.catalog.feeds import delete_feed
from unbait.stream.repositories.counts import eviction_queue, history
from unbait.stream.repositories.counts.archive import archive_queued_facts, read_snapshot
from unbait.stream.repositories.editorial.audit import AuditAuthor
from unbait.stream.storage.backup import export_state, restore_state
from unbait.stream.storage.keys import TRAINER_LEASE
from unbait.stream.storage.lease import Lease
from unbait.stream.storage.store import Store, Transaction

MAX_FACTS = 30
fold = partial(fold_facts, limits=ArchiveLimits(10_000))


@pytest.fixture
def store(real_store, monkeypatch):
    monkeypatch.setattr(history, "FACTS_PER_PAGE", 10)
    return real_store


def append_exposures(store, items, **columns):
    """Each item's exposure is dated by its key."""
    facts = make_facts(EXPOSURE, items, time=START_TIME + np.asarray(items), **columns)
    store.run_transaction(partial(history.append_facts, facts=facts, max_facts=MAX_FACTS))


def read_column(store, name):
    """The sorted values of field `name` in the archive, the queue and the history."""
    snapshot = read_snapshot(store)
    rows = snapshot.decode_rows()
    assert len(rows) == snapshot.state.row_count
    values = rows[name].repeat(rows["exposures"].astype(int))
    return sorted([*values, *snapshot.get_queued_facts()[name], *history.read_facts(store)[name]])


def test_each_fact_is_kept_once_in_any_order_of_arrival(store):
    for batch_index, items in enumerate(np.array_split(np.random.default_rng(0).permutation(600) + 1, 23)):
        append_exposures(store, items, user=items % 3)
        if batch_index % 3 == 0:
            archive_queued_facts(store, fold, 40)
    assert read_column(store, "item") == list(range(1, 601))
    archive_queued_facts(store, fold, 1000)
    checkpoint = store.read_checkpoint()
    assert (checkpoint.archive.queued_count, store.scan_key_names("evicted:*")) == (0, set())
    assert checkpoint.history.get_span_seconds() == 599


@pytest.mark.parametrize("fault", ["kill", "lost_reply", "second_trainer"])
def test_fault_during_archiving_neither_loses_nor_repeats_facts(store, monkeypatch, fault):
    def fold_with_fault(rows, facts):
        if fault == "kill":
            raise SystemExit
        if fault == "second_trainer":
            archive_queued_facts(store, fold, 20)
        else:
            monkeypatch.setattr(Transaction, "commit", commit_and_lose_reply)
        return fold(rows, facts)

    def commit_and_lose_reply(transaction, commit=Transaction.commit):
        commit(transaction)
        monkeypatch.setattr(Transaction, "commit", commit)
        raise redis.WatchError

    append_exposures(store, np.arange(1, 201))
    try:
        archive_queued_facts(store, fold_with_fault, 50)
    except SystemExit:
        assert fault == "kill"
    assert read_column(store, "item") == list(range(1, 201))


@pytest.mark.parametrize("is_during_archiving", [False, True])
@pytest.mark.parametrize("field", ["user", "feed"])
def test_erasure_covers_the_archive_and_the_queue(store, field, is_during_archiving):
    def erase():
        erase_user(store, "default") if field == "user" else delete_feed(store, "default", AuditAuthor())

    def fold_and_erase(rows, facts):
        erase()
        return fold(rows, facts)

    append_exposures(store, np.arange(1, 201), **{field: np.array([hash_id("default"), 5] * 100, np.uint64)})
    archive_queued_facts(store, fold, 50)
    archive_queued_facts(store, fold_and_erase, 50) if is_during_archiving else erase()
    assert read_column(store, field) == [5] * 100


def test_backup_covers_the_archive_and_the_queue(store):
    append_exposures(store, np.arange(1, 201))
    archive_queued_facts(store, fold, 50)
    restored = Store(store.redis, f"{store.prefix}-restored")
    restore_state(restored, export_state(store))
    archive_queued_facts(restored, fold, 50)
    assert read_column(restored, "item") == list(range(1, 201))


@pytest.mark.parametrize("trainer", ["running", "stuck", "absent"])
def test_full_queue_delays_counting_only_for_a_trainer_that_makes_progress(store, monkeypatch, trainer):
    monkeypatch.setattr(eviction_queue, "MAX_QUEUED_FACTS", 50)
    monkeypatch.setattr(eviction_queue, "WAIT_TIMEOUT_SECONDS", 0.05 if trainer == "stuck" else 600)
    if trainer != "absent":
        Lease(store, TRAINER_LEASE, 600).acquire_or_renew()
    stop_event = threading.Event()

    def archive_slowly():
        while not stop_event.wait(0.05) and trainer == "running":
            archive_queued_facts(store, fold, 50)

    (thread := threading.Thread(target=archive_slowly, daemon=True)).start()
    committer = make_committer(store, max_history_facts=MAX_FACTS)
    for batch in range(6):
        commit_events(committer, [make_impression("a", timestamp=1e9 + batch)] * 50)
        if committer.checkpoint.archive.is_overflowing:
            monkeypatch.setattr(eviction_queue, "WAIT_TIMEOUT_SECONDS", 600)
    stop_event.set()
    thread.join()
    dropped_count = store.read_checkpoint().archive.dropped_count
    assert (dropped_count, len(read_column(store, "item"))) == (
        (0, 300) if trainer == "running" else (200, 100)
    )


def test_counting_tells_late_responses_from_those_with_no_trial(store):
    committer, users = make_committer(store, max_history_facts=1), [f"u{index}" for index in range(100)]
    batches = [
        [make_impression("a", user=user) for user in users[:80]],
        [make_interaction("a", user=user) for user in users[50:]],
        [make_interaction("a", "like", user=user) for user in users[40:60]],
        [make_impression("b")] * 20,
    ]
    for seconds, events in enumerate(batches):
        commit_events(committer, [event | {"timestamp": 1e9 + seconds} for event in events])
        archive_queued_facts(store, partial(fold_facts, limits=ArchiveLimits(10)), 1000)
    rows = attach_late_responses(read_snapshot(store).decode_rows())
    rows = rows[(rows["item"] == hash_id("a")) & (rows["exposures"] > 0)]
    assert [rows[name].sum() for name in ("exposures", "clicks", "satisfied")] == pytest.approx([80, 30, 10])

"""The holdout's sums outlive the training history."""

import pytest

from tests.support.events import make_counts
from tests.support.state import commit_events, make_committer
from unbait.scoring.analysis.holdout_sums import GROUP_COUNT
from unbait.service.serving.analytics.holdout_lift import measure_holdout_lift
from unbait.stream.repositories.catalog.erasure import erase_user
from unbait.stream.repositories.catalog.feeds import delete_feed
from unbait.stream.repositories.counts import history, holdout_sums
from unbait.stream.repositories.editorial.audit import AuditAuthor
from unbait.stream.repositories.shared_settings import save_holdout_share
from unbait.stream.storage.checkpoint import HoldoutCheckpoint
from unbait.stream.storage.keys import HOLDOUT_SUMS


@pytest.fixture
def store(real_store, monkeypatch):
    monkeypatch.setattr(history, "FACTS_PER_PAGE", 10)
    save_holdout_share(real_store, 0.5)
    return real_store


def send_traffic(store, users, max_history_facts=20, **parts):
    committer = make_committer(store, max_history_facts=max_history_facts)
    commit_events(committer, [make_counts("a", 4, 1, user=f"u{user}", **parts) for user in users])


def get_totals(store):
    """The users and the exposures of both arms."""
    lift = measure_holdout_lift(store, 0.5).lift
    assert lift
    return lift.ranked.users + lift.holdout.users, lift.ranked.exposures + lift.holdout.exposures


def test_sums_outlive_the_history_until_the_share_changes(store):
    for start in (0, 25, 50):
        send_traffic(store, range(start, start + 50))
    assert len(history.read_facts(store)) < 50
    assert get_totals(store) == (100, 600)
    save_holdout_share(store, 0.4)
    assert measure_holdout_lift(store, 0.4).lift is None
    send_traffic(store, range(50))
    assert get_totals(store) == (50, 200)


def test_rows_are_bounded_and_exposures_exact(store, monkeypatch):
    monkeypatch.setattr(holdout_sums, "MAX_USER_ROWS", 200)
    for start in range(0, 3000, 100):
        send_traffic(store, range(start, start + 100), 10**6)
    assert len(holdout_sums.read_holdout_sums(store).rows) <= 2 * 200 + 2 * GROUP_COUNT
    assert get_totals(store) == (pytest.approx(3000, rel=0.25), 12_000)


def test_erased_users_and_deleted_feeds_leave_the_sums(store):
    send_traffic(store, range(50))
    send_traffic(store, range(60), feed="other")
    erase_user(store, "u0")
    assert get_totals(store) == (59, 4 * (49 + 59))
    delete_feed(store, "other", AuditAuthor())
    assert get_totals(store) == (49, 4 * 49)


def test_sums_are_seeded_from_a_history_that_has_none(store):
    send_traffic(store, range(50), 1000)
    store.redis.delete(store.make_key(HOLDOUT_SUMS))
    store.run_transaction(lambda transaction: setattr(transaction.checkpoint, "holdout", HoldoutCheckpoint()))
    assert get_totals(store) == (50, 200)
    send_traffic(store, range(100))
    assert get_totals(store) == (100, 600)

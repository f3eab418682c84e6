import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.events import make_counts, make_impression, make_interaction, make_ranking
from tests.support.state import commit_events, install_fake_clock, make_batch, make_committer
from tests.support.visits import find_colliding_ids, read_history, read_visitor_state
from unbait.scoring.facts import CLICK, EXPOSURE, SATISFACTION
from unbait.scoring.visits import MAX_HISTORY_EXPOSURES, MAX_HISTORY_RESPONSES
from unbait.stream.events.context import hash_context
from unbait.stream.events.hashing import hash_id, hash_ids
from unbait.stream.repositories.catalog import erasure
from unbait.stream.repositories.catalog.feeds import delete_feed
from unbait.stream.repositories.catalog.retention import apply_retention
from unbait.stream.repositories.counts.history import FACTS_PER_PAGE, read_facts
from unbait.stream.repositories.editorial.audit import AuditAuthor
from unbait.stream.repositories.visits.buckets import EXPOSURES, FACT_ROW, JOINS, compact_rows
from unbait.stream.repositories.visits.deletion import delete_visitor_rows
from unbait.stream.repositories.visits.writer import DEFAULT_STORE_BYTES, append_visits
from unbait.stream.storage.backup import export_state, restore_state
from unbait.stream.storage.store import Store

TIME = 1_700_000_000
DAY = 86_400


@pytest.fixture
def committer(real_store):
    return make_committer(real_store)


def make_click(item, offset=0, **parts):
    return make_interaction(item, timestamp=TIME + offset, **parts)


def make_sign_in(user, session):
    return {"event": "user", "user": user, "session": session, "timestamp": TIME}


def list_clicked_items(store, user="", session=""):
    return "".join(item for item, kind, _ in read_history(store, user, session) if kind == CLICK)


def test_history_has_exposures_and_responses_in_event_time_order(store):
    parts = {"session": "s", "feed": "home"}
    events = [
        make_interaction("b", "like", timestamp=TIME + 2, **parts),
        make_ranking("r", ["a", "b"], timestamp=TIME, context={"device": "phone"}, **parts),
        make_click("b", 1, **parts),
        make_interaction("c", "dislike", timestamp=TIME + 3, **parts),
        make_interaction("b", "dwell", seconds=3, **parts),
        make_counts("d", 0, 0, **parts),
        make_click("e", session="another"),
    ]
    commit_events(make_committer(store), events)
    assert read_history(store, session="s") == [
        ("a", EXPOSURE, 1),
        ("b", EXPOSURE, 1),
        ("b", CLICK, 1),
        ("b", SATISFACTION, 1),
        ("c", SATISFACTION, -1),
    ]
    exposure = read_visitor_state(store, session="s").history[1]
    layout_key = hash_context({"device": "phone"}).layout_key
    assert exposure[["time", "feed", "layout", "position"]].tolist() == (TIME, hash_id("home"), layout_key, 2)


def test_repeated_commit_and_repeated_event_are_stored_once(real_store, committer):
    events = [make_click("a", id="e", session="s")]
    batch = make_batch(committer.checkpoint, events)
    assert [committer.commit_batch(batch), committer.commit_batch(batch)] == [True, False]
    commit_events(committer, events)
    assert list_clicked_items(real_store, session="s") == "a"


def test_history_is_bounded_and_clicked_items_outlast_it(real_store, committer):
    item_ids = [f"i{number}" for number in range(150)]
    events = [make_click(id, index, user="u") for index, id in enumerate(item_ids)]
    events += [make_impression(id, user="u", timestamp=TIME + index) for index, id in enumerate(item_ids)]
    commit_events(committer, events)
    history = read_history(real_store, "u", item_ids=item_ids)
    assert [id for id, kind, _ in history if kind == EXPOSURE] == item_ids[-MAX_HISTORY_EXPOSURES:]
    assert [id for id, kind, _ in history if kind == CLICK] == item_ids[-MAX_HISTORY_RESPONSES:]
    assert read_visitor_state(real_store, "u").clicked_keys.tolist() == hash_ids(item_ids).tolist()


def test_click_outlasts_the_training_history(real_store):
    committer = make_committer(real_store, max_history_facts=1)
    commit_events(committer, [make_click("a", user="u")])
    item_ids = list(range(100))
    commit_events(committer, [make_ranking(n, item_ids, user=n) for n in range(3 * FACTS_PER_PAGE // 100)])
    assert hash_id("u") not in read_facts(real_store)["user"]
    assert list_clicked_items(real_store, "u") == "a"


def test_heavy_visitor_fills_no_more_than_one_bucket_and_evicts_no_other_visitor(real_store, committer):
    heavy_visitor, light_visitor = find_colliding_ids(2)
    commit_events(committer, [make_ranking("r", ["a", "b"], session=light_visitor, timestamp=TIME)])
    for number, length in enumerate([300] * 8 + [5000]):
        events = [make_ranking(number, list(range(length)), session=heavy_visitor, timestamp=TIME + number)]
        commit_events(committer, events)
    assert [item for item, _, _ in read_history(real_store, session=light_visitor)] == ["a", "b"]
    assert set(read_visitor_state(real_store, session=heavy_visitor).history["time"]) == {TIME + 8}
    value = real_store.redis.get(real_store.make_key(EXPOSURES.get_key_name(hash_id(heavy_visitor))))
    assert len(EXPOSURES.decode_rows(value)) <= 2 * EXPOSURES.get_capacity(DEFAULT_STORE_BYTES)


@given(st.lists(st.tuples(st.integers(1, 5), st.integers(0, 30)), max_size=60), st.integers(3, 30))
def test_compaction_keeps_the_newest_rows_within_each_visitors_share_first(pairs, max_rows):
    rows = np.zeros(len(pairs), FACT_ROW)
    rows["visitor"], rows["fact"]["time"] = [visitor for visitor, _ in pairs], [time for _, time in pairs]
    rows["write_time"] = np.arange(len(pairs))
    newest_first = sorted(range(len(pairs)), key=lambda index: (pairs[index][1], index), reverse=True)

    def exceeds_share(index):
        newer = newest_first[: newest_first.index(index)]
        return sum(pairs[other][0] == pairs[index][0] for other in newer) >= max_rows // 3

    expected = sorted(sorted(newest_first, key=exceeds_share)[:max_rows])
    assert compact_rows(rows, max_rows)["write_time"].tolist() == expected


def test_repeated_joins_do_not_evict_an_older_one(real_store):
    committer = make_committer(real_store, visit_store_bytes=4 << 20)
    commit_events(committer, [make_click("a", session="old"), make_sign_in("u", "old")])
    for _ in range(3 * JOINS.get_capacity(4 << 20)):
        commit_events(committer, [make_sign_in("u", "new")])
    assert list_clicked_items(real_store, "u") == "a"


def test_event_with_user_and_session_joins_earlier_and_later_facts_of_the_session(real_store, committer):
    commit_events(committer, [make_click("a", 0, session="s"), make_click("b", 1, user="u")])
    assert list_clicked_items(real_store, "u") == "b"
    assert list_clicked_items(real_store, "u", "s") == "ab"
    commit_events(committer, [make_click("c", 2, user="u", session="s")])
    commit_events(committer, [make_click("d", 3, session="s")])
    assert list_clicked_items(real_store, "u") == list_clicked_items(real_store, "u", "s") == "abcd"
    assert list_clicked_items(real_store, session="s") == "ad"


def test_history_has_the_newest_sessions_and_clicked_items_have_older_ones_too(real_store, committer):
    events = [make_click(item, index, session=item) for index, item in enumerate("abcde")]
    commit_events(committer, events + [make_sign_in("u", session) for session in "abcde"])
    assert list_clicked_items(real_store, "u") == "cde"
    assert set(read_visitor_state(real_store, "u").clicked_keys) == set(hash_ids(list("abcde")))


def test_shared_id_has_no_history_and_no_sessions(real_store, committer):
    events = [make_click("a", user="guest"), make_click("b", user="guest", session="s")]
    events += [make_counts("c", 1, 1, user="guest"), make_click("d", user="u", session="unknown")]
    commit_events(committer, events)
    assert list_clicked_items(real_store, "guest") == ""
    assert list_clicked_items(real_store, "guest", "s") == "b"
    assert real_store.scan_key_names("visits:joins:*") == set()


def test_erasure_deletes_a_user_and_their_sessions_from_every_store(real_store, committer):
    user, neighbor = find_colliding_ids(2)
    events = [make_click("a", session="s"), make_impression("b", user=user, session="s", timestamp=TIME)]
    commit_events(committer, [*events, make_click("c", user=neighbor, session="t")])
    erasure.erase_user(real_store, user)
    commit_events(committer, events)  # late copies

    assert list_clicked_items(real_store, neighbor) == "c"
    assert set(read_facts(real_store)["user"]) == {hash_id(neighbor)}
    names = real_store.scan_key_names("visits:*:*")
    stored = b"".join(real_store.redis.mget(list(map(real_store.make_key, names))))
    assert not [id for id in (user, "s") if hash_ids([id]).tobytes() in stored]


def test_interrupted_erasure_deletes_the_sessions_when_repeated(real_store, committer, monkeypatch):
    commit_events(committer, [make_click("a", session="s"), make_sign_in("u", "s")])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(erasure, "erase_user_history", lambda *_: 1 / 0)
        erasure.erase_user(real_store, "u")
    erasure.erase_user(real_store, "u")
    assert not len(read_facts(real_store))


def test_compaction_does_not_restore_concurrently_deleted_rows(real_store, committer):
    commit_events(committer, [make_ranking("q", list(range(500)), user="u")])
    commit_events(committer, [make_ranking("r", list(range(500)), user="u")])
    batch, attempts = make_batch(committer.checkpoint, [make_click("a", user="another")]).raw_facts, []

    def compact_during_deletion(transaction):
        append_visits(transaction, batch.facts, batch.joins, DEFAULT_STORE_BYTES)
        attempts.append(transaction)
        if len(attempts) == 1:
            real_store.run_transaction(lambda other: delete_visitor_rows(other, [EXPOSURES], hash_ids(["u"])))

    real_store.run_transaction(compact_during_deletion)
    assert read_visitor_state(real_store, "u").history is None


def test_feed_deletion_deletes_only_its_rows(real_store, committer):
    events = [make_impression("a", user="u", feed="old"), make_click("a", user="u", feed="old")]
    commit_events(committer, [*events, make_click("b", user="u")])
    delete_feed(real_store, "old", AuditAuthor("", "", ""))
    assert read_history(real_store, "u") == [("b", CLICK, 1)]


def test_exposures_expire_before_responses_by_the_time_of_their_commit(real_store, committer):
    clock = install_fake_clock(real_store)
    commit_events(committer, [make_impression("a", user="u", timestamp=TIME), make_click("a", user="u")])
    for days, expected_kinds in ((6, [EXPOSURE, CLICK]), (2, [CLICK]), (83, [])):
        clock.now += days * DAY
        apply_retention(real_store, 90 * DAY, 10, 7 * DAY)
        assert [kind for _, kind, _ in read_history(real_store, "u")] == expected_kinds


def test_backup_restores_histories_and_joins(real_store, committer):
    events = [make_impression("a", session="s", timestamp=time.time()), make_sign_in("u", "s")]
    commit_events(committer, events)
    restored = Store(real_store.redis, f"{real_store.prefix}-restored")
    restore_state(restored, export_state(real_store))
    make_committer(restored).refresh_state()
    assert read_history(restored, "u") == [("a", EXPOSURE, 1)]


def test_state_without_a_visit_store_is_seeded_once_from_the_training_history(real_store, committer):
    commit_events(committer, [make_impression("a", user="u"), make_click("a", user="u")])
    real_store.redis.delete(*map(real_store.make_key, real_store.scan_key_names("visits:*")))
    commit_events(committer, [make_click("b", 1, user="u")])
    committer.refresh_state()
    assert read_history(real_store, "u") == [("a", CLICK, 1), ("b", CLICK, 1)]


def test_id_whose_traffic_shows_that_it_is_shared_gains_no_history_and_no_sessions(real_store, committer):
    commit_events(committer, [make_click(f"i{number % 10}", user="app") for number in range(600)])
    commit_events(committer, [make_click("a", user="app"), make_click("b", user="app", session="s")])
    assert not len(read_visitor_state(real_store, "app").clicked_keys)
    assert list_clicked_items(real_store, session="s") == "b"

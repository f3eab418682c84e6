from concurrent.futures import ThreadPoolExecutor

from tests.support.events import generate_events, make_impression, make_item, recount_events
from tests.support.state import commit_events, make_batch, make_committer, read_stored_counts
from unbait.stream.repositories.counts.rejects import read_newest_rejects


def test_concurrent_committers_count_each_event_id_once(real_store):
    events = [event for event in generate_events(400) if event.get("id")]

    def commit_all_events(worker_index):
        committer, batch_size = make_committer(real_store), 20 + worker_index
        for start in range(0, len(events), batch_size):
            commit_events(committer, events[start : start + batch_size], f"p{worker_index}")

    with ThreadPoolExecutor() as pool:
        list(pool.map(commit_all_events, range(4)))
    assert read_stored_counts(real_store) == recount_events(events)


def test_offset_guard_refuses_repeated_batch(store):
    committer = make_committer(store)
    batch = make_batch(committer.checkpoint, [make_impression("a")])
    assert committer.commit_batch(batch)
    assert not committer.commit_batch(batch)
    assert store.read_checkpoint().totals.exposures == 1


def test_events_over_max_feeds_are_rejected(store):
    committer = make_committer(store)
    events = [
        make_impression("a", feed="x"),
        make_impression("a", feed="y"),
        make_item("b", feeds=["z"]),
        make_impression("a", feed="x"),
    ]
    commit_events(committer, events, max_feeds=2)
    assert committer.checkpoint.feeds.names == ["default", "x"]
    assert committer.checkpoint.totals.exposures == 2
    assert ["max_feeds" in reject.reason for reject in read_newest_rejects(store)] == [True, True]

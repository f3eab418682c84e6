import secrets
from itertools import pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.events import make_counts, make_impression, make_interaction, make_ranking
from tests.support.state import commit_events, make_committer
from unbait.scoring.ranking.headline_bandit import ARM
from unbait.stream.counting.adjustments.visitor_caps import EXPOSURE_CAP
from unbait.stream.events.hashing import hash_id
from unbait.stream.repositories.counts.headline_counts import MAX_HEADLINES_PER_ITEM
from unbait.stream.storage.keys import get_headlines_table
from unbait.stream.storage.store import Store

EVENTS = [
    make_ranking("r1", [{"id": "a", "headline": "x"}, "b"]),
    make_interaction("a", ranking="r1"),
    make_interaction("a", "dwell", ranking="r1", seconds=60),
    make_interaction("b", ranking="r1"),
    make_impression("a", ranking="r2", headline="y"),
    make_interaction("a", ranking="r2", headline="y"),
    make_interaction("a", ranking="r2"),
    make_interaction("a", "like", ranking="r2"),
    make_interaction("a", "dislike", ranking="r2"),
    make_ranking("r3", ["a"]),
    make_interaction("a", ranking="r3"),
    make_ranking("r1", [{"id": "a", "headline": "y"}], feed="other"),
    make_impression("a", headline="y"),
    make_interaction("a", headline="y"),
    make_counts("a", 100, 10, satisfied=5, headline="x"),
]


def commit_batches(store, batches):
    committer = make_committer(store)
    for events in filter(None, batches):
        commit_events(committer, events)


def read_arms(store, item_id="a", feed="default"):
    """By headline key, the item's (exposures, clicks, satisfied)."""
    [row] = store.read_rows(get_headlines_table(feed), [item_id.encode()])
    return {key: tuple(totals) for key, *totals in np.frombuffer(row or b"", ARM).tolist()}


@settings(max_examples=40)
@given(st.permutations(EVENTS), st.lists(st.integers(0, len(EVENTS)), max_size=6))
def test_responses_are_credited_to_headline_in_any_order_and_batching(redis_server, events, split_indexes):
    store, boundaries = (
        Store(redis_server.client, secrets.token_hex(4)),
        [0, *sorted(split_indexes), len(events)],
    )
    commit_batches(store, [events[start:end] for start, end in pairwise(boundaries)])
    assert read_arms(store) == {hash_id("x"): (101, 11, 6), hash_id("y"): (2, 2, 0)}
    assert read_arms(store, feed="other") == {hash_id("y"): (1, 0, 0)}
    assert read_arms(store, "b") == {}


def test_exposure_cap_applies_to_headline_counts(store):
    rankings = [make_ranking(f"r{number}", [{"id": "a", "headline": "x"}], user="u") for number in range(50)]
    clicks = [make_interaction("a", ranking=f"r{number}", user="u") for number in range(50)]
    commit_batches(store, [rankings, clicks])
    assert read_arms(store) == {hash_id("x"): (EXPOSURE_CAP, EXPOSURE_CAP, 0)}


def test_least_recently_used_headlines_are_evicted(store):
    batches = [
        [make_impression("a", headline="recurring"), make_impression("a", headline=f"h{number}")]
        for number in range(MAX_HEADLINES_PER_ITEM + 9)
    ]
    commit_batches(store, batches)
    arms = read_arms(store)
    assert len(arms) == MAX_HEADLINES_PER_ITEM
    assert arms[hash_id("recurring")] == (len(batches), 0, 0)
    assert hash_id("h0") not in arms

"""The rules that decide the totals."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.aggregation import (
    ARRIVAL_TIME,
    aggregate_batches,
    get_order_independent_totals,
    get_scored_sums,
    get_totals,
)
from tests.support.events import (
    encode_events,
    make_counts,
    make_impression,
    make_interaction,
    make_ranking,
    recount_events,
)
from unbait.stream.counting.adjustments.visitor_caps import EXPOSURE_CAP
from unbait.stream.counting.deduplication_table import DeduplicationTable
from unbait.stream.counting.interaction_types import InteractionTypes
from unbait.stream.counting.raw_facts import flatten_events
from unbait.stream.counting.rules import apply_counting_rules
from unbait.stream.events.decoder import decode_event


def test_id_counts_once_per_feed_and_event_kind():
    events = [make_impression("a", id="x"), make_interaction("a", id="x"), make_counts("a", 10, 0, id="x")]
    totals = get_order_independent_totals(*events, *events, make_impression("a", id="x", feed="other"))
    assert totals == (11, 1, 0)


def test_id_counts_once_per_item_and_interaction_type():
    events = [make_interaction(item_id, type, id="request") for item_id in "ab" for type in ("click", "like")]
    events += [make_impression(item_id, id="request") for item_id in "ab"]
    assert get_totals(aggregate_batches(events, events)) == {
        ("default", item_id): (1, 1, 1) for item_id in "ab"
    }


def test_event_without_id_counts_each_time():
    totals = get_order_independent_totals(
        make_impression("a"), make_impression("a"), make_ranking(None, ["a", "a"]), make_ranking(None, ["a"])
    )
    assert totals == (4, 0, 0)


def test_format_1_id_is_a_duplicate_until_it_expires():
    batch = flatten_events(
        list(map(decode_event, encode_events([make_impression("a", id="x"), make_impression("a", id="y")]))),
        ARRIVAL_TIME,
        InteractionTypes(),
    )
    table = DeduplicationTable()
    table.apply_update(batch.id_keys[:1].tobytes(), ARRIVAL_TIME)
    assert apply_counting_rules(batch, table).duplicate_count == 1
    table.expire_before(ARRIVAL_TIME + 1)
    assert apply_counting_rules(batch, table).duplicate_count == 0


def test_view_has_one_exposure_and_one_click():
    reports = [
        make_impression("a", ranking="r"),
        make_interaction("a", "impression", ranking="r"),
        make_ranking("r", ["b", "a"]),
    ]
    totals = get_order_independent_totals(
        *reports, make_interaction("a", ranking="r", id="1"), make_interaction("a", ranking="r", id="2")
    )
    assert totals == (1, 1, 0)


def test_first_logged_position_is_kept():
    aggregator = aggregate_batches(
        [make_impression("a", ranking="r", position=7), make_ranking("r", ["a", "b"])]
    )
    assert aggregator.facts["position"].tolist() == [7, 2]


@pytest.mark.parametrize("key", [{"ranking": "r"}, {"user": "u"}])
def test_satisfaction_counts_once_unless_it_is_cancelled(key):
    likes = [make_interaction("a", "like", **key), make_interaction("a", "dwell", seconds=30, **key)]
    assert get_order_independent_totals(*likes) == (0, 0, 1)
    totals = get_order_independent_totals(
        *likes, make_interaction("a", "hide", **key), make_interaction("a", "dislike", **key)
    )
    assert totals == (0, 0, 0)


@pytest.mark.parametrize("user", [None, "", "null", "undefined"])
def test_each_satisfaction_counts_without_ranking_or_user(user):
    totals = get_order_independent_totals(
        *(make_interaction("a", type, user=user) for type in ("like", "like", "dislike"))
    )
    assert totals == (0, 0, 2)


def test_session_replaces_an_absent_user():
    likes = [make_interaction("a", "like", session="s"), make_interaction("a", "save", session="s")]
    assert get_order_independent_totals(*likes) == (0, 0, 1)
    assert get_order_independent_totals(*likes, make_interaction("a", "dislike", session="s")) == (0, 0, 0)
    totals = get_order_independent_totals(*likes, make_interaction("a", "like", session="s", user="u"))
    assert totals == (0, 0, 2)
    assert get_scored_sums(aggregate_batches([make_impression("a", session="s")] * 50))[0] == EXPOSURE_CAP


_BASE_PARTS = {
    "id": st.sampled_from([None, "1", "2", "3"]),
    "feed": st.sampled_from([None, "news"]),
    "user": st.sampled_from([None, "u", "r"]),
    "session": st.sampled_from([None, None, "s"]),
}
_ITEM_PARTS = {
    "item": st.sampled_from(["a", "b"]),
    "ranking": st.sampled_from([None, "1", "r"]),
    **_BASE_PARTS,
}
_EVENTS = st.one_of(
    st.fixed_dictionaries(
        {
            "event": st.sampled_from(["ranking"]),
            "items": st.lists(st.sampled_from(["a", "b"]), max_size=3),
            **_BASE_PARTS,
        }
    ),
    st.fixed_dictionaries({"event": st.sampled_from(["impression"]), **_ITEM_PARTS}),
    st.fixed_dictionaries(
        {
            "event": st.sampled_from(["interaction"]),
            "type": st.sampled_from(["click", "like", "save", "hide", "impression"]),
            **_ITEM_PARTS,
        }
    ),
    st.fixed_dictionaries(
        {
            "event": st.sampled_from(["counts"]),
            "exposures": st.sampled_from([0, 9]),
            "satisfied": st.sampled_from([None, 2]),
            **_ITEM_PARTS,
        }
    ),
)


@settings(max_examples=400)
@given(st.lists(st.lists(_EVENTS, max_size=10), max_size=5))
def test_arbitrary_batches_match_the_reference_recount(batches):
    assert get_totals(aggregate_batches(*batches), ("default", "news")) == recount_events(
        [event for batch in batches for event in batch]
    )

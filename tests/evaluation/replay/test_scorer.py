import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unbait.evaluation.in_memory.service import InMemoryService
from unbait.evaluation.replay.decayed_rates import HALF_LIFE_HOURS, PRIOR_EXPOSURES
from unbait.evaluation.replay.scorer import ReplayScorer
from unbait.evaluation.replay.timeline import EventTimeline
from unbait.stream.events.hashing import hash_id, hash_ids
from unbait.stream.events.schema import (
    DEFAULT_FEED,
    CountsEvent,
    ImpressionEvent,
    InteractionEvent,
    ItemEvent,
    RankingEvent,
    UserEvent,
)

START_TIME = 1_767_225_600
ITEM_IDS = ["a", "b", "c", "d"]
TESTED_LIST = RankingEvent(id="tested", items=ITEM_IDS, user="u0", session="s0", timestamp=START_TIME)


def generate_events(min_seconds, max_seconds):
    """Return a strategy for events of every kind, dated in this range of seconds from START_TIME."""
    times = st.integers(START_TIME + min_seconds, START_TIME + max_seconds)
    items, users = st.sampled_from(ITEM_IDS), st.sampled_from(["u0", "u1"])
    visit = {"timestamp": times, "user": st.none() | users, "session": st.sampled_from([None, "s0", "s1"])}
    fields = st.fixed_dictionaries(
        {"topic": st.sampled_from("xyz"), "title": st.sampled_from(["One", "Two"])}
    )
    types = st.sampled_from(["click", "like", "dislike"])
    event = st.one_of(
        st.builds(ImpressionEvent, item=items, **visit),
        st.builds(InteractionEvent, item=items, type=types, **visit),
        st.builds(CountsEvent, item=items, exposures=st.just(50), clicks=st.integers(0, 50), timestamp=times),
        st.builds(ItemEvent, item=items, fields=fields, timestamp=times),
        st.builds(UserEvent, user=users, fields=fields, timestamp=times),
    )
    return st.lists(event, min_size=1, max_size=20)


def score_tested_list(events, is_trained=False):
    scorer = ReplayScorer(EventTimeline(events), DEFAULT_FEED, service := InMemoryService())
    if is_trained:
        scorer.advance_to(START_TIME)
        assert service.train_model().promoted
    return np.concatenate(scorer.score_list(hash_id("tested"), hash_ids(ITEM_IDS)), axis=None).tolist()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    earlier=generate_events(-9000, -1),
    later=generate_events(0, 9000),
    response_time=st.none() | st.integers(START_TIME - 60, START_TIME + 60),
    rng=st.randoms(),
)
def test_scores_do_not_depend_on_later_events_or_own_responses(earlier, later, response_time, rng):
    response = InteractionEvent(item="a", type="click", user="u0", ranking="tested", timestamp=response_time)
    events = list(earlier)
    for event in [*later, TESTED_LIST, response]:
        events.insert(rng.randint(0, len(events)), event)
    assert score_tested_list(events) == score_tested_list([*earlier, TESTED_LIST])


def test_training_does_not_see_later_events():
    def make_totals(item, clicks, seconds):
        return CountsEvent(item=item, exposures=500, clicks=clicks, timestamp=START_TIME + seconds)

    events = [TESTED_LIST, *(ItemEvent(item=item, fields={"topic": item}) for item in ITEM_IDS)]
    events += [make_totals(item, 10 * index + 5, -60) for index, item in enumerate(ITEM_IDS)]
    later = [make_totals("a", 400, 0), ItemEvent(item="a", fields={"topic": "d"}, timestamp=START_TIME)]
    scores = score_tested_list(events, is_trained=True)
    assert score_tested_list(later + events, is_trained=True) == scores
    assert score_tested_list([make_totals("a", 400, -1), *events], is_trained=True)[0] > scores[0]


def test_decayed_rate_matches_formula_across_steps():
    totals = [("a", 100, 50, 2), ("b", 100, 10, 1), ("a", 100, 20, 1)]
    events = [
        CountsEvent(item=item, exposures=exposures, clicks=clicks, timestamp=START_TIME - 3600 * hours)
        for item, exposures, clicks, hours in totals
    ]
    scorer = ReplayScorer(EventTimeline([*events, TESTED_LIST]), DEFAULT_FEED, InMemoryService())
    scorer.advance_to(START_TIME - 5000)
    rates = scorer.score_list(hash_id("tested"), hash_ids(["a", "b", "unknown"])).click_rates
    mean = (25 + 10 + 20) / 250
    expected = [(25 + 20 + 10 * mean) / 160, (10 + 10 * mean) / 110, mean]
    assert rates[HALF_LIFE_HOURS.index(1), PRIOR_EXPOSURES.index(10)] == pytest.approx(expected)
    with pytest.raises(ValueError, match="already counted"):
        scorer.advance_to(START_TIME - 1)

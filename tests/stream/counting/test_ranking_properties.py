"""Properties of the served ranking, for each way in which sites link their events."""

import random
from functools import cache
from itertools import batched

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.events import make_counts, make_impression, make_interaction, make_item, make_ranking
from tests.support.traffic_site import (
    DAY,
    HOUR,
    ITEM_COUNT,
    ITEM_IDS,
    LINKAGE_STYLES,
    NOW,
    ServedFeed,
    generate_traffic,
    make_item_events,
    make_visit,
)


@cache
def get_events(style):
    return make_item_events() + generate_traffic(800, style)


@cache
def get_feed(style):
    return ServedFeed(get_events(style))


@pytest.mark.parametrize("style", LINKAGE_STYLES)
def test_ranking_correlates_with_true_click_rates(style):
    assert get_feed(style).correlate_with_true_rates() > 0.8


@pytest.mark.parametrize("style", LINKAGE_STYLES)
@settings(max_examples=5)
@given(seed=st.integers(0, 10**6), batch_size=st.sampled_from([37, 200, 10**6]))
def test_arrival_order_and_batch_size_do_not_change_scores(style, seed, batch_size):
    events = random.Random(seed).sample(get_events(style), len(get_events(style)))
    shuffled = ServedFeed(*batched(events, batch_size, strict=False))
    assert shuffled.scores == pytest.approx(get_feed(style).scores, rel=2e-3)


@pytest.mark.parametrize("style", LINKAGE_STYLES)
def test_responses_may_all_arrive_before_their_exposures(style):
    batches = [
        [event for event in get_events(style) if event.get("type") == type]
        for type in ("dislike", "like", "dwell", "click", None)
    ]
    assert ServedFeed(*batches).scores == pytest.approx(get_feed(style).scores, rel=2e-3)


@pytest.mark.parametrize("trained", [False, True])
def test_backfill_before_or_after_live_traffic_gives_the_same_ranking(trained):
    """Each user sees each item about ten times in the backfill, in which the items' rates are reversed."""
    reversed_ids = dict(zip(ITEM_IDS, ITEM_IDS[::-1], strict=True))
    backfill = [
        event
        | (
            {"item": reversed_ids[event["item"]]}
            if "item" in event
            else {"items": [reversed_ids[id] for id in event["items"]]}
        )
        for event in generate_traffic(2000, seed=1, end=NOW - 30 * DAY, days=60, user_count=50)
    ]
    live = generate_traffic(800, user_count=50)
    first, last = (ServedFeed(*logs, trained=trained) for logs in ((backfill, live), (live, backfill)))
    assert first.scores == pytest.approx(last.scores, rel=0.02 if trained else 1e-3)
    assert first.correlate_with_true_rates() > 0.8


_ITEMS = st.sampled_from([*ITEM_IDS[:4], *ITEM_IDS[-4:]])
_TIMES = st.sampled_from([None, 0, NOW, NOW - HOUR, NOW - 300 * DAY, NOW + 300 * DAY])
_TYPES = st.sampled_from(["click", "like", "dislike", "impression"])


@st.composite
def draw_visitor_flood(draw):
    """Up to 400 repeats of one visitor's events for one item."""
    item_id, time, events = draw(_ITEMS), draw(_TIMES), []
    visitor = {draw(st.sampled_from(["user", "session"])): "flooder", "timestamp": time}
    types, is_exposed, is_ranked = (
        draw(st.lists(_TYPES, max_size=3)),
        draw(st.booleans()),
        draw(st.booleans()),
    )
    for number in range(draw(st.sampled_from([1, 5, 400]))):
        events += [make_ranking(f"f{number}", [item_id], **visitor)] * is_exposed
        events += [
            make_interaction(item_id, type, ranking=f"f{number}" * is_ranked, **visitor) for type in types
        ]
    return events + [make_counts(item_id, 10**6, draw(st.sampled_from([0, 10**6])), **visitor)] * draw(
        st.booleans()
    )


_SINGLE_EVENTS = st.one_of(
    st.builds(make_impression, _ITEMS, timestamp=_TIMES),
    st.builds(make_interaction, _ITEMS, _TYPES, timestamp=_TIMES),
    st.builds(
        make_interaction, _ITEMS, st.just("dwell"), seconds=st.sampled_from([0, 10**6]), timestamp=_TIMES
    ),
    st.builds(
        make_item, _ITEMS, _TIMES, title=st.sampled_from(["Earthquake kills 99 in the north", "Tides", None])
    ),
    st.builds(make_item, _ITEMS, _TIMES, category=st.just("world")),
)


@settings(max_examples=120)
@given(
    style=st.sampled_from(LINKAGE_STYLES),
    events=draw_visitor_flood() | _SINGLE_EVENTS.map(lambda event: [event]),
)
def test_single_visitor_or_event_cannot_move_an_item_between_top_tenth_and_bottom_half(style, events):
    assert_no_large_rank_change(get_feed(style), ServedFeed(get_events(style), events))


@pytest.mark.parametrize("age_days", [90, 365, 3000])
@pytest.mark.parametrize(
    "event", [make_impression("i0"), make_interaction("i39"), make_ranking("live", ITEM_IDS[:10], user="u")]
)
def test_first_live_event_does_not_erase_an_old_backfill(age_days, event):
    backfill = generate_traffic(800, end=NOW - age_days * DAY)
    assert_no_large_rank_change(ServedFeed(backfill), ServedFeed(backfill, [event]))


def assert_no_large_rank_change(before, after):
    for first, second in ((before, after), (after, before)):
        assert max(map(second.order.index, first.order[: ITEM_COUNT // 10])) < ITEM_COUNT // 2


@settings(max_examples=40)
@given(
    style=st.sampled_from(LINKAGE_STYLES[:4]),
    item_id=st.sampled_from(ITEM_IDS),
    visit_count=st.sampled_from([1, 3, 40]),
    age=st.sampled_from([0, 600, 5 * HOUR, 20 * DAY]),
)
def test_more_satisfied_clicks_never_lower_an_item(style, item_id, visit_count, age):
    """Compared with no such visits, with the same visits unclicked, and with them clicked but unsatisfied."""

    def build_feed(*types):
        visits = [make_visit(item_id, f"v{n}", *types, time=NOW - age) for n in range(visit_count)]
        return ServedFeed(get_events(style), [event for visit in visits for event in visit])

    satisfied = build_feed("click", "like")
    for other in (get_feed(style), build_feed(), build_feed("click")):
        assert satisfied.scores[item_id] >= other.scores[item_id]
        assert satisfied.order.index(item_id) <= other.order.index(item_id)


@settings(max_examples=30)
@given(
    style=st.sampled_from(LINKAGE_STYLES),
    events=draw_visitor_flood() | _SINGLE_EVENTS.map(lambda event: [event]),
)
def test_cold_start_item_is_explored_despite_any_single_visitor(style, events):
    events = [event | ({"items": ["new"]} if "items" in event else {"item": "new"}) for event in events]
    feed = ServedFeed(get_events(style), [make_item("new", title="New")], events)
    assert feed.count_explorations("new", 500) > 0


def test_unclicked_item_is_explored_again_as_its_counts_decay():
    unclicked = [make_counts("unclicked", 300, 0, satisfied=0, timestamp=NOW - 60 * DAY)]
    earlier_feed = ServedFeed(unclicked, generate_traffic(800, end=NOW - 60 * DAY))
    assert earlier_feed.count_explorations("unclicked") == 0
    assert ServedFeed(unclicked, get_events(LINKAGE_STYLES[0])).count_explorations("unclicked") > 0


def test_feed_without_exposures_explores():
    clicks = [make_interaction(item_id, user=f"u{n}") for item_id in ITEM_IDS for n in range(3)]
    feed = ServedFeed(clicks, [make_interaction("rare", user=user) for user in "ab"])
    assert feed.count_explorations("rare") > 0

"""Linked and unlinked responses, and stated totals, as they affect the served score."""

from itertools import permutations

import pytest

from tests.support.events import make_counts, make_impression, make_interaction
from tests.support.traffic_site import (
    DAY,
    HOUR,
    LINKAGE_STYLES,
    NOW,
    ServedFeed,
    generate_traffic,
    get_baseline_events,
    get_baseline_feed,
    make_visit,
)

NEWSLETTER_CLICKS = {
    "one": lambda item_id: [make_interaction(item_id)],
    "one user's": lambda item_id: [make_interaction(item_id, user="reader")] * 400,
    "anonymous": lambda item_id: [make_interaction(item_id)] * 400,
    "many users'": lambda item_id: [make_interaction(item_id, user=f"reader{n}") for n in range(400)],
    "of unreported lists": lambda item_id: [
        make_interaction(item_id, ranking=f"mail{n}") for n in range(400)
    ],
}


@pytest.mark.parametrize("clicks", NEWSLETTER_CLICKS)
@pytest.mark.parametrize(
    ("style", "item_id"),
    [*((style, "new") for style in LINKAGE_STYLES), *((style, "i9") for style in LINKAGE_STYLES[:4])],
)
def test_clicks_without_exposure_do_not_change_scores(style, item_id, clicks):
    before, after = (
        get_baseline_feed(style),
        ServedFeed(get_baseline_events(style), NEWSLETTER_CLICKS[clicks](item_id)),
    )
    assert after.scores == pytest.approx(before.scores, rel=0.01)
    assert after.count_explorations("new", 300) > 0


def test_clicks_without_exposure_do_not_train_the_model():
    clicks = [event for make_clicks in NEWSLETTER_CLICKS.values() for event in make_clicks("i9")]
    before, after = (
        ServedFeed(get_baseline_events(), trained=True),
        ServedFeed(get_baseline_events(), clicks, trained=True),
    )
    assert after.scores == pytest.approx(before.scores, rel=0.03)


def make_item_traffic(item_id, satisfied, style):
    """500 exposures and 50 clicks."""
    if style == "totals":
        return [make_counts(item_id, 500, 50, satisfied=satisfied, timestamp=NOW - HOUR)]
    visits = [
        make_visit(item_id, f"u{n}", *["click"] * (n < 50), *["like"] * (n < satisfied), time=NOW - HOUR)
        for n in range(500)
    ]
    events = [event for visit in visits for event in visit]
    return (
        events
        if style == "linked"
        else [
            make_impression(item_id) if "items" in event else make_interaction(item_id, event["type"])
            for event in events
        ]
    )


@pytest.mark.parametrize("trained", [False, True])
@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("style", ["totals", "linked", "no keys"])
def test_visits_from_search_do_not_inflate_satisfaction(style, named, trained):
    visits = [
        make_interaction("a", "dwell", seconds=60 if n < 200 else 5, user=f"s{n}" * named)
        for n in range(1000)
    ]
    feed = ServedFeed(
        make_item_traffic("a", 5, style), make_item_traffic("b", 30, style), visits, trained=trained
    )
    assert feed.order == ["b", "a"]
    assert feed.explain_score("a")["satisfaction"] < 0.35


def test_stated_totals_are_final():
    old, new = NOW - 2 * DAY, NOW - DAY
    typical = [make_counts(f"t{n}", 2000, 200, satisfied=100, timestamp=new) for n in range(30)]
    competitors = [
        make_counts("older", 2000, 200, satisfied=120, timestamp=old),
        make_counts("newer", 2000, 200, satisfied=104, timestamp=new),
    ]
    feed = ServedFeed(typical, competitors, [make_counts("a", 2000, 200, satisfied=170, timestamp=new)])
    assert feed.order[:3] == ["a", "older", "newer"]
    assert feed.explain_score("a")["satisfaction"] == pytest.approx(0.85, abs=0.02)
    assert feed.explain_score("t0")["satisfaction"] == pytest.approx(0.5, abs=0.01)


def test_likes_do_not_make_unrated_totals_count_as_unsatisfied():
    totals = [make_counts(f"i{n}", 10_000, 1000, timestamp=NOW - DAY) for n in range(40)]
    scores = [
        ServedFeed(totals, get_baseline_events(), [make_interaction("i39", "like")] * n).scores["i39"]
        for n in (0, 50, 500)
    ]
    assert scores == pytest.approx([scores[0]] * 3, rel=0.01)


def test_satisfaction_stated_separately_from_its_clicks_counts():
    totals = [make_counts(item_id, 10_000, 1000) for item_id in "ab"]
    feed = ServedFeed(
        totals, [make_counts(item_id, None, None, satisfied=n) for item_id, n in (("a", 100), ("b", 700))]
    )
    assert [feed.explain_score(item_id)["satisfaction"] for item_id in "ab"] == pytest.approx(
        [0.1, 0.7], abs=0.01
    )


def get_satisfaction(*batches):
    return ServedFeed(make_item_traffic("a", 25, "linked"), *batches).explain_score("a")["satisfaction"]


@pytest.mark.parametrize("delay", [60, 14 * HOUR])
@pytest.mark.parametrize(("type", "expected_types"), [("like", ["click", "like"]), ("dislike", ["click"])])
def test_visit_has_one_satisfaction_and_a_dislike_cancels_it(type, expected_types, delay):
    time = NOW - DAY
    events = [
        *make_visit("a", "v", "click", "complete", time=time),
        make_interaction("a", type, user="v", timestamp=time + delay),
    ]
    expected = get_satisfaction(make_visit("a", "v", *expected_types, time=time))
    for order in permutations(events):
        assert get_satisfaction(*([event] for event in order)) == pytest.approx(expected, rel=1e-4)


def test_dislike_beyond_the_cap_cancels_the_satisfaction():
    reloads = [make_impression("a", user="v", timestamp=NOW)] * 20
    disliked = get_satisfaction(
        make_visit("a", "v", "click", "like"), reloads, make_visit("a", "v", "dislike")
    )
    assert disliked == pytest.approx(get_satisfaction(make_visit("a", "v", "click"), reloads), rel=1e-4)


@pytest.mark.parametrize("anonymous_index", range(3))
def test_ranking_links_events_that_lack_the_visitor(anonymous_index):
    events = make_visit("a", "v", "click", "like", time=NOW - HOUR)
    expected = get_satisfaction(events)
    del events[anonymous_index]["user"]
    for order in permutations(events):
        assert get_satisfaction(*([event] for event in order)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("trained", [False, True])
def test_few_likes_on_one_item_do_not_reorder_a_clicks_only_feed(trained):
    events = [event for event in generate_traffic(1500) if event.get("type") in (None, "click")]
    clicks = [event for event in events if event.get("type") == "click"]
    liked = [click for click in clicks if click["item"] == "i5"][-4:] + clicks[:: len(clicks) // 10]
    feed = ServedFeed(events, [click | {"type": "like"} for click in liked], trained=trained)
    assert feed.order.index("i5") >= 20 and feed.correlate_with_true_rates() > 0.9

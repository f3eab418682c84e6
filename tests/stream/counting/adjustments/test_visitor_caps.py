"""The caps on one visitor, and ids that many visitors share."""

from itertools import batched

import pytest

from tests.support.aggregation import aggregate_batches, get_scored_sums, get_totals
from tests.support.events import make_counts, make_interaction, make_ranking
from tests.support.traffic_site import NOW, ServedFeed, generate_traffic, get_baseline_events, make_visit
from unbait.scoring.facts import CLICK, FLAG_SHARED, has_flag
from unbait.stream.counting.adjustments.visitor_caps import CLICK_CAP, EXPOSURE_CAP


@pytest.mark.parametrize("batch_size", [1, 7, 1000])
def test_one_users_clicks_all_count_in_totals_and_are_capped_in_the_score(batch_size):
    events = [make_interaction("a", user="frequent")] * 500 + [
        make_interaction("a", user="other"),
        make_interaction("a"),
    ]
    aggregator = aggregate_batches(
        *(events[start : start + batch_size] for start in range(0, len(events), batch_size))
    )
    assert get_totals(aggregator) == {("default", "a"): (0, 502, 0)}
    assert get_scored_sums(aggregator) == pytest.approx((0, 0, CLICK_CAP + 2))


def test_frequent_visitors_clicks_are_scaled_down_with_their_exposures():
    events = []
    for visit in range(20):
        events += [
            make_ranking(visit, ["a"], user="u"),
            *[make_interaction("a", ranking=visit, user="u")] * (visit % 4 == 0),
        ]
    for batches in ([events], [[event] for event in events], [[event] for event in events[::-1]]):
        assert get_scored_sums(aggregate_batches(*batches)) == pytest.approx(
            (EXPOSURE_CAP, EXPOSURE_CAP / 4, 0), abs=1e-5
        )


@pytest.mark.parametrize("user", ["00000000-0000-0000-0000-000000000000", "anonymous", "web-7f3a"])
@pytest.mark.parametrize(
    ("style", "anonymous_style"), [("ranking and user", "ranking"), ("user", "anonymous lists")]
)
def test_id_shared_by_all_visitors_is_anonymous(user, style, anonymous_style):
    shared = ServedFeed(*batched(generate_traffic(3000, style, user=user), 500, strict=False))
    anonymous = ServedFeed(generate_traffic(3000, anonymous_style))
    assert shared.correlate_with_true_rates() > anonymous.correlate_with_true_rates() - 0.03
    assert shared.explain_score("i39")["sample_size"] == pytest.approx(
        anonymous.explain_score("i39")["sample_size"], abs=0.005
    )


def test_sessions_identify_visitors_under_a_shared_id():
    events = generate_traffic(600, "session")
    shared = ServedFeed([event | {"user": "anonymous"} for event in events])
    assert shared.scores == pytest.approx(ServedFeed(events).scores)


@pytest.mark.parametrize("visitor", ["user", "session"])
@pytest.mark.parametrize("repeat_count", [1, 200])
def test_cap_applies_to_totals_that_name_a_visitor(visitor, repeat_count):
    totals = [make_counts("i3", 5000, 5000, satisfied=5000, **{visitor: "u"})] * repeat_count
    feed = ServedFeed(get_baseline_events(), totals)
    assert feed.order.index("i3") > 15 and feed.get_counter("i3")["total"][0] > 5000 * repeat_count


def test_flood_on_a_few_items_stays_capped():
    flood = [
        event
        for n in range(1500)
        for event in make_visit(f"i{n % 3}", "flooder", "click", "like", time=NOW - n)
    ]
    assert min(map(ServedFeed(get_baseline_events(), flood).order.index, ["i0", "i1", "i2"])) > 15


def test_reloading_a_list_stays_capped():
    reloads = [
        make_ranking(n, [f"i{n}" for n in range(30, 40)], user="kiosk", timestamp=NOW - n)
        for n in range(3000)
    ]
    assert ServedFeed(get_baseline_events(), reloads).correlate_with_true_rates() > 0.8


def test_shared_id_stays_shared_in_a_later_batch_without_repeats():
    clicks = [make_interaction(f"i{number % 10}", user="kiosk") for number in range(600)]
    later = [make_interaction("other", user=user) for user in ("kiosk", "person")]
    facts = aggregate_batches(clicks, later).facts
    assert has_flag(facts[facts["kind"] == CLICK], FLAG_SHARED)[-2:].tolist() == [True, False]

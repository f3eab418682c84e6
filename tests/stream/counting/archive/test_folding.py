"""The archive keeps every event once, within its limits, wherever the batches are cut."""

from functools import reduce

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.synthetic_logs import START_TIME, make_facts
from unbait.scoring.facts import (
    CLICK,
    EXPOSURE,
    FLAG_DEFERRED,
    FLAG_STATED,
    FLAG_UNLINKED,
    SATISFACTION,
    HeadlineVariant,
)
from unbait.scoring.outcomes import OUTCOME, join_outcomes
from unbait.stream.counting.archive import folding
from unbait.stream.counting.archive.folding import ArchiveLimits, fold_facts
from unbait.stream.counting.archive.late_responses import attach_late_responses

DAY = 86_400
COUNTS = ("exposures", "clicks", "satisfied")
EMPTY = np.zeros(0, OUTCOME)


def make_traffic(count=4000, item_count=5, seconds=600, user_count=200):
    """Exposures with linked responses a minute or two later, in time order. Position 1 doubles the rate."""
    rng = np.random.default_rng(0)
    exposures = make_facts(
        EXPOSURE,
        rng.integers(1, item_count + 1, count),
        user=rng.integers(1, user_count + 1, count),
        ranking=np.arange(1, count + 1),
        time=START_TIME + np.sort(rng.random(count)) * seconds,
        position=rng.integers(1, 3, count),
        layout=rng.integers(0, 2, count),
    )
    parts, trials = [exposures], exposures
    for kind, probability in ((CLICK, 0.4 / exposures["position"]), (SATISFACTION, 0.5)):
        trials = trials[rng.random(len(trials)) < probability]
        trials["kind"], trials["flags"], trials["position"], trials["layout"] = kind, FLAG_DEFERRED, 0, 0
        trials["time"] += 60
        parts.append(trials)
    facts = np.concatenate(parts)
    return facts[np.argsort(facts["time"], kind="stable")]


def build_archive(batches, max_rows=10_000, max_seconds=np.inf, **options):
    limits = ArchiveLimits(max_rows, max_seconds)
    return attach_late_responses(
        reduce(lambda rows, facts: fold_facts(rows, facts, limits, **options), batches, EMPTY)
    )


def sum_by(rows, field):
    rows = rows[rows["exposures"] > 0]
    return np.array([np.bincount(rows[field].astype(int), rows[name]) for name in COUNTS])


@settings(max_examples=15)
@given(st.lists(st.integers(0, 5000), max_size=4), st.sampled_from([200, 2000, 10_000]), st.randoms())
def test_item_totals_depend_on_neither_batch_boundaries_nor_batch_order(cuts, max_rows, random):
    facts = make_traffic()
    facts["user"] = facts["ranking"]  # No response has two possible trials.
    batches = np.split(facts, sorted(cuts))
    random.shuffle(batches)
    rows = build_archive(batches, max_rows)
    assert len(rows) <= max_rows
    np.testing.assert_allclose(sum_by(rows, "item"), sum_by(join_outcomes(facts), "item"))


def test_sampled_visitors_are_whole_and_the_others_anonymous():
    facts = make_traffic()
    rows, outcomes = build_archive(np.array_split(facts, 5), 2000), join_outcomes(facts)
    visitor_rows, sums = rows[rows["user"] != 0], rows[rows["user"] == 0]
    expected = outcomes[np.isin(outcomes["user"], visitor_rows["user"])]
    assert 800 < len(visitor_rows) <= 1000
    np.testing.assert_allclose(sum_by(visitor_rows, "user")[:2], sum_by(expected, "user")[:2])
    assert (sums["flags"] == FLAG_STATED).all() and not sums["ranking"].any()
    np.testing.assert_allclose(sum_by(rows, "layout")[0], sum_by(outcomes, "layout")[0])


def test_late_clicks_keep_the_position_effect():
    rows = build_archive(np.array_split(make_traffic(40_000, user_count=10**6), 5), 200)
    exposures, clicks, _ = sum_by(rows, "position")[:, 1:]
    assert clicks / exposures == pytest.approx([0.4, 0.2], rel=0.06)


@pytest.mark.parametrize(("linked_share", "expected_clicks"), [(1, 100), (0, 50)])
def test_unlinked_clicks_count_only_in_a_feed_that_rarely_links(linked_share, expected_clicks):
    exposures = make_facts(EXPOSURE, 1, ranking=np.arange(1, 1001))
    linked = make_facts(CLICK, 1, ranking=np.arange(1, 100 * linked_share + 1), flags=FLAG_DEFERRED)
    unlinked = make_facts(CLICK, 1, user=np.arange(1, 51), flags=FLAG_DEFERRED | FLAG_UNLINKED)
    rows = build_archive([unlinked, exposures, linked])
    assert sum_by(rows, "item")[1, 1] == pytest.approx(expected_clicks)


def test_buckets_are_fine_when_an_item_is_new_and_do_not_merge_in_later_batches():
    times = START_TIME + np.arange(0, 30 * DAY, 60)
    facts = make_facts(EXPOSURE, 1, time=times)
    rows = build_archive(np.array_split(facts, 40))
    assert rows["exposures"].tolist() == build_archive([facts])["exposures"].tolist()
    assert len(rows) < 20 and rows["exposures"][:2].max() <= 18
    assert np.average(rows["time"], weights=rows["exposures"]) == pytest.approx(times.mean(), abs=0.01)


def test_no_sum_spans_a_headline_change_or_the_split_time():
    facts = make_facts(EXPOSURE, 1, time=START_TIME + np.arange(10))
    variants = [HeadlineVariant(1, 8, START_TIME + 5, {}), HeadlineVariant(1, 7, START_TIME + 2, {})]
    rows = build_archive([facts], variants=variants, split_time=START_TIME + 8)
    assert rows[["headline", "exposures"]].tolist() == [(7, 2), (8, 3), (0, 4), (0, 1)]


def test_thinning_keeps_exact_sums_from_every_week_and_more_of_the_newest():
    days, items = np.divmod(np.arange(28 * 500), 500)
    facts = make_facts(EXPOSURE, days * 500 + items + 1, time=START_TIME + days * DAY, amount=7)
    rows = build_archive(np.array_split(facts, 28), 3000)
    row_counts = np.bincount(((rows["time"] - START_TIME) // (7 * DAY)).astype(int))
    assert len(rows) == 3000 and (rows["exposures"] == 7).all()
    assert row_counts[0] > 150 and (np.diff(row_counts) > 0).all()


def test_rows_expire_in_event_time():
    facts = make_facts(
        EXPOSURE, np.arange(1, 11), user=np.arange(10) % 2, time=START_TIME + np.arange(10) * DAY
    )
    assert build_archive([facts[:5], facts[5:]], max_seconds=3 * DAY)["item"].tolist() == [7, 8, 9, 10]


def test_one_visitor_can_neither_fill_the_sample_nor_flood_a_sum(monkeypatch):
    monkeypatch.setattr(folding, "MAX_ROWS_PER_VISITOR", 10)
    crawl = make_facts(EXPOSURE, np.arange(1, 101), user=1, time=START_TIME + np.arange(100))
    flood = make_facts(EXPOSURE, 200, user=2, capped=np.arange(1000) >= 5)
    rows = build_archive([crawl, flood])
    assert rows["item"][rows["user"] == 1].tolist() == list(range(91, 101))
    assert rows["exposures"].sum() == 105

"""The reply that describes one item in one feed."""

import msgspec
import numpy as np

from unbait.scoring import t_test
from unbait.scoring.arrays import Floats
from unbait.scoring.counters import BAND_START_POSITIONS, EXPOSURES
from unbait.service.serving.ranking.query import RankedList, RankingQuery
from unbait.service.serving.ranking.scoring import personalize_query
from unbait.service.serving.state.serving_state import ServingState

from .entries import ExplainedItem, build_explained_entries
from .headline_tests import HeadlineTestResult, build_headline_test_result


def _format_position_band(start: int, next_start: int | None) -> str:
    if start == 0:
        return "unknown"
    if next_start is None:
        return f"{start}+"
    return str(start) if next_start == start + 1 else f"{start}-{next_start - 1}"


_BAND_STARTS = BAND_START_POSITIONS.tolist()
POSITION_BAND_LABELS = list(map(_format_position_band, _BAND_STARTS, [*_BAND_STARTS[1:], None], strict=True))


class ReadingTimeComparison(msgspec.Struct):
    """An item's mean reading time in seconds, with a t-test against the feed's mean."""

    readings: int
    seconds: float
    feed_seconds: float
    statistic: float | None
    pvalue: float | None


class ItemDetail(ExplainedItem, kw_only=True):
    """One item in one feed. `candidate` is whether it is visible, unexpired and assigned to the feed."""

    headline_test: HeadlineTestResult | None
    candidate: bool
    exposures_by_position: dict[str, int]
    reading: ReadingTimeComparison | None


def build_item_detail(state: ServingState, query: RankingQuery, row: int) -> ItemDetail:
    """Describes the item in catalog `row`. Its score includes its boost, and no exploration."""
    rows, feed = np.array([row]), state.feeds[query.feed]
    item_id = state.catalog.item_ids[row]
    personalization = personalize_query(state, query)
    scored = state.rankers[query.feed].rank_candidates(
        rows, state.get_user_vector(query.user), None, personalization
    )
    boost_factors = np.array([query.rules.boosts.get(item_id, 1.0)])
    ranked = RankedList(
        [item_id],
        rows,
        scored.scores * boost_factors,
        scored.propensity_source,
        boost_factors,
        personalization,
    )
    [entry] = build_explained_entries(state, query, ranked)
    exposures_by_band = zip(
        POSITION_BAND_LABELS, feed.counters["total"][row, EXPOSURES].tolist(), strict=True
    )
    return ItemDetail(
        **msgspec.structs.asdict(entry),
        headline_test=build_headline_test_result(state, query.feed, row),
        candidate=bool(state.catalog.get_eligibility_mask(rows, query.feed, query.now)[0]),
        exposures_by_position={band: count for band, count in exposures_by_band if count},
        reading=_compare_reading_time(feed.counters["reading"][row], feed.reading_time_sums),
    )


def _compare_reading_time(item_sums: Floats, feed_sums: Floats) -> ReadingTimeComparison | None:
    """Each argument holds the count, the sum and the sum of squares of reading times in seconds."""
    count, total, sum_of_squares = item_sums.tolist()
    if not count:
        return None
    mean, feed_mean = total / count, float(feed_sums[1] / feed_sums[0])
    stddev = (max(sum_of_squares - count * mean**2, 0) / max(count - 1, 1)) ** 0.5
    test = t_test(mean, stddev, count, feed_mean)
    return ReadingTimeComparison(int(count), mean, feed_mean, test.statistic, test.pvalue)

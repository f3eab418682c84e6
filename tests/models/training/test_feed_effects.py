"""What the served order gains from each feed's fitted effects."""

import numpy as np
import pytest

from tests.support.synthetic_logs import START_TIME, make_facts
from unbait.models.training.pipeline import TrainingOptions, train_model
from unbait.scoring.counters import COUNTER, accumulate_facts
from unbait.scoring.facts import CLICK, EXPOSURE, FLAG_STATED, FLAG_UNRATED
from unbait.scoring.ranking.ranker import FeedRanker, RankingOptions

HOUR, DAY = 3600, 86_400
END_TIME = START_TIME + 30 * DAY


def make_binomial_facts(rows, exposures, rate, rng, **columns):
    """Return stated totals for item `rows` + 1, with binomial clicks at `rate`."""
    clicks = rng.binomial(exposures, np.minimum(rate, 1))
    return np.concatenate(
        [
            make_facts(EXPOSURE, rows + 1, amount=exposures, flags=FLAG_STATED, **columns),
            make_facts(CLICK, rows + 1, amount=clicks, flags=FLAG_STATED | FLAG_UNRATED, **columns),
        ]
    )


def train_and_score(facts, item_count, published=None, half_life=7 * DAY):
    """Return the score of each row without exploration."""
    keys = np.arange(1, item_count + 1, dtype=np.uint64)
    times = None if published is None else dict(enumerate(published, 1))
    options = TrainingOptions("cpu", half_life=half_life)
    model = train_model(facts, {}, {}, options, None, published=times).model.for_feed(1)
    counters = np.zeros(item_count, COUNTER)
    accumulate_facts(counters, facts["item"].astype(int) - 1, facts, half_life)
    vectors, is_eligible = model.items.get_rows(keys, model.reference), np.ones(item_count, bool)
    ranker = FeedRanker(keys, counters, vectors, is_eligible, model, RankingOptions(half_life), published)
    result = ranker.rank_candidates(np.arange(item_count), None, None)
    return result.scores[np.argsort(result.order)]


def make_backfill(age_curve, shown_seconds, step_seconds, seed=0):
    """Return 30 days of totals, one each `step_seconds`, and 600 items' publication times and rates."""
    rng = np.random.default_rng(seed)
    published, quality = rng.uniform(START_TIME, END_TIME, 600), 0.08 * rng.lognormal(0, 0.5, 600)
    hours = np.arange(START_TIME, END_TIME, HOUR)
    ages = hours - published[:, None]
    rows, columns = np.nonzero((ages >= 0) & (ages < shown_seconds))
    steps = ((hours[columns] - START_TIME) // step_seconds).astype(int)
    cells, cell_index = np.unique([rows, steps], axis=1, return_inverse=True)
    hour_counts = np.bincount(cell_index)
    rate = np.bincount(cell_index, quality[rows] * age_curve(ages[rows, columns])) / hour_counts
    time = START_TIME + cells[1] * step_seconds
    return make_binomial_facts(cells[0], 40 * hour_counts, rate, rng, time=time), published, quality


@pytest.mark.parametrize(
    ("step_seconds", "half_life", "sends_published"),
    [(HOUR, 7 * DAY, True), (HOUR, 6 * HOUR, False), (DAY, 7 * DAY, False), (DAY, 6 * HOUR, True)],
)
def test_top_ten_of_news_backfill_are_recent(step_seconds, half_life, sends_published):
    facts, published, _ = make_backfill(lambda age: 2 ** (-age / (16 * HOUR)), 2 * DAY, step_seconds)
    scores = train_and_score(facts, 600, published if sends_published else None, half_life)
    assert (END_TIME - published[np.argsort(-scores)[:10]]).max() < 2 * DAY


@pytest.mark.parametrize("half_life", [7 * DAY, HOUR])
def test_good_old_items_stay_on_top_of_a_shop(half_life):
    facts, published, quality = make_backfill(np.ones_like, 5 * DAY, DAY)
    scores = train_and_score(facts, 600, published, half_life)
    assert quality[np.argsort(-scores)[:10]].mean() > 0.97 * np.sort(quality)[-10:].mean()


def test_equal_items_score_equally_whichever_layout_gave_them_the_first_position():
    rng, lists = np.random.default_rng(0), np.arange(400)
    layout, position = lists[:, None] % 2 + 1, np.arange(1, 11)
    rows = np.array([[index % 2, *rng.permutation(40)[:9] + 2] for index in lists])
    rows[::5] = rng.permuted(rows[::5], axis=1)
    rate = 0.2 / position ** np.where(layout == 1, 1.2, 0.1)
    columns = {"layout": layout, "position": position, "time": START_TIME + lists[:, None]}
    flat = {name: np.broadcast_to(values, rows.shape).ravel() for name, values in columns.items()}
    scores = train_and_score(make_binomial_facts(rows.ravel(), 200, rate.ravel(), rng, **flat), 42)
    assert scores[:2] == pytest.approx(np.median(scores), rel=0.06)

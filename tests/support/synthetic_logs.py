"""Small fact logs with known effects, and the counters and rankers built from them."""

from typing import NamedTuple

import numpy as np

from unbait.scoring.counters import COUNTER, accumulate_facts
from unbait.scoring.facts import CLICK, EXPOSURE, FACT, FLAG_STATED, FLAG_UNRATED, SATISFACTION
from unbait.scoring.model import find_key_indexes
from unbait.scoring.ranking.ranker import FeedRanker, RankingOptions

START_TIME = 1_767_225_600.0


def make_facts(kind, item, *, amount=1, time=START_TIME, **columns):
    """Return facts in feed 1. Each argument is a FACT field, and they broadcast."""
    columns = {"feed": 1, "kind": kind, "item": item, "amount": amount, "time": time, **columns}
    facts = np.zeros(np.broadcast(*columns.values()).size, FACT)
    for name, values in columns.items():
        facts[name] = values
    return facts


def make_count_facts(exposures, clicks, satisfied=None, time=START_TIME, first_item=1):
    """Return the facts of one `counts` event for each item, with consecutive keys from `first_item`."""
    items = np.arange(len(exposures)) + first_item
    click_flags = FLAG_STATED | (FLAG_UNRATED if satisfied is None else 0)
    parts = [
        make_facts(EXPOSURE, items, amount=exposures, time=time, flags=FLAG_STATED),
        make_facts(CLICK, items, amount=clicks, time=time, flags=click_flags),
    ]
    if satisfied is not None:
        parts.append(make_facts(SATISFACTION, items, amount=satisfied, time=time, flags=FLAG_STATED))
    return np.concatenate(parts)


def make_visit_facts(item, user, clicked, satisfied=None, start_time=START_TIME):
    """Return one exposure a second, each in its own ranking, with the responses that the masks select."""
    seconds = np.arange(len(item))
    exposures = make_facts(
        EXPOSURE, item, user=user, time=start_time + seconds, ranking=int(start_time) + seconds
    )
    parts = [exposures]
    for kind, mask in ((CLICK, clicked), (SATISFACTION, satisfied)):
        if mask is not None:
            parts.append(exposures[mask])
            parts[-1]["kind"] = kind
    return np.concatenate(parts)


def build_counters(facts, keys):
    """Return the counters of the items with these `keys`."""
    counters = np.zeros(len(keys), COUNTER)
    accumulate_facts(counters, find_key_indexes(keys, facts["item"]), facts, RankingOptions().half_life)
    return counters


def build_ranker(facts, model=None, item_count=None, **options):
    """Return a ranker in which row r holds item r + 1. `options` are fields of `RankingOptions`."""
    keys = np.arange(1, (item_count or int(facts["item"].max())) + 1, dtype=np.uint64)
    return FeedRanker(
        keys,
        build_counters(facts, keys),
        model.items.get_rows(keys, model.reference) if model else None,
        np.ones(len(keys), bool),
        model and model.for_feed(int(facts["feed"][0])),
        RankingOptions(**options),
    )


def compute_scores(ranker, rows, user=None):
    """Return the scores of `rows` without exploration, in the order of `rows`."""
    result = ranker.rank_candidates(np.asarray(rows), user, None)
    return result.scores[np.argsort(result.order)]


class ClickbaitSite(NamedTuple):
    """The fields by item key, and then the arguments of `make_visit_facts`."""

    fields: dict
    item: np.ndarray
    user: np.ndarray
    clicked: np.ndarray
    satisfied: np.ndarray


def make_clickbait_site(
    seed=0, item_count=200, exposure_count=30_000, title_prefixes=("you won't believe", "report on")
):
    """Return a site where a catchy title triples the click rate, and deep content doubles it.

    By key modulo 4, the items are: 1 clickbait (catchy, thin and rarely satisfying), 2 deep, 3 catchy and
    deep, 0 thin. `fields` has four more items that are never shown.
    """
    rng = np.random.default_rng(seed)
    fields = {
        key: {
            "title": f"{title_prefixes[1 - key % 2]} n{rng.integers(10**6)}",
            "depth": "deep" if key % 4 > 1 else "thin",
        }
        for key in range(1, item_count + 5)
    }
    item, user = rng.integers(1, item_count + 1, exposure_count), rng.integers(1, 200, exposure_count)
    clicked = rng.random(exposure_count) < 0.05 * np.where(item % 2, 3, 1) * np.where(item % 4 > 1, 2, 1)
    satisfied = clicked & (rng.random(exposure_count) < np.where(item % 4 == 1, 0.05, 0.6))
    return ClickbaitSite(fields, item, user, clicked, satisfied)

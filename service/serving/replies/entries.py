"""The entries of a ranked list's reply, with and without an explanation."""

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType

from unbait.scoring.ranking.baselines import describe_items
from unbait.service.serving.ranking.query import RankedList, RankingQuery
from unbait.service.serving.state.serving_state import ServingState

from .headline_tests import select_headline
from .intervals import WilsonBounds


class RankedItem(msgspec.Struct, omit_defaults=True, gc=False):
    """One item of a ranked list. `headline` is the variant to show and report, if the item has several."""

    item: str
    score: float
    title: str | None
    headline: str | None = None


class ScoreExplanation(msgspec.Struct, gc=False):
    """The factors whose product is the debiased score, and `headline_pull`, which is not one of them."""

    headline_pull: float | None
    base_rate: float
    content: float
    usual_headline: float
    headline: float
    clicks: float
    position: float
    age: float
    satisfaction: float
    personal_taste: float
    session: float
    context: float
    repeats: float
    sample_size: float
    exploration: float
    editor: float


class ExplainedItem(msgspec.Struct, kw_only=True):
    """One item of a ranked list, with its raw counts and the factors of its debiased score."""

    item: str
    exposures: int
    clicks: int
    satisfied: int
    ctr: float | None
    wilson: WilsonBounds
    exposures_needed: int | None
    enough_data: bool
    flagged: bool
    score: float
    title: str | None
    headline: str | UnsetType = UNSET
    explain: ScoreExplanation


def build_entries(state: ServingState, query: RankingQuery, ranked: RankedList) -> list[RankedItem]:
    """Returns an entry for each item in `ranked`. An item in a headline test gets one of its variants."""
    catalog, rows = state.catalog, ranked.rows.tolist()
    titles = map(catalog.get_title, rows)
    entries = list(map(RankedItem, ranked.item_ids, ranked.scores.tolist(), titles, strict=True))
    if catalog.headlines:
        for entry, row in zip(entries, rows, strict=True):
            if row in catalog.headlines and (test := state.get_headline_test(query.feed, row)):
                entry.title = entry.headline = select_headline(test, query.user, query.rng)
    return entries


def build_explained_entries(
    state: ServingState, query: RankingQuery, ranked: RankedList
) -> list[ExplainedItem]:
    """Returns an explained entry for each item in `ranked`."""
    feed = state.feeds[query.feed]
    item_stats = describe_items(ranked.item_ids, feed.get_raw_counts(ranked.rows), feed.pooled_counts)
    explanations = _explain_scores(state, query, ranked)
    return [
        ExplainedItem(
            item=entry.item,
            exposures=stats["exposures"],
            clicks=stats["clicks"],
            satisfied=stats["satisfied"],
            ctr=stats["ctr"],
            wilson=WilsonBounds(**stats["wilson"]),
            exposures_needed=stats["exposures_needed"],
            enough_data=stats["enough_data"],
            flagged=stats["flagged"],
            score=entry.score,
            title=entry.title,
            headline=UNSET if entry.headline is None else entry.headline,
            explain=explanation,
        )
        for entry, stats, explanation in zip(
            build_entries(state, query, ranked), item_stats, explanations, strict=True
        )
    ]


def _explain_scores(state: ServingState, query: RankingQuery, ranked: RankedList) -> list[ScoreExplanation]:
    """Explains the debiased scores, even if `query.by` ordered the list by another."""
    ranker, user_vector, rows = state.rankers[query.feed], state.get_user_vector(query.user), ranked.rows
    override_factors = np.ones(len(rows)) if ranked.override_factors is None else ranked.override_factors
    if query.by == "score":
        scores = ranked.scores / override_factors
    else:
        scored = ranker.rank_candidates(rows, user_vector, None)
        scores = scored.scores[np.argsort(scored.order)]
    explanations = ranker.explain_scores(rows, user_vector, scores, ranked.personalization)
    for explanation, override_factor in zip(explanations, override_factors.tolist(), strict=True):
        explanation["editor"] = override_factor
    return msgspec.convert(explanations, list[ScoreExplanation])

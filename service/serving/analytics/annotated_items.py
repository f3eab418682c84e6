"""The items of the dashboard's pages: explained entries, with their analysis and their controls."""

import numpy as np
from msgspec.structs import asdict

from unbait.scoring.arrays import Ints
from unbait.service.serving.ranking.query import RankedList, RankingQuery
from unbait.service.serving.ranking.scoring import personalize_query, score_rows
from unbait.service.serving.replies.entries import ExplainedItem, build_explained_entries
from unbait.service.serving.state.serving_state import ServingState
from unbait.stream.repositories.editorial.overrides import NO_RULES, ItemControls, get_item_controls

from .feed_analysis import FeedAnalysis, VerdictLabel


class AnnotatedItem(ExplainedItem, kw_only=True):
    """An explained item, with its ranks before overrides, its clickbait verdict and its controls."""

    # The fields of ItemAnalysis: a Struct can inherit fields from only one base.
    place: int | None
    ctr_place: int | None
    verdict: VerdictLabel | None
    pull: float | None
    satisfaction: float | None
    seconds: float | None
    by_satisfaction: bool
    by_reading: bool

    controls: ItemControls


def get_served_controls(state: ServingState, feed: str, item_id: str) -> ItemControls:
    """Return the controls of `item_id` in `feed`, as of `state`."""
    visibility = state.catalog.visibility_overrides.get(state.catalog.get_row(item_id))
    return get_item_controls(item_id, visibility, state.rules.get(feed, NO_RULES))


def build_annotated_items(
    state: ServingState, query: RankingQuery, analysis: FeedAnalysis, ranked: RankedList
) -> list[AnnotatedItem]:
    """Return an entry for each item in `ranked`. `analysis` is that of `query.feed`."""
    entries = build_explained_entries(state, query, ranked)
    return [
        AnnotatedItem(
            **asdict(entry),
            **asdict(analysis.get_item_analysis(row)),
            controls=get_served_controls(state, query.feed, entry.item),
        )
        for entry, row in zip(entries, ranked.rows.tolist(), strict=True)
    ]


def select_eligible_rows(state: ServingState, query: RankingQuery, rows: Ints) -> Ints:
    """Return those of `rows` that `query.feed` may serve now. A cached analysis can include others."""
    return rows[state.catalog.get_eligibility_mask(rows, query.feed, query.now)]


def score_in_given_order(state: ServingState, query: RankingQuery, rows: Ints) -> RankedList:
    """Score the catalog `rows` without reordering them."""
    personalization = personalize_query(state, query)
    scored = score_rows(state, query, rows, personalization)
    item_ids = [state.catalog.item_ids[row] for row in rows.tolist()]
    scores = scored.scores[np.argsort(scored.order)]
    return RankedList(item_ids, rows, scores, scored.propensity_source, personalization=personalization)

"""The overview page: a feed's ranking beside its click-rate order."""

import msgspec
import numpy as np

from unbait.scoring.arrays import Ints
from unbait.service.serving.ranking.pipeline import rank_feed
from unbait.service.serving.ranking.query import RankingQuery
from unbait.service.serving.state.serving_state import ServingState
from unbait.stream.repositories.editorial.overrides import NO_RULES, ListRules, get_list_rules
from unbait.stream.storage.checkpoint import FactTotals

from .annotated_items import AnnotatedItem, build_annotated_items, score_in_given_order, select_eligible_rows
from .feed_analysis import FeedAnalysis, TypicalValues


class OverviewPage(msgspec.Struct):
    """`items` counts the eligible items. `personal` is whether the model has a vector for the user."""

    feed: str
    model: int | None
    items: int
    totals: FactTotals
    typical: TypicalValues
    rules: ListRules
    personal: bool
    held_out: bool
    ranking: list[AnnotatedItem]
    by_ctr: list[AnnotatedItem]


def build_overview_page(
    state: ServingState, query: RankingQuery, analysis: FeedAnalysis, matching_rows: Ints | None
) -> OverviewPage:
    """Build the page for the user of `query`. `matching_rows` is the result of a search, if there is one."""

    def build_column(column_query: RankingQuery, ranks: Ints) -> list[AnnotatedItem]:
        if matching_rows is None:
            ranked = rank_feed(state, column_query)
        else:
            rows = select_eligible_rows(state, column_query, matching_rows[matching_rows < len(ranks)])
            ranked = score_in_given_order(state, column_query, rows[np.argsort(ranks[rows])[: query.n]])
        return build_annotated_items(state, column_query, analysis, ranked)

    counts = state.feeds[query.feed].raw_counts
    return OverviewPage(
        feed=query.feed,
        model=state.model_version,
        items=analysis.eligible_count,
        totals=FactTotals(**{name: int(counts[name].sum()) for name in FactTotals.__struct_fields__}),
        typical=analysis.typical_values,
        rules=get_list_rules(state.rules.get(query.feed, NO_RULES)),
        personal=state.get_user_vector(query.user) is not None,
        held_out=query.by != "score",
        ranking=build_column(query, analysis.ranks["score"]),
        by_ctr=build_column(RankingQuery(query.feed, query.now, query.n, by="ctr"), analysis.ranks["ctr"]),
    )

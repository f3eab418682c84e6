"""Builds the ranking query of a visitor: their holdout arm, their history and their clicked items."""

from collections.abc import Callable

from unbait.scoring.analysis.holdout import is_in_holdout
from unbait.service.serving.ranking.query import RankingOrder, RankingQuery
from unbait.service.serving.state.visit_fetcher import VisitFetcher
from unbait.stream.events.hashing import hash_ids
from unbait.stream.repositories.editorial.overrides import FeedRules


class QueryBuilder:
    def __init__(self, visit_fetcher: VisitFetcher, holdout_share: float, clock: Callable[[], float]) -> None:
        self._visit_fetcher, self._holdout_share, self._clock = visit_fetcher, holdout_share, clock

    async def build_query(
        self,
        feed: str,
        rules: FeedRules,
        n: int | None,
        user: str,
        session: str = "",
        by: RankingOrder = "score",
    ) -> RankingQuery:
        """Return a query for `n` items, without exploration, with the histories of `user` and `session`.

        `session` stands for the visitor if `user` is empty, but is never held out.
        """
        query = RankingQuery(feed, self._clock(), n, user or session, by, None, rules)
        if query.user:
            visitor = await self._visit_fetcher.fetch_visitor(user, session, rules.unclicked)
            query.history, query.clicked_keys = visitor
        if self._holdout_share and by == "score" and is_in_holdout(hash_ids([user]), self._holdout_share)[0]:
            query.by = "wilson"
        return query

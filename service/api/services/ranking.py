"""Serves one ranked list: builds its query, runs the pipeline, logs the list and builds the reply."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from fastapi import HTTPException
from msgspec import UNSET, UnsetType

from unbait.service.api.protocol.contexts import parse_context
from unbait.service.api.protocol.parameters import FeedParameters, RankParameters
from unbait.service.serving.ranking import paging
from unbait.service.serving.ranking.pipeline import rank_candidates, rank_feed
from unbait.service.serving.ranking.query import RankedList, RankingOrder, RankingQuery
from unbait.service.serving.replies.entries import (
    ExplainedItem,
    RankedItem,
    build_entries,
    build_explained_entries,
)
from unbait.service.serving.state.serving_state import ServingState
from unbait.service.serving.state.synchronizer import StateSynchronizer
from unbait.service.serving.tasks.ranking_feed_writer import RankingFeedWriter
from unbait.service.serving.tasks.served_log_writer import ServedLogWriter
from unbait.stream.events.hashing import hash_ids
from unbait.stream.events.ranking_ids import make_ranking_id, parse_feed
from unbait.stream.events.schema import DEFAULT_FEED, normalize_user_id
from unbait.stream.repositories.editorial.overrides import NO_RULES
from unbait.stream.repositories.serving.served_lists import ServedListHeader

from .lookups import get_state_with_feed
from .queries import QueryBuilder


class ListReply[Entry](msgspec.Struct):
    """A ranked list. Its events refer to it by `ranking`. `next` is present if the request had a cursor."""

    feed: str
    ranking: str
    model: int | None
    by: RankingOrder
    items: list[Entry]
    next: str | UnsetType | None = UNSET
    took: int = 0
    """Milliseconds."""


RankingReply = ListReply[RankedItem] | ListReply[ExplainedItem]


class RankingService:
    def __init__(
        self,
        synchronizer: StateSynchronizer,
        query_builder: QueryBuilder,
        served_log_writer: ServedLogWriter,
        ranking_feed_writer: RankingFeedWriter,
        rng: np.random.Generator,
    ) -> None:
        self._synchronizer, self._query_builder, self._rng = synchronizer, query_builder, rng
        self._served_log_writer, self._ranking_feed_writer = served_log_writer, ranking_feed_writer

    async def serve_list(
        self,
        feed: str,
        parameters: FeedParameters | RankParameters,
        candidate_ids: Sequence[str] | None = None,
        ranking_id: str = "",
    ) -> RankingReply:
        """Rank `candidate_ids`, or all of `feed` if that is None. An empty `ranking_id` is generated."""
        reported_feed = feed
        if isinstance(parameters, RankParameters) and feed not in self._synchronizer.state.rankers:
            feed, reported_feed = DEFAULT_FEED, feed if parameters.keep_feed else DEFAULT_FEED
        state = get_state_with_feed(self._synchronizer, feed)
        ranking_id = ranking_id or make_ranking_id(reported_feed)
        if reported_feed != DEFAULT_FEED and parse_feed(ranking_id) != reported_feed:
            await self._ranking_feed_writer.store_feed(ranking_id, reported_feed)

        rules = parameters.resolve_rules(state.rules.get(feed, NO_RULES), parameters.unclicked)
        user, session = normalize_user_id(parameters.user), normalize_user_id(parameters.session)
        query = await self._query_builder.build_query(feed, rules, parameters.n, user, session, parameters.by)
        query.rng = self._rng if parameters.explore else None
        _apply_parameters(query, parameters)
        field_names = parameters.list_field_names() if parameters.fields else []

        state = get_state_with_feed(self._synchronizer, feed)  # It may have been replaced during the awaits.
        ranked = (
            rank_feed(state, query) if candidate_ids is None else rank_candidates(state, query, candidate_ids)
        )
        header = reported_feed, ranking_id, state.model_version, query.by
        self._served_log_writer.enqueue_list(ServedListHeader(*header, query.now), ranked)
        reply: RankingReply
        if parameters.explain:
            reply = ListReply(*header, build_explained_entries(state, query, ranked))
        else:
            reply = ListReply(*header, build_entries(state, query, ranked))
        if field_names:
            reply.items = _add_item_fields(state, ranked, reply.items, field_names)
        if query.cursor_keys is not None:
            # Caps can shorten a page, so under caps only an empty page is the last.
            has_next_page = len(ranked.item_ids) == parameters.n or (rules.caps and ranked.item_ids)
            served_keys = np.concatenate([query.cursor_keys, hash_ids(ranked.item_ids)])
            reply.next = paging.encode_cursor(served_keys) if has_next_page else None
        return reply


def _apply_parameters(query: RankingQuery, parameters: FeedParameters | RankParameters) -> None:
    """Set the context, the related item, the excluded items and the cursor of `query`."""
    if parameters.context:
        query.layout, _, query.context_keys = parse_context(parameters.context)
    if parameters.exclude:
        query.excluded_keys = hash_ids(parameters.exclude)
    query.related_item = parameters.item
    try:
        query.cursor_keys = paging.decode_cursor(parameters.cursor) if parameters.cursor else None
    except ValueError as error:
        raise HTTPException(400, str(error)) from None


def _add_item_fields(
    state: ServingState, ranked: RankedList, entries: Sequence[object], names: list[str]
) -> list[Any]:
    """`entries` as dicts, each with its item's fields `names`. An absent field is None.

    A key that the entry already has keeps its value.
    """
    documents: list[dict[str, Any]] = msgspec.to_builtins(entries)
    for document, row in zip(documents, ranked.rows.tolist(), strict=True):
        fields = profile.fields if (profile := state.catalog.profiles.get(row)) else {}
        for name in names:
            document.setdefault(name, fields.get(name))
    return documents

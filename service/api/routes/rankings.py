"""The ranking routes: the top of a feed, its stream, a caller's candidates, and one item."""

from fastapi import HTTPException, Request, Response

from unbait.service.api.dependencies import (
    FeedStreamerDep,
    QueryBuilderDep,
    RankingServiceDep,
    SynchronizerDep,
)
from unbait.service.api.protocol.declarations import RouteDeclaration, create_router
from unbait.service.api.protocol.parameters import (
    FeedParameters,
    RankParameters,
    StreamParameters,
    parse_parameters,
)
from unbait.service.api.protocol.rank_request import RankRequest, read_rank_request
from unbait.service.api.protocol.responses import JsonResponse
from unbait.service.api.protocol.timing import get_elapsed_milliseconds
from unbait.service.api.services.feed_streams import FeedUpdate
from unbait.service.api.services.lookups import get_item_row, get_state_with_feed
from unbait.service.api.services.ranking import RankingReply
from unbait.service.serving.replies.entries import ExplainedItem, RankedItem
from unbait.service.serving.replies.item_detail import ItemDetail, build_item_detail
from unbait.stream.events import limits
from unbait.stream.events.schema import format_id, get_entry_ids, normalize_user_id
from unbait.stream.repositories.editorial.overrides import NO_RULES

router = create_router("rankings")
fast_path_router = create_router("rankings")
"""`FastPathRouter` calls these handlers itself, so they all take the same three parameters."""

_STREAM_EVENT = FeedUpdate[RankedItem] | FeedUpdate[ExplainedItem]
_NO_STORE = {"Cache-Control": "no-store"}


@fast_path_router.get("/feeds/{feed:id}")
@RouteDeclaration("read", query=FeedParameters)
async def get_feed(request: Request, feed: str, service: RankingServiceDep) -> JsonResponse[RankingReply]:
    """The top items of the feed. `by=score` is the debiased ranking; `wilson` and `ctr` are baselines."""
    reply = await service.serve_list(feed, parse_parameters(request, FeedParameters))
    reply.took = get_elapsed_milliseconds(request)
    return JsonResponse(reply, headers=_NO_STORE)


@fast_path_router.post("/rank/{feed:id}")
@RouteDeclaration("read", query=RankParameters, body=RankRequest)
async def rank_items(request: Request, feed: str, service: RankingServiceDep) -> JsonResponse[RankingReply]:
    """Ranks the caller's candidates, except hidden and expired ones. An unknown feed means `default`."""
    parameters = parse_parameters(request, RankParameters)
    body = await read_rank_request(request)
    candidate_ids = get_entry_ids(body.items)
    if "" in candidate_ids:
        raise HTTPException(400, "`items` contains an empty id")
    if parameters.keep_feed and len(feed) > limits.MAX_ID_LENGTH:
        raise HTTPException(
            400, f"the feed's name has {len(feed):,} characters, over {limits.MAX_ID_LENGTH:,}"
        )
    body.merge_into(parameters)

    reply = await service.serve_list(feed, parameters, candidate_ids, format_id(body.id))
    reply.took = get_elapsed_milliseconds(request)
    return JsonResponse(reply, headers=_NO_STORE)


@router.get("/feeds/{feed:id}/stream")
@RouteDeclaration("read", query=StreamParameters, other_content={"text/event-stream": _STREAM_EVENT})
async def stream_feed(request: Request, feed: str, streamer: FeedStreamerDep) -> Response:
    """Server-sent events: the top of the feed, without exploration, each time it changes."""
    return streamer.open_stream(feed, parse_parameters(request, StreamParameters))


@router.get("/feeds/{feed:id}/items/{id:id}")
@RouteDeclaration("read")
async def get_item(
    synchronizer: SynchronizerDep,
    query_builder: QueryBuilderDep,
    feed: str,
    id: str,
    user: str = "",
    session: str = "",
) -> JsonResponse[ItemDetail]:
    """An item's exact counts, its Wilson interval, and its score with the factors of that score."""
    rules = get_state_with_feed(synchronizer, feed).rules.get(feed, NO_RULES)
    query = await query_builder.build_query(
        feed, rules, None, normalize_user_id(user), normalize_user_id(session)
    )
    query.by = "score"  # also for a user in the holdout
    state = get_state_with_feed(synchronizer, feed)
    return JsonResponse(build_item_detail(state, query, get_item_row(state, id)))

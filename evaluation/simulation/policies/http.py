"""A running unbait service as a policy. It makes the requests that the site's web server would make."""

from typing import override

import msgspec
import numpy as np

from unbait.client import Ranking
from unbait.client.transport import HttpTransport, QueryParameters, RetryPolicy
from unbait.evaluation.simulation.event_emitter import EventEmitter
from unbait.evaluation.simulation.policy import RankingPolicy
from unbait.evaluation.simulation.site import SimulatedSite
from unbait.evaluation.simulation.visits import Slates, VisitBatch, VisitResponses
from unbait.stream.events.schema import DEFAULT_FEED, Event, RankingEntry

from .training_schedule import TrainingSchedule

_RETRY_BACKPRESSURE = RetryPolicy((429, 503))


class HttpPolicy(RankingPolicy):
    """Gets lists from the service behind `transport`, and reports the site's events to it.

    With `wait_for_counts`, every event is counted before the next list is requested; without it, only
    catalogue changes are. With `training_interval`, the policy requests trainings on its `TrainingSchedule`;
    without it, the service's own schedule applies.
    """

    def __init__(
        self,
        site: SimulatedSite,
        transport: HttpTransport,
        *,
        wait_for_counts: bool,
        training_interval: int | None = None,
    ) -> None:
        super().__init__(site)
        self._transport, self._emitter = transport, EventEmitter(site)
        self._wait_for_counts = wait_for_counts
        self._schedule = TrainingSchedule(site, training_interval) if training_interval else None

    @override
    def begin_batch(self, batch: VisitBatch) -> None:
        signals = self._emitter.emit_due_signals(float(batch.timestamps[0]))
        changes = self._emitter.emit_catalog_changes(batch)
        if events := signals + changes + self._emitter.emit_landings(batch):
            self._send_events(events, wait=self._wait_for_counts or bool(changes))
        if self._schedule and self._schedule.claim_training():
            self._transport.request_json("POST", "/train")

    @override
    def select_slates(self, batch: VisitBatch) -> Slates:
        site, rankings = self.site, []
        for user, session, context in site.get_visitors(batch):
            params: QueryParameters = {
                "n": site.slot_count,
                "user": user,
                "session": session,
                "context": [f"{name}:{value}" for name, value in (context or {}).items()],
            }
            rankings.append(self._request_ranking("GET", f"/feeds/{DEFAULT_FEED}", params))
        slates = site.catalog.resolve_entries(list(map(_get_entries, rankings)), site.slot_count)
        return slates._replace(ranking_ids=[ranking.id for ranking in rankings])

    @override
    def get_available_entries(self, batch: VisitBatch) -> list[RankingEntry]:
        # Unranked pages are cached: one request for each batch picks the headlines and drops hidden items.
        body = {"items": [self.site.catalog.item_ids[item] for item in batch.active_items]}
        return _get_entries(self._request_ranking("POST", f"/rank/{DEFAULT_FEED}", {"by": "wilson"}, body))

    @override
    def observe_responses(self, batch: VisitBatch, slates: Slates, responses: VisitResponses) -> None:
        self._send_events(self._emitter.emit_visits(batch, slates, responses), wait=self._wait_for_counts)
        if self._schedule:
            self._schedule.add_exposures(slates.items.size)

    def flush_signals(self) -> None:
        """Send the satisfaction signals that are not yet due, and wait until every event is counted."""
        self._send_events(self._emitter.emit_due_signals(np.inf), wait=True)

    def _request_ranking(
        self, method: str, path: str, params: QueryParameters, body: dict[str, list[str]] | None = None
    ) -> Ranking:
        return msgspec.convert(self._transport.request_json(method, path, params=params, json=body), Ranking)

    def _send_events(self, events: list[Event], wait: bool) -> None:
        content = msgspec.json.encode(events)
        self._transport.request_json(
            "POST", "/feedback", params={"wait": wait}, content=content, retry=_RETRY_BACKPRESSURE
        )


def _get_entries(ranking: Ranking) -> list[RankingEntry]:
    return [RankingEntry(scored.item, headline=scored.headline) for scored in ranking.items]

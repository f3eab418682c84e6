"""Converts simulated visits to the events that a site would send."""

from bisect import bisect_right
from operator import itemgetter

import numpy as np
from msgspec.structs import replace

from unbait.stream.events.schema import (
    Event,
    FieldValue,
    InteractionEvent,
    ItemEvent,
    RankingEntry,
    RankingEvent,
)

from .catalog import TitleCorrection
from .site import SimulatedSite, Visitor
from .visits import NO_ITEM, Slates, VisitBatch, VisitResponses


class EventEmitter:
    """Emits the events of one episode. A satisfaction signal is withheld until its delay has elapsed."""

    def __init__(self, site: SimulatedSite) -> None:
        self._site = site
        self._rng = np.random.default_rng([site.seed, 4])
        self._active_items: set[int] = set()
        self._pending_signals: list[tuple[float, Event]] = []
        self._pending_corrections: dict[int, TitleCorrection] = {}

    def emit_preceding_events(self, batch: VisitBatch) -> list[Event]:
        """Return the events between the previous batch and `batch`."""
        now = float(batch.timestamps[0])
        return self.emit_due_signals(now) + self.emit_catalog_changes(batch) + self.emit_landings(batch)

    def emit_catalog_changes(self, batch: VisitBatch) -> list[Event]:
        """Return an `item` event for each item published, hidden or corrected at the start of `batch`."""
        catalog, active_items = self._site.catalog, set(batch.active_items.tolist())
        timestamp = self._get_timestamp(float(batch.timestamps[0]))
        events: list[Event] = []
        for item in sorted(active_items ^ self._active_items):
            fields: dict[str, FieldValue] = (
                {**catalog.fields[item]} if item in active_items else {"hidden": True}
            )
            events.append(ItemEvent(item=catalog.item_ids[item], timestamp=timestamp, fields=fields))
            if item in active_items and item in catalog.corrections:
                self._pending_corrections[item] = catalog.corrections[item]
        self._active_items = active_items
        for item, correction in list(self._pending_corrections.items()):
            if correction.time <= batch.timestamps[0]:
                del self._pending_corrections[item]
                fields = {"title": correction.title}
                events.append(ItemEvent(item=catalog.item_ids[item], timestamp=timestamp, fields=fields))
        return events

    def emit_landings(self, batch: VisitBatch) -> list[Event]:
        """Return a click without a ranking for each visitor of `batch` who came from a search engine."""
        if (sessions := batch.sessions) is None:
            return []
        visitors, now = self._site.get_visitors(batch), float(batch.timestamps[0])
        return [
            self._emit_click(
                visitors[visit],
                None,
                sessions.landing_items[visit],
                now,
                sessions.is_landing_satisfied[visit],
            )
            for visit in np.flatnonzero(sessions.landing_items != NO_ITEM)
        ]

    def emit_due_signals(self, now: float) -> list[Event]:
        """Return the satisfaction signals that are due by `now`, in simulated Unix seconds."""
        self._pending_signals.sort(key=itemgetter(0))
        due_count = bisect_right(self._pending_signals, now, key=itemgetter(0))
        due, self._pending_signals = self._pending_signals[:due_count], self._pending_signals[due_count:]
        return [event for _, event in due]

    def emit_visits(self, batch: VisitBatch, slates: Slates, responses: VisitResponses) -> list[Event]:
        """Return the `ranking` and click events of `batch`, and queue each click's satisfaction signal."""
        site = self._site
        entries = slates.entries or [
            [RankingEntry(site.catalog.item_ids[item]) for item in items] for items in slates.items.tolist()
        ]
        events: list[Event] = []
        for visit, visitor in enumerate(site.get_visitors(batch)):
            visit_time = float(batch.timestamps[visit])
            ranking_id = slates.ranking_ids[visit] if slates.ranking_ids else f"list{batch.number}.{visit}"
            events.append(
                RankingEvent(
                    id=ranking_id,
                    user=visitor.user,
                    session=visitor.session,
                    context=visitor.context,
                    timestamp=self._get_timestamp(visit_time),
                    items=list(entries[visit]),
                )
            )
            click_time = visit_time + site.tracking.click_delay_seconds
            for position in np.flatnonzero(responses.clicked[visit]):
                item, is_satisfied = slates.items[visit, position], responses.satisfied[visit, position]
                events.append(self._emit_click(visitor, ranking_id, item, click_time, is_satisfied))
        return events

    def _emit_click(
        self, visitor: Visitor, ranking_id: str | None, item: int, click_time: float, is_satisfied: bool
    ) -> InteractionEvent:
        """Return the click event, and queue the satisfaction signal that follows it."""
        click = InteractionEvent(
            type="click",
            item=self._site.catalog.item_ids[item],
            user=visitor.user,
            session=visitor.session,
            ranking=ranking_id,
            timestamp=self._get_timestamp(click_time),
        )
        sample_signal = self._site.tracking.sample_signal
        if sample_signal and (signal := sample_signal(is_satisfied, self._rng)):
            due_time = click_time + signal.delay_seconds
            timestamp = self._get_timestamp(due_time)
            event = replace(
                click, type=signal.interaction_type, seconds=signal.dwell_seconds, timestamp=timestamp
            )
            self._pending_signals.append((due_time, event))
        return click

    def _get_timestamp(self, event_time: float) -> float | None:
        return event_time if self._site.tracking.has_timestamps else None

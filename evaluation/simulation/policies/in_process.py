"""unbait's counting rules, counters, training and ranker as a policy, without Redis or HTTP."""

from collections.abc import Callable
from typing import override

import numpy as np

from unbait.evaluation.in_memory.service import InMemoryService, ListRequest
from unbait.evaluation.simulation.event_emitter import EventEmitter
from unbait.evaluation.simulation.policy import RankingPolicy
from unbait.evaluation.simulation.site import SimulatedSite
from unbait.evaluation.simulation.visits import START_TIME, Slates, VisitBatch, VisitResponses
from unbait.models.training.pipeline import TrainingOptions
from unbait.scoring.model import find_key_indexes
from unbait.scoring.ranking.ranker import RankingOptions
from unbait.stream.events.hashing import hash_id, hash_ids
from unbait.stream.events.schema import Event, RankingEntry

from .training_schedule import TrainingSchedule

TRAINING_INTERVAL = 20_000
"""Exposures between trainings."""

EventSink = Callable[[list[Event]], None]


class InProcessPolicy(RankingPolicy):
    """Trains on the `TrainingSchedule` of `training_interval`.

    `event_sink` receives every event. With one, `ranking` events also carry their propensities.
    """

    def __init__(
        self,
        site: SimulatedSite,
        training_options: TrainingOptions,
        ranking_options: RankingOptions,
        training_interval: int = TRAINING_INTERVAL,
        event_sink: EventSink | None = None,
    ) -> None:
        super().__init__(site)
        self.service = InMemoryService(training_options, ranking_options)
        self.item_keys = hash_ids(list(site.catalog.item_ids))
        self.rng = np.random.default_rng([site.seed, 5])
        self._schedule, self._event_sink = TrainingSchedule(site, training_interval), event_sink
        self._emitter = EventEmitter(site)
        self._last_arrival_time = START_TIME

    @override
    def begin_batch(self, batch: VisitBatch) -> None:
        self._count_events(self._emitter.emit_preceding_events(batch), float(batch.timestamps[0]))
        if self._schedule.claim_training():
            self.service.train_model()

    @override
    def select_slates(self, batch: VisitBatch) -> Slates:
        service, item_ids = self.service, self.site.catalog.item_ids
        orders = [
            service.select_top(self.site.slot_count, request, self.rng)
            for request in self.build_requests(batch)
        ]
        row_items = find_key_indexes(self.item_keys, service.catalog.keys)
        items = row_items[np.array([scored.order for scored in orders])]
        if not self._event_sink:
            return Slates(items)
        entries = [
            [
                RankingEntry(item_ids[item], propensity)
                for item, propensity in zip(slate, scored.compute_propensities().tolist(), strict=True)
            ]
            for slate, scored in zip(items.tolist(), orders, strict=True)
        ]
        return Slates(items, entries=entries)

    @override
    def observe_responses(self, batch: VisitBatch, slates: Slates, responses: VisitResponses) -> None:
        self._count_events(self._emitter.emit_visits(batch, slates, responses), float(batch.timestamps[-1]))
        self._schedule.add_exposures(slates.items.size)

    def flush_signals(self) -> None:
        """Count the satisfaction signals that are not yet due, such as all those of the last batch."""
        self._count_events(self._emitter.emit_due_signals(np.inf), self._last_arrival_time)

    def build_requests(self, batch: VisitBatch) -> list[ListRequest]:
        """Return the ranking request of each visit of `batch`."""
        return [
            ListRequest(hash_id(user) if user else 0, hash_id(session) if session else 0, context)
            for user, session, context in self.site.get_visitors(batch)
        ]

    def _count_events(self, events: list[Event], now: float) -> None:
        self._last_arrival_time = now
        if self._event_sink:
            self._event_sink(events)
        self.service.add_events(events, now)

"""Feeds a timeline to unbait and to the decayed rates, and scores lists as it passes them."""

import time
from typing import NamedTuple

import numpy as np

from unbait.evaluation.in_memory.service import InMemoryService, ListRequest
from unbait.scoring.arrays import Floats, Keys
from unbait.scoring.facts import CLICK, SATISFACTION
from unbait.stream.events.context import normalize_context
from unbait.stream.events.hashing import hash_id
from unbait.stream.events.schema import Id

from .decayed_rates import DecayedRates
from .timeline import EventTimeline


class ListScores(NamedTuple):
    """The last axis of each array is the list's item."""

    unbait: Floats
    click_rates: Floats
    """By [half-life, prior, item]."""
    satisfaction_rates: Floats


class ReplayScorer:
    """`service` starts empty. Lists must be scored in time order."""

    def __init__(self, timeline: EventTimeline, feed: str, service: InMemoryService) -> None:
        self._timeline, self._feed, self._service = timeline, feed, service
        self._rates, self._time = DecayedRates(), -np.inf

    def advance_to(self, end_time: float) -> None:
        """Count the events that are available strictly before `end_time`."""
        if end_time < self._time:
            raise ValueError(
                f"end_time {end_time} is before {self._time}, up to which events are already counted"
            )
        for events in self._timeline.iterate_batches(self._time, end_time):
            facts = self._service.add_events(events, time.time())
            facts = facts.compress(facts["feed"] == hash_id(self._feed))
            self._rates.add_facts(self._service.catalog.find_rows(facts["item"]), facts)
        self._time = end_time

    def score_list(self, ranking_key: int, item_keys: Keys) -> ListScores:
        """Advance to the list `ranking_key`, and score `item_keys` for its visitor and context."""
        list_time, event = self._timeline.lists[ranking_key]
        self.advance_to(list_time)
        user, session = _hash_optional_id(event.user), _hash_optional_id(event.session)
        request = ListRequest(user, session, normalize_context(event.context, []), feed=self._feed)
        rows = self._service.catalog.find_rows(item_keys)
        return ListScores(
            self._service.score_items(item_keys, request),
            self._rates.compute_rates(rows, CLICK),
            self._rates.compute_rates(rows, SATISFACTION),
        )


def _hash_optional_id(id: Id | None) -> int:
    return 0 if id is None else hash_id(str(id))

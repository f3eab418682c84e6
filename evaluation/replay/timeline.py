"""Orders a log's events by the time from which a ranking may use them."""

import secrets
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from unbait.scoring.arrays import Floats
from unbait.stream.events import limits
from unbait.stream.events.hashing import hash_id
from unbait.stream.events.schema import Event, ImpressionEvent, InteractionEvent, ProfileEvent, RankingEvent
from unbait.stream.events.timestamps import convert_to_seconds

BATCH_EVENTS = 20_000

type ListEvent = RankingEvent | ImpressionEvent


class EventTimeline:
    """An event is available from its timestamp, with these exceptions:

    - One that refers to a list is not available before that list, even if its clock was behind or unset.
    - An `item` or `user` event with no timestamp is available from the start.
    - Any other event with no timestamp is never available.
    """

    def __init__(self, events: Sequence[Event]) -> None:
        events = list(events)
        times: Floats = convert_to_seconds(np.array([event.timestamp for event in events], float))
        times[~(times >= limits.MIN_TIMESTAMP)] = np.inf
        ranking_keys = [_get_ranking_key(event) for event in events]

        self.lists: dict[int, tuple[float, ListEvent]] = {}
        """By ranking key, the time and the event of the list's first exposure."""
        for index in np.argsort(times, kind="stable").tolist():
            if ranking_keys[index] and (exposure := _as_exposure(events[index])):
                self.lists.setdefault(ranking_keys[index], (float(times[index]), exposure))

        for index, (event, key) in enumerate(zip(events, ranking_keys, strict=True)):
            is_undated = times[index] == np.inf
            if key in self.lists and (is_undated or times[index] < self.lists[key][0]):
                times[index] = list_time = self.lists[key][0]
                events[index] = replace(event, timestamp=list_time if list_time < np.inf else None)
            elif is_undated and isinstance(event, ProfileEvent):
                times[index] = -np.inf
        order = np.argsort(times, kind="stable")
        self._events, self._times = [events[index] for index in order.tolist()], times[order]

    def iterate_batches(self, start_time: float, end_time: float) -> Iterator[list[Event]]:
        """Yield the events available from `start_time` until before `end_time`, in batches."""
        start, stop = np.searchsorted(self._times, [start_time, end_time]).tolist()
        for batch_start in range(start, stop, BATCH_EVENTS):
            yield self._events[batch_start : min(batch_start + BATCH_EVENTS, stop)]


def name_rankings(events: Iterable[Event]) -> Iterator[Event]:
    """Yield `events`, with a random `ranking` set on each `ranking` event that has no id.

    Counting would assign it another random key each time, and a replay counts the log twice.
    """
    for event in events:
        if isinstance(event, RankingEvent) and not _get_ranking_key(event):
            event.ranking = secrets.token_hex(16)
        yield event


def _get_ranking_key(event: Event) -> int:
    if not isinstance(event, (RankingEvent, ImpressionEvent)):
        return 0
    is_own_id = isinstance(event, RankingEvent) and event.id not in (None, "")
    ranking_id = event.id if is_own_id else event.ranking
    return 0 if ranking_id is None else hash_id(str(ranking_id))


def _as_exposure(event: Event) -> ListEvent | None:
    if isinstance(event, InteractionEvent) and event.type.casefold() != "impression":
        return None
    return event if isinstance(event, (RankingEvent, ImpressionEvent)) else None

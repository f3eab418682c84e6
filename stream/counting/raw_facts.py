"""Flattens decoded events into raw facts: arrays of what the events report, before any counting rule."""

import secrets
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Keys, Mask, Records
from unbait.scoring.facts import (
    CLICK,
    EXPOSURE,
    FACT,
    FLAG_BACKDATED,
    FLAG_SESSION,
    FLAG_STATED,
    FLAG_UNDATED,
    FLAG_UNLINKED,
    FLAG_UNRATED,
    MAX_POSITION,
    READING,
    SATISFACTION,
    concatenate_facts,
)
from unbait.stream.events import limits
from unbait.stream.events.context import PairKeys, hash_contexts
from unbait.stream.events.hashing import derive_keys, hash_id, hash_ids
from unbait.stream.events.id_table import IdTable
from unbait.stream.events.schema import (
    ANONYMOUS_IDS,
    DEFAULT_FEED,
    CountsEvent,
    Event,
    ImpressionEvent,
    InteractionEvent,
    ItemEvent,
    ProfileEvent,
    RankingEntry,
    RankingEvent,
    UserEvent,
    format_id,
)
from unbait.stream.events.timestamps import convert_to_seconds
from unbait.stream.profiles.profile import ProfileEdit

from .interaction_types import InteractionTypes

# The event kind is mixed into the stored key of an event id, so these numbers may not change.
_RANKING, _IMPRESSION, _INTERACTION, _COUNTS, _EDIT = range(5)
_EVENT_KINDS: dict[type, int] = {
    RankingEvent: _RANKING,
    ImpressionEvent: _IMPRESSION,
    InteractionEvent: _INTERACTION,
    CountsEvent: _COUNTS,
    ItemEvent: _EDIT,
    UserEvent: _EDIT,
}
_ANONYMOUS_KEYS, _DEFAULT_FEED_KEY = hash_ids(list(ANONYMOUS_IDS)), hash_ids([DEFAULT_FEED])
_IMPRESSION_TYPE_KEY, _DWELL_TYPE_KEY = hash_ids(["impression", "dwell"])

SESSION_JOIN = np.dtype([("user", "<u8"), ("session", "<u8"), ("time", "<f8")])


@dataclass(frozen=True)
class RawFactBatch:
    facts: Records
    """FACT rows, in event order."""
    event_indexes: Ints
    """For each fact, the index of its event."""
    id_keys: Keys
    """For each event, the key of its (feed, event kind, id), or 0 if its id is not deduplicated."""
    id_scopes: Keys
    """For each event, the key of the item and interaction type within which its id counts once, or 0."""
    sessions: Keys
    """For each event, the key of its `session`, or 0."""
    id_table: IdTable
    """The id of each feed key and item key."""
    edits: list[ProfileEdit]
    contexts: dict[int, PairKeys]
    """The pair keys of each `context` in `facts`."""
    joins: Records
    """A SESSION_JOIN for each event that has both a `user` and a different `session`."""


class _FactColumns(NamedTuple):
    """Columns of facts. A scalar represents a column with that value in every row."""

    event_indexes: Ints
    item: Keys
    kind: int
    amount: Floats | float = 1
    position: Floats | Ints | int = 0
    propensity: Floats | float = 0
    headline: Keys | np.uint64 = np.uint64(0)
    flags: Ints | int = 0

    def select_rows(self, mask: Mask, **replacements: Any) -> _FactColumns:
        """The rows where `mask` is True, after replacing the columns named in `replacements`."""
        indexes = np.flatnonzero(mask)
        return _FactColumns._make(
            column[indexes] if isinstance(column, np.ndarray) else column
            for column in self._replace(**replacements)
        )


class _EventSubset(NamedTuple):
    """The events of one kind, and their indexes among all events."""

    indexes: Ints
    events: list[Any]


def flatten_events(
    events: Sequence[Event], arrival_times: Floats | float, interaction_types: InteractionTypes
) -> RawFactBatch:
    """Flatten `events`, one column at a time. `arrival_times` is in Unix seconds: a scalar, or one each."""
    event_kinds = np.frombuffer(bytearray([_EVENT_KINDS[type(event)] for event in events]), np.uint8)
    rankings, impressions, interactions, counts, edits = _partition_by_kind(events, event_kinds)
    id_table = IdTable()
    id_table.add(_DEFAULT_FEED_KEY, [DEFAULT_FEED])

    # 1. Columns with one row per event.
    times, edit_times, flags = _resolve_times(events, arrival_times)
    id_keys = _hash_column([event.id for event in events])
    id_keys[edits.indexes] = 0
    feeds = _hash_column([event.feed for event in events], id_table)
    feeds[feeds == 0] = _DEFAULT_FEED_KEY
    users = _hash_visitors([event.user for event in events])
    sessions = _hash_visitors([event.session for event in events])
    visitors = np.where(users, users, sessions)
    flags |= (visitors != users) * np.uint8(FLAG_SESSION)
    ranking_keys = _resolve_rankings(id_keys, rankings, impressions, interactions)

    # 2. Columns with one row per fact.
    impression_views = _flatten_views(impressions, id_table)
    interaction_views = _flatten_views(interactions, id_table)
    counts_item_keys = _hash_column([event.item for event in counts.events], id_table)
    type_keys = _hash_column([event.type.casefold() for event in interactions.events])
    event_indexes, facts = _merge_in_event_order(
        _flatten_rankings(rankings, id_table),
        impression_views,
        *_flatten_interactions(interaction_views, interactions.events, type_keys, interaction_types),
        *_flatten_counts(counts, counts_item_keys),
    )
    for name, column in (("time", times), ("feed", feeds), ("user", visitors), ("ranking", ranking_keys)):
        facts[name] = column[event_indexes]
    facts["flags"] |= flags[event_indexes]
    contexts = _assign_contexts(facts, event_indexes, len(events), rankings, impressions, interactions)

    # 3. The keys of the event ids. An interaction that is an exposure has the keys of an `impression` event.
    id_scopes = np.zeros(len(events), np.uint64)
    id_scopes[impressions.indexes], id_scopes[counts.indexes] = impression_views.item, counts_item_keys
    id_scopes[interactions.indexes] = interaction_views.item ^ type_keys ^ _IMPRESSION_TYPE_KEY
    exposing = event_indexes[facts["kind"] == EXPOSURE]
    event_kinds[exposing[event_kinds[exposing] == _INTERACTION]] = _IMPRESSION
    id_keys = derive_keys(id_keys, feeds, event_kinds)

    profile_edits = list(map(_make_edit, edits.events, edit_times[edits.indexes].tolist(), strict=True))
    joins = _find_joins(users, sessions, times)
    return RawFactBatch(
        facts, event_indexes, id_keys, id_scopes, sessions, id_table, profile_edits, contexts, joins
    )


def concatenate_raw_facts(batches: Sequence[RawFactBatch]) -> RawFactBatch:
    """The result of flattening the events of all `batches` in one call."""
    id_table, event_indexes, event_count = IdTable(), [], 0
    for batch in batches:
        id_table.update(batch.id_table)
        event_indexes.append(batch.event_indexes + event_count)
        event_count += len(batch.id_keys)
    return RawFactBatch(
        concatenate_facts([batch.facts for batch in batches]),
        np.concatenate(event_indexes),
        np.concatenate([batch.id_keys for batch in batches]),
        np.concatenate([batch.id_scopes for batch in batches]),
        np.concatenate([batch.sessions for batch in batches]),
        id_table,
        [edit for batch in batches for edit in batch.edits],
        {key: pair_keys for batch in batches for key, pair_keys in batch.contexts.items()},
        np.concatenate([batch.joins for batch in batches]),
    )


def _partition_by_kind(events: Sequence[Event], event_kinds: Ints) -> Iterator[_EventSubset]:
    objects = np.fromiter(events, object, len(events))
    for kind in (_RANKING, _IMPRESSION, _INTERACTION, _COUNTS, _EDIT):
        indexes = np.flatnonzero(event_kinds == kind)
        yield _EventSubset(indexes, objects[indexes].tolist())


def _resolve_times(events: Sequence[Event], arrival_times: Floats | float) -> tuple[Floats, Floats, Ints]:
    """Each event's time, its time as an edit, and its flags. The arrival replaces an implausible timestamp.

    A Kafka record's arrival time is set by its producer, so timestamps are checked against the local clock
    too. An edit may not be later than its arrival, or it would override the edits that follow it.
    """
    now, max_skew = time.time(), limits.MAX_CLOCK_SKEW_SECONDS
    timestamps = convert_to_seconds(np.fromiter([event.timestamp for event in events], float, len(events)))
    arrivals = np.where(np.less(arrival_times, limits.MIN_TIMESTAMP), now, arrival_times)
    is_plausible = (timestamps >= limits.MIN_TIMESTAMP) & (timestamps <= np.maximum(arrivals, now) + max_skew)
    times = np.where(is_plausible, timestamps, arrivals)
    # If the arrival time precedes a plausible timestamp by more than the skew, the arrival time is wrong.
    edit_times = np.minimum(times, np.where(times - arrivals > max_skew, now, arrivals))
    flags = FLAG_UNDATED * ~is_plausible + FLAG_BACKDATED * (arrivals - times > max_skew)
    return times, edit_times, flags.astype(np.uint8)


def _resolve_rankings(id_keys: Keys, rankings: _EventSubset, *others: _EventSubset) -> Keys:
    """The ranking key of each event. That of a `ranking` event is its `id`, or else its `ranking`."""
    keys = np.zeros(len(id_keys), np.uint64)
    for indexes, events in (rankings, *others):
        keys[indexes] = _hash_column([event.ranking for event in events])
    indexes = rankings.indexes
    keys[indexes] = np.where(id_keys[indexes], id_keys[indexes], keys[indexes])
    # A list without an id is still one ranking, so an item that it repeats is exposed once.
    unnamed = indexes[keys[indexes] == 0]
    keys[unnamed] = np.frombuffer(secrets.token_bytes(8 * len(unnamed)), np.uint64)
    return keys


def _find_joins(users: Keys, sessions: Keys, times: Floats) -> Records:
    indexes = np.flatnonzero((sessions != 0) & (users != 0) & (users != sessions))
    joins = np.empty(len(indexes), SESSION_JOIN)
    joins["user"], joins["session"], joins["time"] = users[indexes], sessions[indexes], times[indexes]
    return joins


def _assign_contexts(
    facts: Records, event_indexes: Ints, event_count: int, *subsets: _EventSubset
) -> dict[int, PairKeys]:
    """Set `layout` and `context` in `facts` from the events of `subsets`. Returns the pair keys."""
    contexts = [event.context for subset in subsets for event in subset.events]
    if not any(contexts):
        return {}
    columns, indexes = hash_contexts(contexts), np.concatenate([subset.indexes for subset in subsets])
    for name, keys in (("layout", columns.layout_keys), ("context", columns.context_keys)):
        event_keys = np.zeros(event_count, np.uint32)
        event_keys[indexes] = keys
        facts[name] = event_keys[event_indexes]
    return columns.pair_keys


def _flatten_rankings(rankings: _EventSubset, id_table: IdTable) -> _FactColumns:
    """One exposure for each entry of each `ranking` event."""
    lists = [event.items for event in rankings.events]
    entries, lengths = list(chain.from_iterable(lists)), np.fromiter(map(len, lists), np.intp)
    positions = np.arange(1, len(entries) + 1) - np.repeat(lengths.cumsum() - lengths, lengths)
    event_indexes = np.repeat(rankings.indexes, lengths)
    entry_types = set(map(type, entries))
    if RankingEntry not in entry_types:
        item_keys = _hash_column(entries, id_table)
        return _FactColumns(event_indexes, item_keys, EXPOSURE, position=np.minimum(positions, MAX_POSITION))
    if len(entry_types) > 1:
        entries = [entry if isinstance(entry, RankingEntry) else RankingEntry(entry) for entry in entries]
    stated_positions = _to_float_column([entry.position for entry in entries])
    return _FactColumns(
        event_indexes,
        _hash_column([entry.id for entry in entries], id_table),
        EXPOSURE,
        position=np.minimum(np.where(stated_positions, stated_positions, positions), MAX_POSITION),
        propensity=_to_float_column([entry.propensity for entry in entries]),
        headline=_hash_column([entry.headline for entry in entries]),
    )


def _flatten_views(subset: _EventSubset, id_table: IdTable) -> _FactColumns:
    """One exposure for each `impression` or `interaction` event."""
    events = subset.events
    return _FactColumns(
        subset.indexes,
        _hash_column([event.item for event in events], id_table),
        EXPOSURE,
        position=np.minimum(_to_float_column([event.position for event in events]), MAX_POSITION),
        propensity=_to_float_column([event.propensity for event in events]),
        headline=_hash_column([event.headline for event in events]),
    )


def _flatten_interactions(
    views: _FactColumns, events: list[InteractionEvent], type_keys: Keys, interaction_types: InteractionTypes
) -> Iterator[_FactColumns]:
    """The rows of `views`, with the kind and the amount of each fact that their interaction type produces."""
    # Every dwell is a reading time. Only a long one also produces the facts of its type.
    if (is_dwell := type_keys == _DWELL_TYPE_KEY).any():
        seconds = np.array([event.seconds for event in events], float)
        yield views.select_rows(is_dwell & ~np.isnan(seconds), kind=READING, amount=seconds)
        type_keys = type_keys * ~(is_dwell & ~(seconds >= interaction_types.dwell_seconds))
    for type_name, facts in interaction_types.build_fact_table().items():
        if (has_type := type_keys == np.uint64(hash_id(type_name))).any():
            yield from (views.select_rows(has_type, kind=kind, amount=amount) for kind, amount in facts)


def _flatten_counts(counts: _EventSubset, item_keys: Keys) -> Iterator[_FactColumns]:
    """One fact for each total that each `counts` event states."""
    if not counts.events:
        return
    headlines = _hash_column([event.headline for event in counts.events])
    exposures, clicks, satisfied = (
        np.fromiter(map(attrgetter(name), counts.events), float)
        for name in ("exposures", "clicks", "satisfied")
    )
    # If an event states exposures but no clicks, other events may supply their clicks.
    for kind, amounts, flags in (
        (EXPOSURE, exposures, FLAG_UNLINKED * np.isnan(clicks)),
        (CLICK, clicks, FLAG_UNRATED * np.isnan(satisfied)),
        (SATISFACTION, satisfied, 0),
    ):
        columns = _FactColumns(
            counts.indexes, item_keys, kind, amounts, headline=headlines, flags=FLAG_STATED | flags
        )
        yield columns.select_rows(~np.isnan(amounts))


def _merge_in_event_order(*parts: _FactColumns) -> tuple[Ints, Records]:
    """The event indexes and the FACT rows of all `parts`, sorted by event index."""
    event_indexes = np.concatenate([part.event_indexes for part in parts])
    facts, start = np.zeros(len(event_indexes), FACT), 0
    for part in parts:
        rows = facts[start : (start := start + len(part.event_indexes))]
        for name, column in zip(_FactColumns._fields[1:], part[1:], strict=True):
            if isinstance(column, np.ndarray) or column:
                rows[name] = column
    order = np.argsort(event_indexes, kind="stable")
    return event_indexes[order], facts.take(order)


def _make_edit(event: ProfileEvent, time: float) -> ProfileEdit:
    if isinstance(event, ItemEvent):
        return ProfileEdit(True, format_id(event.item), event.get_fields(), time)
    return ProfileEdit(False, format_id(event.user), event.get_fields(), time)


def _hash_column(ids: Sequence[Any], id_table: IdTable | None = None) -> Keys:
    """The key of each of `ids`, which may be strings, integers or None. Adds them to `id_table` if given."""
    try:
        keys = hash_ids(ids)
    except TypeError:  # not all are strings
        if ids.count(None) == len(ids):
            return np.zeros(len(ids), np.uint64)
        keys = hash_ids(ids := ["" if id is None else str(id) for id in ids])
    if id_table is not None:
        id_table.add(keys, ids)
    return keys


def _hash_visitors(ids: Sequence[Any]) -> Keys:
    """As `_hash_column`, with 0 for each of ANONYMOUS_IDS."""
    keys = _hash_column(ids)
    if keys.any():
        keys[np.isin(keys, _ANONYMOUS_KEYS)] = 0
    return keys


def _to_float_column(values: Sequence[Any]) -> Floats:
    """The non-negative `values` as an array, with 0 for None."""
    if values.count(None) == len(values):
        return np.zeros(len(values))
    numbers: Floats = np.fmax(np.fromiter(values, float, len(values)), 0)
    return numbers

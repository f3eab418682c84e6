"""Appends records to the log, and reports at once which of them will be rejected.

New feeds and space in profiles are reserved before the append, so an accepted event is always counted.
"""

import sys
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from operator import attrgetter

import msgspec

from unbait.stream.counting.interaction_types import InteractionTypes
from unbait.stream.counting.raw_facts import flatten_events
from unbait.stream.counting.rejected_record import RejectedRecord
from unbait.stream.events import limits
from unbait.stream.events.decoder import decode_events
from unbait.stream.events.feed_limit import admit_feeds
from unbait.stream.events.ranking_ids import may_encode_feed, resolve_feeds
from unbait.stream.events.rejection_marker import IntakeRejection, mark_rejected, parse_rejection_marker
from unbait.stream.events.schema import DEFAULT_FEED, Event, ItemEvent, ProfileEvent
from unbait.stream.log.interface import EventLog, LogUnavailable, Offsets, RecordsRejected
from unbait.stream.profiles.limits import extract_takedown, measure_fields
from unbait.stream.repositories.catalog.feeds import reserve_feeds
from unbait.stream.repositories.catalog.reservations import cancel_reservations, reserve_edits
from unbait.stream.repositories.counts.rejects import save_rejects
from unbait.stream.storage.connection import REDIS_ERRORS
from unbait.stream.storage.store import Store

_STUB_BYTES = 300
"""The length of the excerpt that replaces a record that is too large for the log."""


@dataclass
class IntakeReceipt:
    """The outcome of one `Intake.submit_records` call."""

    rejection_reasons: dict[int, str]
    """By record index, in ascending order."""
    offsets: Offsets = field(default_factory=dict)
    """By partition, the offset after the last appended record."""
    updated_count: int = 0
    """The number of accepted `item` and `user` events."""
    unconfirmed_count: int = 0
    """The number of records that were appended without a check against limits that may still reject them."""


class _Submission:
    """The records of one call, and what the checks found. Dicts are keyed by record index."""

    def __init__(self, records: Sequence[bytes]) -> None:
        self.records = records
        self.events, self.decoding_errors = decode_events(records)
        if may_encode_feed(b"".join(records)):
            resolve_feeds(self.events)
        self.record_indexes: Sequence[int] = range(len(records))
        """The record index of each of `events`."""
        if self.decoding_errors:
            self.record_indexes = [
                index for index in self.record_indexes if index not in self.decoding_errors
            ]
        # Most requests hold only traffic events, for which no Python code runs per event.
        self.profile_events: dict[int, ProfileEvent] = {}
        if any(issubclass(event_type, ProfileEvent) for event_type in set(map(type, self.events))):
            self.profile_events = {
                index: event
                for index, event in zip(self.record_indexes, self.events, strict=True)
                if isinstance(event, ProfileEvent)
            }
        self.limit_rejections: dict[int, IntakeRejection] = {}
        self.reservations: dict[int, bytes] = {}

    def uses_only_feeds(self, feeds: Collection[str]) -> bool:
        """Whether the events name no feed outside `feeds`."""
        if not self.profile_events and set(map(attrgetter("feed"), self.events)) <= {None, *feeds}:
            return True
        named_feeds = {DEFAULT_FEED}
        admit_feeds(self.events, named_feeds, sys.maxsize)
        return named_feeds.issubset(feeds)

    def get_rejection_reasons(self) -> dict[int, str]:
        return self.decoding_errors | {
            index: rejection.reason for index, rejection in self.limit_rejections.items()
        }

    def build_log_records(self) -> list[bytes]:
        """The records to append, marked so that the consumer rejects the same ones."""
        log_records = list(self.records)
        for index, reason in self.decoding_errors.items():
            # An oversized record is cut to one byte over the limit, so it is still rejected.
            log_records[index] = self.records[index][: limits.MAX_EVENT_BYTES + 1]
            if parse_rejection_marker(self.records[index]):  # The consumer would apply the record inside it.
                log_records[index] = mark_rejected(
                    log_records[index], IntakeRejection(reason, keeps_fields=False)
                )
        for index, rejection in self.limit_rejections.items():
            log_records[index] = mark_rejected(self.records[index], rejection)
        return log_records

    def count_state_dependent_events(self, rejected_indexes: Collection[int]) -> int:
        events = zip(self.record_indexes, self.events, strict=True)
        return sum(_depends_on_state(event) for index, event in events if index not in rejected_indexes)


class Intake:
    def __init__(self, log: EventLog, store: Store | None, max_feeds: int) -> None:
        """Without `store`, the limits that depend on the state are not checked."""
        self._log, self._store, self._max_feeds = log, store, max_feeds

    def submit_records(
        self, records: Sequence[bytes], cached_feeds: Collection[str] | None = None
    ) -> IntakeReceipt:
        """Append `records`, including the rejected ones, so that the consumer counts and stores those.

        `cached_feeds` replaces the stored list of feeds while Redis is unreachable.
        """
        submission = _Submission(records)
        if self._store:
            if not submission.uses_only_feeds(cached_feeds or [DEFAULT_FEED]):
                _reserve_feeds(self._store, submission, self._max_feeds)
            _reserve_profile_space(self._store, submission)

        reasons = submission.get_rejection_reasons()
        try:
            offsets = self._log.append(submission.build_log_records()) if records else {}
        except RecordsRejected as error:
            reasons = {**error.reasons, **reasons}
            self._cancel_reservations(submission, error.reasons)
            unwritten = {index: reasons[index] for index in error.reasons}
            offsets = {**error.offsets, **self._save_unwritten_records(submission, unwritten)}
        except Exception:
            self._cancel_reservations(submission, submission.reservations)
            raise
        return IntakeReceipt(
            dict(sorted(reasons.items())),
            offsets,
            updated_count=len(submission.profile_events.keys() - reasons.keys()),
            unconfirmed_count=0 if self._store else submission.count_state_dependent_events(reasons),
        )

    def _cancel_reservations(self, submission: _Submission, record_indexes: Collection[int]) -> None:
        if self._store:
            reservations = submission.reservations
            with suppress(*REDIS_ERRORS):
                cancel_reservations(
                    self._store, [reservations[i] for i in record_indexes if i in reservations]
                )

    def _save_unwritten_records(self, submission: _Submission, reasons: dict[int, str]) -> Offsets:
        """Store the records that the log rejected, and append their takedowns. Returns the new end offsets.

        It raises no transient error, because a retry would append the other records again.
        """
        rejects = [
            RejectedRecord(reason, "", -1, time.time(), submission.records[index])
            for index, reason in reasons.items()
        ]
        stubs = [
            mark_rejected(reject.record[:_STUB_BYTES], IntakeRejection(reject.reason, keeps_fields=False))
            for reject in rejects
        ]
        if self._store:
            with suppress(*REDIS_ERRORS):
                save_rejects(self._store, rejects)
                stubs = []
        takedowns = [
            msgspec.json.encode(ItemEvent(item=event.item, timestamp=event.timestamp, fields=fields))
            for event in map(submission.profile_events.get, reasons)
            if type(event) is ItemEvent and (fields := extract_takedown(event.get_fields()))
        ]
        with suppress(LogUnavailable, RecordsRejected):
            return self._log.append(takedowns + stubs) if takedowns or stubs else {}
        return {}


def _reserve_feeds(store: Store, submission: _Submission, max_feeds: int) -> None:
    for event_index, reason in reserve_feeds(store, submission.events, max_feeds).items():
        record_index = submission.record_indexes[event_index]
        submission.limit_rejections[record_index] = IntakeRejection(reason, keeps_fields=True)


def _reserve_profile_space(store: Store, submission: _Submission) -> None:
    # The fields of an `item` event apply even if one of its feeds is over the limit.
    events = {
        index: event
        for index, event in submission.profile_events.items()
        if type(event) is ItemEvent or index not in submission.limit_rejections
    }
    if not events:
        return
    edits = flatten_events(list(events.values()), time.time(), InteractionTypes()).edits  # type: ignore[arg-type]
    reasons, reservations = reserve_edits(store, edits)
    record_indexes = list(events)
    for edit_index, reason in reasons.items():
        submission.limit_rejections[record_indexes[edit_index]] = IntakeRejection(reason, keeps_fields=False)
    submission.reservations = {record_indexes[index]: member for index, member in reservations.items()}


def _depends_on_state(event: Event) -> bool:
    """Whether `max_feeds` or a profile's size limit could reject `event`."""
    if isinstance(event, ProfileEvent) and measure_fields(event.get_fields(), type(event) is ItemEvent):
        return True
    return bool(admit_feeds([event], {DEFAULT_FEED}, max_feeds=0))

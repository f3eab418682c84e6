"""Checks a sample of records for producer errors, with the consumer's decoder and counting rules."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from unbait.scoring.arrays import Records
from unbait.scoring.facts import CLICK, EXPOSURE, SATISFACTION
from unbait.stream.counting.deduplication_table import DeduplicationTable
from unbait.stream.counting.interaction_types import InteractionTypes
from unbait.stream.counting.raw_facts import flatten_events
from unbait.stream.counting.rules import apply_counting_rules
from unbait.stream.events import limits
from unbait.stream.events.context import normalize_context
from unbait.stream.events.decoder import InvalidEventError, decode_event
from unbait.stream.events.mapping import TopicMapping
from unbait.stream.events.normalization import OmittedPart, format_value
from unbait.stream.events.rejection_marker import parse_rejection_marker
from unbait.stream.events.schema import Event, InteractionEvent, ProfileEvent

from .finding import Finding
from .identifiers import check_shared_visitors, check_similar_items

NO_EXPOSURES_FIX = "Send a `ranking` or `impression` event for what is shown: a rate needs both."
_MAX_REPORTED_REASONS = 5
_REASON_DETAILS = re.compile(r"\d+\)?$|; the value is .*|^'.*' ")  # a byte offset or the rejected value
_PART_FIXES = {
    "position": "Send `position` as a whole number from 1. If yours start at 0, add 1 to all of them.",
    "propensity": "Send `propensity` as a probability above 0 and up to 1.",
    "context": f"Send `context` as an object of up to {limits.MAX_CONTEXT_PAIRS} texts, each of up to"
    f" {limits.MAX_CONTEXT_VALUE_LENGTH} characters.",
}
_PROBLEM_RATIO = 0.05  # Retries and misconfigured devices explain a smaller share of a sample.


@dataclass
class RecordSample:
    """Decoded records. Each event has its Unix arrival time, and each reject or omission its location."""

    record_count: int = 0
    unmatched_count: int = 0
    events: list[tuple[Event, float]] = field(default_factory=list)
    rejects: list[tuple[str, str]] = field(default_factory=list)
    omitted_parts: list[tuple[str, OmittedPart]] = field(default_factory=list)

    def add_record(
        self, location: str, arrival_time: float, record: bytes, mapping: TopicMapping | None = None
    ) -> None:
        """Decode `record`, through `mapping` if given. `location` names its file line or log offset."""
        self.record_count += 1
        if marker := parse_rejection_marker(record):
            self.rejects.append((location, marker[1].reason))
            return
        omitted: list[OmittedPart] = []
        try:
            events = mapping.map_record(record) if mapping else [record]
            decoded_events = [decode_event(event, omitted) for event in events]
            for event in decoded_events:
                normalize_context(getattr(event, "context", None), omitted)
            self.events += [(event, arrival_time) for event in decoded_events]
            self.omitted_parts += [(location, part) for part in omitted]
            self.unmatched_count += not events
        except InvalidEventError as reason:
            self.rejects.append((location, str(reason)))


def check_sample(sample: RecordSample, interaction_types: InteractionTypes) -> Iterator[Finding]:
    """Run every check on `sample`. `interaction_types` says which types are clicks and satisfactions."""
    if not sample.record_count:
        fix = "Start the daemon and send some, or name a file."
        yield Finding("note", "records", "There are no records to sample.", fix)
        return
    yield from _check_parsing(sample)
    yield from _check_optional_parts(sample)
    if sample.events:
        events, arrival_times = zip(*sample.events, strict=True)
        raw_facts = flatten_events(events, np.array(arrival_times), interaction_types)
        result = apply_counting_rules(raw_facts, DeduplicationTable())
        yield from _check_exposures(result.facts)
        yield from _check_interaction_types(sample, interaction_types)
        yield from _check_timestamps(sample)
        yield from _check_event_ids(sample, result.duplicate_count)
        yield from check_shared_visitors(events, raw_facts)
        yield from check_similar_items(events)


def _check_parsing(sample: RecordSample) -> Iterator[Finding]:
    kinds = Counter(event.__struct_config__.tag for event, _ in sample.events)
    summary = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
    unmatched_note = f" No rule matches {sample.unmatched_count:,}." if sample.unmatched_count else ""
    if kinds:
        yield Finding(
            "ok", "records", f"{sample.record_count:,} records give these events: {summary}.{unmatched_note}"
        )
    elif unmatched_note:
        yield Finding(
            "problem", "records", f"No record gives an event.{unmatched_note}", "Check each rule's `when`."
        )
    causes = [_REASON_DETAILS.sub("", reason) for _, reason in sample.rejects]
    for cause, count in Counter(causes).most_common(_MAX_REPORTED_REASONS):
        location, reason = sample.rejects[causes.index(cause)]
        fix = (
            "Correct that rule of the mapping, or narrow its `when`."
            if reason.startswith("rule ")
            else "Correct the producer, or write a mapping. To read a file through one, give --from-topic."
        )
        yield Finding("problem", "records", f"{count:,} rejected, first at {location}: {reason}", fix)


def _check_optional_parts(sample: RecordSample) -> Iterator[Finding]:
    names = [part.name for _, part in sample.omitted_parts]
    for name, count in Counter(names).most_common(_MAX_REPORTED_REASONS):
        location, part = sample.omitted_parts[names.index(name)]
        finding = (
            f"{count:,} unusable `{name}` values are left out, and their events count."
            f" The first is {format_value(part.value)}, at {location}."
        )
        fix = _PART_FIXES.get(name.partition(".")[0], f"Send a valid `{name}`, or omit it.")
        yield Finding("note", "parts", finding, fix)


def _check_exposures(facts: Records) -> Iterator[Finding]:
    exposure_facts, click_facts, satisfaction_facts = (
        facts[facts["kind"] == kind] for kind in (EXPOSURE, CLICK, SATISFACTION)
    )
    exposures, clicks = int(exposure_facts["amount"].sum()), int(click_facts["amount"].sum())
    finding = f"There are {exposures:,} exposures and {clicks:,} clicks."
    if clicks > exposures or not exposures:
        yield Finding("problem" if clicks else "note", "exposures", finding, NO_EXPOSURES_FIX)
    elif not clicks:
        yield Finding(
            "note", "exposures", finding, "Send an `interaction` of type `click`, or set click_types."
        )
    else:
        yield Finding("ok", "exposures", finding)
    if unpositioned_count := int(exposure_facts["amount"][exposure_facts["position"] == 0].sum()):
        finding = f"{unpositioned_count:,} of {exposures:,} exposures have no position to correct bias by."
        yield Finding("note", "positions", finding, "Send `ranking` events, or `position` on impressions.")
    elif exposures:
        yield Finding("ok", "positions", "Every exposure has a position.")
    if clicks and not (satisfaction_facts["amount"] > 0).any():
        finding = "No event says that a click satisfied, which is the best evidence against bait."
        yield Finding(
            "note", "satisfaction", finding, "Send likes, saves, purchases or `dwell` with `seconds`."
        )


def _check_interaction_types(sample: RecordSample, interaction_types: InteractionTypes) -> Iterator[Finding]:
    interactions = [event for event, _ in sample.events if isinstance(event, InteractionEvent)]
    if count := sum(event.type.casefold() == "dwell" and event.seconds is None for event in interactions):
        finding = f"{count:,} `dwell` events have no `seconds`, and change no count."
        yield Finding("note", "types", finding, "Send the reading time as `seconds`.")
    known = set(map(str.casefold, interaction_types.build_fact_table()))
    if unknown := sorted({event.type for event in interactions if event.type.casefold() not in known}):
        finding = f"These interaction types change no count: {', '.join(unknown[:10])}."
        yield Finding(
            "note", "types", finding, "Add them to click_types, satisfaction_types or cancel_types."
        )


def _check_timestamps(sample: RecordSample) -> Iterator[Finding]:
    times = [
        (float(e.timestamp), arrival_time) for e, arrival_time in sample.events if e.timestamp is not None
    ]
    future_offsets = [
        time - arrival_time
        for time, arrival_time in times
        if time - arrival_time > limits.MAX_CLOCK_SKEW_SECONDS
    ]
    unset_times = [time for time, _ in times if time < limits.MIN_TIMESTAMP]
    if future_offsets:
        yield Finding(
            "problem" if len(future_offsets) > _PROBLEM_RATIO * len(sample.events) else "note",
            "clocks",
            f"{len(future_offsets):,} events are up to {max(future_offsets) / 3600:,.1f} hours ahead,"
            " and count at their arrival.",
            "Set the producer's clock, and give times in UTC or with their offset.",
        )
    if unset_times:
        yield Finding(
            "problem" if len(unset_times) > _PROBLEM_RATIO * len(sample.events) else "note",
            "clocks",
            f"{len(unset_times):,} events are dated 1970 or otherwise before 1990,"
            " and count at their arrival.",
            "Set the producer's clock, or omit `timestamp` where the time is unknown.",
        )
    if not future_offsets and not unset_times:
        yield Finding("ok", "clocks", f"{len(times):,} events have a timestamp, and each is plausible.")


def _check_event_ids(sample: RecordSample, duplicate_count: int) -> Iterator[Finding]:
    traffic = [event for event, _ in sample.events if not isinstance(event, ProfileEvent)]
    if duplicate_count:
        yield Finding(
            "problem" if duplicate_count > _PROBLEM_RATIO * len(traffic) else "note",
            "duplicates",
            f"{duplicate_count:,} of {len(traffic):,} events repeat an id, and count once.",
            "That is right for resends. If they are different events, give each its own id.",
        )
    else:
        yield Finding("ok", "duplicates", "No id is repeated.")
    if missing_id_count := sum(event.id in (None, "") for event in traffic):
        finding = f"{missing_id_count:,} of {len(traffic):,} events have no id, so a resend can count twice."
        yield Finding("note", "ids", finding, "Give each event a unique `id`.")

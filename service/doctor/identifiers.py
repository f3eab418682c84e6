"""Checks a sample's item and visitor ids for those that split or merge evidence."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from unbait.scoring.facts import FLAG_SHARED, READING, has_flag
from unbait.stream.counting.deduplication_table import DeduplicationTable
from unbait.stream.counting.raw_facts import RawFactBatch
from unbait.stream.counting.rules import apply_counting_rules
from unbait.stream.events.hashing import hash_id
from unbait.stream.events.normalization import format_value
from unbait.stream.events.schema import (
    Event,
    RankingEvent,
    UserEvent,
    format_id,
    get_entry_ids,
    normalize_user_id,
)

from .finding import Finding

_MAX_REPORTED_IDS = 5


def check_shared_visitors(events: Sequence[Event], raw_facts: RawFactBatch) -> Iterator[Finding]:
    """Report the visitor ids of `events` that the counting rules flag as shared in `raw_facts`."""
    # Where a session replaces a shared user id, the fact is not flagged, so sessions are left out here.
    facts = apply_counting_rules(
        replace(raw_facts, sessions=np.zeros_like(raw_facts.sessions)), DeduplicationTable()
    ).facts
    shared_keys = set(facts["user"][has_flag(facts, FLAG_SHARED) & (facts["kind"] <= READING)].tolist())
    event_counts = Counter(
        normalize_user_id(event.user) or normalize_user_id(event.session) for event in events
    )
    shared_ids = [(id, count) for id, count in event_counts.most_common() if hash_id(id) in shared_keys]
    for id, count in shared_ids[:_MAX_REPORTED_IDS]:
        finding = (
            f"The id {format_value(id)}, in {count:,} events, is a placeholder or has more traffic than one"
            " person makes. It is anonymous for the score."
        )
        fix = "For signed-out visitors, omit `user` and give each its own `session`."
        yield Finding("note", "visitors", finding, fix)


def check_similar_items(events: Sequence[Event]) -> Iterator[Finding]:
    """Report near-identical item ids in `events`. Only the producer knows whether they are one item."""
    spellings: defaultdict[str, set[str]] = defaultdict(set)
    for event in events:
        if not isinstance(event, UserEvent):
            for name in (
                get_entry_ids(event.items) if isinstance(event, RankingEvent) else [format_id(event.item)]
            ):
                spellings[unicodedata.normalize("NFKC", name).strip().casefold()].add(name)
    if groups := [sorted(names) for names in spellings.values() if len(names) > 1]:
        finding = (
            f"{len(groups):,} groups of item ids differ only in case, spaces or Unicode form,"
            f" and count separately. The first is {groups[0][:3]!a}."
        )
        yield Finding("note", "items", finding, "If a group is one item, send one spelling of its id.")

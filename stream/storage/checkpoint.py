"""The checkpoint: the small, fixed-size part of the state, which every transaction reads and rewrites.

It has one part for each area. `commit_lock` explains how its key also serializes the transactions.
"""

import secrets
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct, field

from unbait.stream.events.schema import DEFAULT_FEED

from .journal import START_ID

STATE_FORMAT = 2
RESTORE_MARKER = b"restoring"
"""The value of the checkpoint key until a restore has written every other key."""


class IncompatibleStateError(Exception):
    """Redis holds a state, or has a configuration, that this release must not use."""


class LogCheckpoint(Struct):
    offsets: dict[str, int] = {}
    """By partition, the offset of the first record that is not yet counted."""
    last_records: dict[str, tuple[int, int, int]] = {}
    """By Kafka partition, the offset, leader epoch and timestamp (ms) of the last counted record."""
    truncated_count: int = 0
    """The number of counted records that their partitions have since lost."""


class EventCounts(Struct):
    """The number of log records with each outcome."""

    counted: int = 0
    duplicate: int = 0
    rejected: int = 0
    missed: int = 0


class FactTotals(Struct):
    """Sums over all feeds and items, including deleted ones."""

    exposures: int = 0
    clicks: int = 0
    satisfied: int = 0


class FeedCheckpoint(Struct):
    names: list[str] = field(default_factory=lambda: [DEFAULT_FEED])
    deletion_count: int = 0
    generations: dict[str, int] = {}
    """For each feed that was created after a deletion, `deletion_count` at its creation."""


class HistoryCheckpoint(Struct):
    fact_count: int = 0
    """The number of facts ever appended to the training history."""
    first_page: int = 0
    """The number of the oldest retained page."""
    oldest_time: float | None = None
    """The event time of the oldest fact or archived row. Erasures do not update it."""
    newest_time: float | None = None
    backfilled_count: int = 0
    """The number of facts that were more than an hour older than `newest_time` when they were appended."""

    def get_span_seconds(self) -> float:
        """The event time that the history and the archive cover."""
        return (self.newest_time or 0) - (self.oldest_time or 0)


class ArchiveCheckpoint(Struct):
    first_page: int = 0
    end_page: int = 0
    """The queue of evicted facts has the pages from `first_page` up to, and excluding, this one."""
    queued_count: int = 0
    dropped_count: int = 0
    """The number of facts that were evicted while the queue was full."""
    is_overflowing: bool = False
    """Whether facts were dropped since the queue last shrank."""
    row_count: int = 0
    newest_time: float = 0
    """No row is newer."""
    revision: int = 0
    """It changes whenever rows, or facts in the queue, are rewritten or removed."""

    def renew_revision(self) -> None:
        """It is random, so that it does not repeat after Redis loses writes."""
        self.revision = secrets.randbits(53)


class ProfileCheckpoint(Struct):
    edit_count: int = 0
    """The number of commits that edited profiles."""
    erasure_count: int = 0
    """The number of commits that erased a user or facts of the history."""
    headline_change_count: int = 0
    """The number of times that a commit replaced an item's headline."""
    has_headline_events: bool = False
    """Whether any event has named a headline. Until one does, commits skip the headline counts."""


class TrainingCheckpoint(Struct):
    requested_count: int = 0
    """A training is due while this exceeds `started_count`."""
    started_count: int = 0
    """Also the number of the newest training."""
    last_start: tuple[float, int] | None = None
    """The Unix time and `history.fact_count` at the start of the newest training."""
    outcome_counts: dict[str, int] = {}
    """The number of finished trainings by outcome: promoted, declined or failed."""
    warm_start_write_count: int = 0
    """The number of commits that wrote the warm-start state. It orders them with erasures and backups."""


class ServedModelCheckpoint(Struct):
    version: int | None = None
    encoded_edit_count: int = 0
    """The value of `profiles.edit_count` up to which the model's vectors are current."""


class HoldoutPeriod(NamedTuple):
    share: float
    """The fraction of users who are held out."""
    first_fact: int
    """The value of `history.fact_count` when `share` took effect."""


class HoldoutCheckpoint(Struct):
    period: HoldoutPeriod | None = None
    """The period that the stored sums belong to."""
    sample_share: float = 1.0
    """See `HoldoutSums`."""
    appended_count: int = 0
    """The number of rows that were appended since the last merge."""


class SharedSettings(Struct):
    """Settings of the API processes that other processes need."""

    holdout: HoldoutPeriod = HoldoutPeriod(0.0, 0)
    kafka_intake: tuple[str, int] | None = None
    """The `topic` and `max_feeds` settings, for a command that writes directly to that topic."""


class Checkpoint(Struct):
    format: int = STATE_FORMAT
    """Every release reads this top-level key first, and refuses a later format."""
    journal_heads: dict[str, str] = {}
    """By journal, the id of its newest entry."""
    log: LogCheckpoint = field(default_factory=LogCheckpoint)
    events: EventCounts = field(default_factory=EventCounts)
    totals: FactTotals = field(default_factory=FactTotals)
    feeds: FeedCheckpoint = field(default_factory=FeedCheckpoint)
    history: HistoryCheckpoint = field(default_factory=HistoryCheckpoint)
    archive: ArchiveCheckpoint = field(default_factory=ArchiveCheckpoint)
    holdout: HoldoutCheckpoint = field(default_factory=HoldoutCheckpoint)
    profiles: ProfileCheckpoint = field(default_factory=ProfileCheckpoint)
    training: TrainingCheckpoint = field(default_factory=TrainingCheckpoint)
    served_model: ServedModelCheckpoint = field(default_factory=ServedModelCheckpoint)
    settings: SharedSettings = field(default_factory=SharedSettings)

    def get_journal_head(self, journal: str) -> str:
        """The id of the newest entry of `journal`, or START_ID if it has never had one."""
        return self.journal_heads.get(journal, START_ID)


def decode_checkpoint(encoded: bytes | None) -> Checkpoint:
    """Decode the value of the checkpoint key, in any readable format. None gives the initial checkpoint."""
    if encoded is None:
        return Checkpoint()
    if encoded == RESTORE_MARKER:
        raise IncompatibleStateError(
            "a restore into this Redis has not finished: wait for it, or run `unbait restore` again"
        )
    document = msgspec.json.decode(encoded)
    if (stored_format := document.get("format")) not in (1, STATE_FORMAT):
        raise IncompatibleStateError(
            f"Redis holds state in format {stored_format}, and this release reads formats up to"
            f" {STATE_FORMAT}: upgrade unbait"
        )
    return msgspec.convert(document if "log" in document else _nest_flat_document(document), Checkpoint)


_FLAT_KEYS_BY_PART = {
    "log": {"offsets": "offsets", "last_records": "last_records", "truncated_count": "truncated"},
    "feeds": {"names": "feeds", "deletion_count": "feed_deletions", "generations": "feed_generations"},
    "history": {"fact_count": "facts", "first_page": "first_page"},
    "profiles": {
        "edit_count": "edits",
        "erasure_count": "erasures",
        "headline_change_count": "retitles",
        "has_headline_events": "tests_headlines",
    },
    "training": {
        "requested_count": "trainings_wanted",
        "started_count": "trainings_started",
        "last_start": "last_training",
        "outcome_counts": "trainings",
    },
    "served_model": {"version": "model", "encoded_edit_count": "rescored"},
    "settings": {"holdout": "holdout", "kafka_intake": "kafka_intake"},
}


def _nest_flat_document(flat: dict[str, Any]) -> dict[str, Any]:
    """Upgrade the flat layout of format 1. The next commit stores the result, as STATE_FORMAT."""
    nested = {
        part: {name: flat[flat_key] for name, flat_key in flat_keys.items() if flat_key in flat}
        for part, flat_keys in _FLAT_KEYS_BY_PART.items()
    }
    return nested | {
        "journal_heads": flat.get("heads", {}),
        "events": flat.get("events", {}),
        "totals": flat.get("totals", {}),
    }

"""Commits a batch atomically: its counts, its deduplication keys and its offsets."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from unbait.stream.counting.batch import DecodedBatch
from unbait.stream.counting.feed_generations import apply_generations, strip_generations
from unbait.stream.counting.interaction_types import InteractionTypes
from unbait.stream.counting.rejected_record import RejectedRecord
from unbait.stream.counting.rules import apply_counting_rules
from unbait.stream.counting.visit_facts import select_joins
from unbait.stream.repositories.catalog.contexts import ContextWriter
from unbait.stream.repositories.catalog.erasure import drop_erased_facts, drop_erased_joins
from unbait.stream.repositories.catalog.feeds import create_feeds
from unbait.stream.repositories.catalog.profiles import apply_profile_edits
from unbait.stream.repositories.counts.counters import add_counts
from unbait.stream.repositories.counts.deduplication_window import DeduplicationWindow
from unbait.stream.repositories.counts.eviction_queue import wait_for_capacity
from unbait.stream.repositories.counts.headline_counts import add_headline_counts
from unbait.stream.repositories.counts.history import append_facts
from unbait.stream.repositories.counts.holdout_sums import add_holdout_sums
from unbait.stream.repositories.counts.rejects import record_rejects
from unbait.stream.repositories.counts.routing import route_facts
from unbait.stream.repositories.visits.seeding import mark_new_state, seed_visits
from unbait.stream.repositories.visits.writer import DEFAULT_STORE_BYTES, append_visits
from unbait.stream.storage.checkpoint import Checkpoint
from unbait.stream.storage.store import Store, Transaction

from .offset_guard import advance_offsets, continues_offsets


@dataclass(frozen=True)
class CountingOptions:
    half_life: float
    """Of the decayed counts, in seconds."""
    interaction_types: InteractionTypes = field(default_factory=InteractionTypes)
    window_seconds: float = 86_400
    """The length of the deduplication window."""
    max_window_keys: int = 16_000_000
    max_history_facts: int = 2_000_000
    max_feeds: int = 100
    visit_store_bytes: int = DEFAULT_STORE_BYTES


class BatchCommitter:
    def __init__(self, store: Store, options: CountingOptions) -> None:
        self._store, self._options = store, options
        self._window = DeduplicationWindow(store, options.window_seconds, options.max_window_keys)
        self._context_writer = ContextWriter()
        self.checkpoint = Checkpoint()
        """The checkpoint as of the last read or commit. The next batch starts at its offsets."""

    def refresh_state(self) -> None:
        """Catch up with other consumers' commits, or with a Redis that has lost writes."""
        seed_visits(self._store, self._options.visit_store_bytes)
        self.checkpoint = self._store.read_checkpoint()
        self._window.load_table(self.checkpoint)
        self._window.expire_keys()

    def commit_batch(self, batch: DecodedBatch) -> bool:
        """Count `batch` and return True, unless it no longer starts at the stored offsets. Idempotent."""
        wait_for_capacity(self._store, self.checkpoint.archive)
        self.checkpoint, is_counted = self._store.run_transaction(
            lambda transaction: (transaction.checkpoint, self._count_batch(transaction, batch))
        )
        return is_counted

    def _count_batch(self, transaction: Transaction, batch: DecodedBatch) -> bool:
        """The commit sequence. Every write is queued, and the store applies them all in one MULTI."""
        checkpoint, options = transaction.checkpoint, self._options

        # 1. Refuse a stale batch. After a rebalance, a lost reply or a failover, the caller reads again.
        if not continues_offsets(checkpoint, batch) or checkpoint.feeds.names != batch.known_feeds:
            return False

        # 2. Assign each fact to a feed, and to an entry of the context table.
        create_feeds(transaction, batch.feeds)
        raw_facts = apply_generations(route_facts(transaction, batch), checkpoint.feeds.generations)
        raw_facts = self._context_writer.admit_batch(transaction, raw_facts)

        # 3. Drop duplicates and apply the counting rules, against the keys of every earlier commit.
        table = self._window.load_table(checkpoint)
        result = apply_counting_rules(raw_facts, table)
        facts = strip_generations(result.facts, checkpoint.feeds.generations)

        # 4. Write the headline counts, the new keys, the profiles, and the counters.
        headline_keys = add_headline_counts(transaction, result.facts, raw_facts.id_table, table)
        self._window.append_keys(transaction, result, headline_keys)
        rewritten_items, edit_reasons = apply_profile_edits(transaction, raw_facts.edits)
        add_counts(transaction, facts, raw_facts.id_table, rewritten_items, options.half_life)

        # 5. Write the visitors' histories and the training history, which leave out erased visitors.
        facts = drop_erased_facts(transaction, facts)
        joins = drop_erased_joins(transaction, select_joins(raw_facts.joins, table))
        mark_new_state(transaction)
        append_visits(transaction, facts, joins, options.visit_store_bytes)
        add_holdout_sums(transaction, facts)
        append_facts(transaction, facts, options.max_history_facts)

        # 6. Record each event's outcome, and advance the offsets.
        _record_outcomes(transaction, batch, result.duplicate_count, edit_reasons)
        advance_offsets(checkpoint, batch)
        return True


def _record_outcomes(
    transaction: Transaction, batch: DecodedBatch, duplicate_count: int, edit_reasons: dict[int, str]
) -> None:
    """`edit_reasons` gives, by index in `batch.edit_records`, why the commit rejected a profile edit."""
    rejected_edits: list[RejectedRecord] = [
        replace(record, reason=edit_reasons.get(index, record.reason))
        for index, record in enumerate(batch.edit_records)
        if record.reason or index in edit_reasons
    ]
    rejects = sorted(batch.rejects + rejected_edits, key=lambda reject: (reject.partition, reject.offset))
    record_rejects(transaction, rejects)
    events = transaction.checkpoint.events
    events.counted += len(batch.raw_facts.id_keys) - duplicate_count - len(rejected_edits)
    events.duplicate += duplicate_count
    transaction.arrival_time = batch.oldest_arrival_time

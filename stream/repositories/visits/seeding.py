"""Fills the visit store of a state from format 1, which has none, from its training history."""

from functools import partial

from unbait.scoring.facts import EXPOSURE
from unbait.stream.counting.visit_facts import select_visit_facts
from unbait.stream.repositories.counts import history
from unbait.stream.storage.keys import VISIT_MARKERS
from unbait.stream.storage.store import Store, Transaction

from .buckets import RESPONSES
from .writer import build_fact_rows, split_buckets

_SEEDED = b"seeded"


def seed_visits(store: Store, store_bytes: int) -> None:
    """Store the responses in the training history, unless the visit store already covers it.

    It is one transaction, so a kill leaves it either complete or not started.
    """
    if _needs_seeding(store):
        store.run_transaction(partial(_write_responses, store_bytes=store_bytes))


def mark_new_state(transaction: Transaction) -> None:
    """Call it before a commit appends to the history. A state with no facts yet never needs seeding."""
    if not transaction.checkpoint.history.fact_count:
        transaction.put_rows(VISIT_MARKERS, {_SEEDED: b""})


def _needs_seeding(store: Store) -> bool:
    # The checkpoint is read first, so that the marker of a concurrent first commit is seen with its facts.
    return store.read_checkpoint().history.fact_count > 0 and store.read_rows(VISIT_MARKERS, [_SEEDED]) == [
        None
    ]


def _write_responses(transaction: Transaction, store_bytes: int) -> None:
    store = transaction.store
    if not _needs_seeding(store):
        return
    facts = history.read_facts(store)
    rows = build_fact_rows(*select_visit_facts(facts.compress(facts["kind"] != EXPOSURE)), transaction.now)
    for name, value in split_buckets(RESPONSES, rows, RESPONSES.get_capacity(store_bytes)):
        transaction.pipeline.set(store.make_key(name), value)
    transaction.put_rows(VISIT_MARKERS, {_SEEDED: b""})

"""The holdout's sums in Redis: one string of HOLDOUT_SUM rows, which each commit extends.

A commit that finds too many rows merges them. Until a commit has stored sums for the current holdout period,
they are computed from the history. That also seeds them from state of format 1.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from unbait.scoring.analysis.holdout_sums import HOLDOUT_SUM, HoldoutSums, merge_sums, sum_facts
from unbait.scoring.arrays import Mask, Records
from unbait.stream.storage.checkpoint import Checkpoint, HoldoutCheckpoint
from unbait.stream.storage.keys import HOLDOUT_SUMS
from unbait.stream.storage.store import Store, Transaction

from . import history

MAX_USER_ROWS = 50_000
"""After a merge. A user has one row for each feed."""


def add_holdout_sums(transaction: Transaction, facts: Records) -> None:
    """Add `facts`, which the history does not hold yet. It costs nothing while no user is held out."""
    store, checkpoint = transaction.store, transaction.checkpoint
    state, period = checkpoint.holdout, checkpoint.settings.holdout
    if not period.share:
        if state.period:
            transaction.pipeline.unlink(store.make_key(HOLDOUT_SUMS))
            checkpoint.holdout = HoldoutCheckpoint()
        return
    rows = sum_facts(facts, period.share)
    if state.period != period or state.appended_count + len(rows) > MAX_USER_ROWS:
        stored = _read_sums(store, checkpoint)
        _store_sums(transaction, HoldoutSums(np.concatenate([stored.rows, rows]), stored.sample_share))
    elif len(rows):
        transaction.pipeline.append(store.make_key(HOLDOUT_SUMS), rows.tobytes())
        state.appended_count += len(rows)


def read_holdout_sums(store: Store) -> HoldoutSums:
    """The sums of the current holdout period, with rows that are not yet merged."""
    while True:
        checkpoint = store.read_checkpoint()
        sums, latest = _read_sums(store, checkpoint), store.read_checkpoint().holdout
        if (latest.period, latest.sample_share) == (
            checkpoint.holdout.period,
            checkpoint.holdout.sample_share,
        ):
            return sums


def erase_holdout_sums(store: Store, select: Callable[[Records], Mask]) -> None:
    """Delete the rows for which the mask that `select` returns is True. Erase the history first."""
    store.run_transaction(partial(_erase_rows, select=select))


def _erase_rows(transaction: Transaction, select: Callable[[Records], Mask]) -> None:
    rows = _read_rows(transaction.store)
    if (is_selected := select(rows)).any():
        transaction.pipeline.set(
            transaction.store.make_key(HOLDOUT_SUMS), rows.compress(~is_selected).tobytes()
        )
        transaction.checkpoint.profiles.erasure_count += 1


def _read_sums(store: Store, checkpoint: Checkpoint) -> HoldoutSums:
    if (period := checkpoint.settings.holdout) == checkpoint.holdout.period:
        return HoldoutSums(_read_rows(store), checkpoint.holdout.sample_share)
    return HoldoutSums(sum_facts(history.read_facts(store, period.first_fact), period.share))


def _read_rows(store: Store) -> Records:
    return np.frombuffer(store.redis.get(store.make_key(HOLDOUT_SUMS)) or b"", HOLDOUT_SUM)


def _store_sums(transaction: Transaction, sums: HoldoutSums) -> None:
    merged, checkpoint = merge_sums(sums, MAX_USER_ROWS), transaction.checkpoint
    transaction.pipeline.set(transaction.store.make_key(HOLDOUT_SUMS), merged.rows.tobytes())
    checkpoint.holdout = HoldoutCheckpoint(checkpoint.settings.holdout, merged.sample_share)

"""The model registry: stages a trained model, then promotes or discards it, and deletes old versions.

Every write is fenced by the trainer's lease. `service.trainer.promotion` decides which model is promoted.
"""

from collections.abc import Callable
from functools import partial
from itertools import batched, compress
from typing import NamedTuple

import msgspec
import numpy as np

from unbait.scoring.arrays import Keys, Mask
from unbait.scoring.model import ModelArtifact
from unbait.stream.events.hashing import decode_keys, encode_keys
from unbait.stream.repositories.catalog.erasure import read_erasure_times
from unbait.stream.storage import keys
from unbait.stream.storage.lease import Lease, LeaseLostError
from unbait.stream.storage.store import ROWS_PER_COMMAND, Store, Transaction

from .embeddings import encode_vectors
from .trainings import TrainingRecord, append_training_record, has_training_ended, is_training_in_progress
from .versions import (
    ModelVersion,
    delete_version,
    list_versions,
    load_held_version,
    save_version,
    set_served_version,
)


class StagedModel(NamedTuple):
    version: ModelVersion
    model: ModelArtifact
    started_at: float
    """The Unix time at which its training started. Users who were erased since then are left out."""
    erasure_count: int
    """The checkpoint's count before its training read anything."""

    def find_erased_users(self, transaction: Transaction, user_keys: Keys) -> Mask:
        """Return which of `user_keys` have been erased since the training started."""
        if transaction.checkpoint.profiles.erasure_count == self.erasure_count:
            return np.zeros(len(user_keys), bool)
        return read_erasure_times(transaction.store, user_keys) >= self.started_at


class ServedVersion(NamedTuple):
    version: int | None
    is_held: bool
    """Whether a rollback holds it."""


def stage_model(store: Store, lease: Lease, staged: StagedModel, encoder: bytes) -> None:
    """Write the `encoder` and the embeddings, in several transactions. Nothing reads them until promotion.

    Raises LeaseLostError if another trainer has taken over.
    """
    version = staged.version.version

    def write_encoder(transaction: Transaction) -> None:
        _check_in_progress(transaction, version)
        delete_version(transaction, version)  # A restore or a failover can cause a version to be reused.
        transaction.pipeline.set(store.make_key(keys.make_encoder_key(version)), encoder)

    def write_embeddings(table: str, rows: dict[bytes, bytes], transaction: Transaction) -> None:
        _check_in_progress(transaction, version)
        if table == keys.USERS:
            is_erased = staged.find_erased_users(transaction, decode_keys(rows))
            rows = dict(compress(rows.items(), ~is_erased))
        if rows:
            transaction.pipeline.hset(store.make_key(keys.get_vectors_table(version, table)), mapping=rows)

    store.run_transaction(write_encoder, lease.apply_fence)
    for table, embeddings in ((keys.ITEMS, staged.model.items), (keys.USERS, staged.model.users)):
        for rows in batched(encode_vectors(embeddings).items(), ROWS_PER_COMMAND, strict=False):
            store.run_transaction(partial(write_embeddings, table, dict(rows)), lease.apply_fence)


def promote_model(
    store: Store,
    lease: Lease,
    staged: StagedModel,
    record: TrainingRecord,
    find_decline_reason: Callable[[ServedVersion], str | None],
    max_versions: int,
) -> TrainingRecord:
    """Atomically serve `staged`, store `record` and delete all but the newest `max_versions` versions.

    `find_decline_reason` runs inside the transaction. If it returns a reason, the model is discarded and
    the training is recorded as declined for that reason. Returns the resulting record.
    """

    def promote(transaction: Transaction) -> TrainingRecord:
        if has_training_ended(store, record.training):  # The commit is repeated if its reply was lost.
            return record
        is_held = load_held_version(transaction) is not None
        if reason := find_decline_reason(ServedVersion(transaction.checkpoint.served_model.version, is_held)):
            declined = msgspec.structs.replace(record, promoted=False, reason=reason)
            _discard_training(transaction, declined)
            return declined
        _check_in_progress(transaction, record.training)
        _delete_erased_users(transaction, staged)
        save_version(transaction, staged.version)
        set_served_version(transaction, staged.version)
        for old_version in sorted({staged.version.version, *list_versions(store)})[:-max_versions]:
            delete_version(transaction, old_version)
        append_training_record(transaction, record)
        return record

    return store.run_transaction(promote, lease.apply_fence)


def discard_training(store: Store, lease: Lease, record: TrainingRecord) -> None:
    """Store the `record` of a declined or failed training, and delete whatever it staged.

    Does nothing if that training already has a record.
    """

    def discard(transaction: Transaction) -> None:
        if not has_training_ended(store, record.training):
            _discard_training(transaction, record)

    store.run_transaction(discard, lease.apply_fence)


def delete_orphaned_models(store: Store, lease: Lease) -> None:
    """Delete the encoders and embeddings of versions that are neither retained nor being trained."""
    matches = map(keys.MODEL_KEY_PATTERN.fullmatch, store.scan_key_names(keys.MODEL_KEY_GLOB))
    stored_versions = {int(match[1] or match[2]) for match in matches if match}

    def delete_orphans(transaction: Transaction) -> None:
        for version in stored_versions - list_versions(store):
            if not is_training_in_progress(transaction, version):
                delete_version(transaction, version)

    if stored_versions:
        store.run_transaction(delete_orphans, lease.apply_fence)


def _discard_training(transaction: Transaction, record: TrainingRecord) -> None:
    append_training_record(transaction, record)
    delete_version(transaction, record.training)


def _delete_erased_users(transaction: Transaction, staged: StagedModel) -> None:
    user_keys = staged.model.users.keys
    erased_keys = user_keys[staged.find_erased_users(transaction, user_keys)]
    transaction.delete_rows(
        keys.get_vectors_table(staged.version.version, keys.USERS), encode_keys(erased_keys)
    )


def _check_in_progress(transaction: Transaction, number: int) -> None:
    """The fence is not sufficient: this trainer may have lost the lease to another and then regained it."""
    if not is_training_in_progress(transaction, number):
        raise LeaseLostError(f"training {number} was ended by another trainer")

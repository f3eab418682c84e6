"""Training requests, the number of the current training, and a record of each finished one."""

from typing import Any

import msgspec

from unbait.stream.storage import keys
from unbait.stream.storage.checkpoint import Checkpoint
from unbait.stream.storage.lease import Lease, is_lease_held
from unbait.stream.storage.store import Store, Transaction

MAX_TRAINING_RECORDS = 50


class TrainingRecord(msgspec.Struct):
    """A row of the TRAININGS table. The field names are both stored and served as JSON."""

    training: int
    """The training number. A promoted model has it as its version."""
    promoted: bool
    reason: str
    finished: float
    """Unix time."""
    seconds: float = 0
    """The duration of the training."""
    failed: bool = False
    report: dict[str, Any] = {}


decode_training_record = msgspec.json.Decoder(TrainingRecord).decode


def request_training(store: Store) -> int:
    """Request one training after those that have started, and return its number."""

    def store_request(transaction: Transaction) -> int:
        training = transaction.checkpoint.training
        training.requested_count = training.started_count + 1
        return training.requested_count

    return store.run_transaction(store_request)


def claim_next_training(store: Store, lease: Lease, observed: Checkpoint) -> int | None:
    """Mark the next training as started, and return its number.

    Returns None if the `observed` checkpoint is stale. A later request may concern profile edits that the
    caller has not read yet, and a change of the served version would give the training the wrong incumbent.
    """

    def claim(transaction: Transaction) -> int | None:
        checkpoint, training = transaction.checkpoint, transaction.checkpoint.training
        if (
            training.started_count != observed.training.started_count
            or training.requested_count != observed.training.requested_count
            or checkpoint.served_model.version != observed.served_model.version
        ):
            return None
        training.started_count += 1
        training.last_start = transaction.now, checkpoint.history.fact_count
        return training.started_count

    return store.run_transaction(claim, lease.apply_fence)


def is_trainer_running(store: Store) -> bool:
    """Whether any process holds the trainer lease in `store`."""
    return is_lease_held(store, keys.TRAINER_LEASE)


def has_training_ended(store: Store, number: int) -> bool:
    """Whether `store` has a record of training `number`."""
    return store.read_rows(keys.TRAININGS, [b"%d" % number]) != [None]


def load_latest_training(store: Store) -> TrainingRecord | None:
    """Return the record with the highest training number, or None if no training has ended."""
    records = (decode_training_record(row) for _, row in store.scan_rows(keys.TRAININGS))
    return max(records, key=lambda record: record.training, default=None)


def is_training_in_progress(transaction: Transaction, number: int) -> bool:
    """Whether training `number` is the newest, and has not ended."""
    is_newest = transaction.checkpoint.training.started_count == number
    return is_newest and not has_training_ended(transaction.store, number)


def append_training_record(transaction: Transaction, record: TrainingRecord) -> None:
    """Store `record`, count its outcome, and delete the record that exceeds MAX_TRAINING_RECORDS."""
    transaction.put_rows(keys.TRAININGS, {b"%d" % record.training: msgspec.json.encode(record)})
    transaction.delete_rows(keys.TRAININGS, [b"%d" % (record.training - MAX_TRAINING_RECORDS)])
    outcome = "failed" if record.failed else "promoted" if record.promoted else "declined"
    outcome_counts = transaction.checkpoint.training.outcome_counts
    outcome_counts[outcome] = outcome_counts.get(outcome, 0) + 1

"""Stores the settings of the API processes that other processes read from `Checkpoint.settings`."""

from unbait.stream.storage.checkpoint import HoldoutPeriod
from unbait.stream.storage.store import Store, Transaction


def save_holdout_share(store: Store, share: float) -> None:
    """Start a new holdout period if `share` has changed, because earlier facts belong to other arms."""

    def start_period(transaction: Transaction) -> None:
        checkpoint = transaction.checkpoint
        checkpoint.settings.holdout = HoldoutPeriod(share, checkpoint.history.fact_count)

    if store.read_checkpoint().settings.holdout.share != share:
        store.run_transaction(start_period)


def save_kafka_intake(store: Store, kafka_intake: tuple[str, int] | None) -> None:
    """`kafka_intake` is the `topic` and `max_feeds` settings, or None with the embedded log."""

    def save(transaction: Transaction) -> None:
        transaction.checkpoint.settings.kafka_intake = kafka_intake

    if store.read_checkpoint().settings.kafka_intake != kafka_intake:
        store.run_transaction(save)

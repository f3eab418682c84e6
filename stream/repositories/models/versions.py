"""The stored form of a model version: its row in MODELS, its encoder and its embedding tables."""

from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from unbait.scoring.model import ModelArtifact
from unbait.stream.storage.keys import ITEMS, MODELS, USERS, get_vectors_table, make_encoder_key
from unbait.stream.storage.lease import Lease
from unbait.stream.storage.store import Store, Transaction

from .embeddings import load_embeddings


class ModelVersion(msgspec.Struct):
    """A row of the MODELS table."""

    version: int
    """The number of the training that produced it."""
    trained_at: float = msgspec.field(name="trained")
    last_edit: int = msgspec.field(name="edits")
    """The profile edit count up to which its embeddings were current when it was promoted."""
    report: dict[str, Any]
    header: bytes
    reference: list[float]
    """The mean item embedding."""
    held_since: float | None = None
    """The Unix time of the rollback to it. While the served version has one, no model is promoted."""

    def to_model(self) -> ModelArtifact:
        """Return the model with empty embedding tables."""
        return replace(ModelArtifact.from_header(self.header), reference=np.array(self.reference, np.float32))

    def to_summary(self) -> dict[str, Any]:
        return {**self.report, "version": self.version, "trained": self.trained_at}


decode_version = msgspec.json.Decoder(ModelVersion).decode


def load_version(store: Store, version: int) -> ModelVersion | None:
    """Returns None if `version` is not retained."""
    [row] = store.read_rows(MODELS, [b"%d" % version])
    return decode_version(row) if row else None


def list_versions(store: Store) -> set[int]:
    """Return the numbers of the model versions in `store`."""
    return {int(name) for name, _ in store.scan_rows(MODELS)}


def load_model(store: Store, version: ModelVersion) -> ModelArtifact:
    """Return the model with its embedding tables."""
    items, users = (load_embeddings(store, version.version, table) for table in (ITEMS, USERS))
    return replace(version.to_model(), items=items, users=users)


def load_encoder(store: Store, version: int) -> bytes:
    """Return the serialized encoder. Raises LookupError if `version` is not retained."""
    if (encoder := store.redis.get(store.make_key(make_encoder_key(version)))) is None:
        raise LookupError(f"Redis has no encoder for model version {version}")
    return encoder


def save_reference(store: Store, lease: Lease, version: int, reference: list[float]) -> None:
    """Replace the `reference` of `version`, unless that version has been deleted."""

    def write_reference(transaction: Transaction) -> None:
        if stored := load_version(store, version):
            save_version(transaction, msgspec.structs.replace(stored, reference=reference))

    store.run_transaction(write_reference, lease.apply_fence)


def load_held_version(transaction: Transaction) -> ModelVersion | None:
    """Return the served version if a rollback holds it."""
    number = transaction.checkpoint.served_model.version
    version = None if number is None else load_version(transaction.store, number)
    return version if version and version.held_since is not None else None


def save_version(transaction: Transaction, version: ModelVersion) -> None:
    """Queue the metadata of `version` in `transaction`."""
    transaction.put_rows(MODELS, {b"%d" % version.version: msgspec.json.encode(version)})


def set_served_version(transaction: Transaction, version: ModelVersion) -> None:
    """The trainer then encodes the profiles that were edited after `version.last_edit`."""
    served = transaction.checkpoint.served_model
    served.version, served.encoded_edit_count = version.version, version.last_edit


def delete_version(transaction: Transaction, version: int) -> None:
    """Queue the deletion of model `version`, with its encoder and vectors, in `transaction`."""
    transaction.delete_rows(MODELS, [b"%d" % version])
    for name in (make_encoder_key(version), *(get_vectors_table(version, table) for table in (ITEMS, USERS))):
        transaction.pipeline.unlink(transaction.store.make_key(name))

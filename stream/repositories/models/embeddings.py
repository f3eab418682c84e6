"""The embedding tables of each model version: their encoding, and their updates between trainings."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from unbait.scoring.model import EmbeddingTable, decode_stored_vector, to_storage_dtype
from unbait.stream.events.hashing import decode_keys, encode_keys, hash_ids
from unbait.stream.storage.keys import ITEMS, USERS, get_vectors_table
from unbait.stream.storage.lease import Lease
from unbait.stream.storage.store import Store, Transaction


def encode_vectors(embeddings: EmbeddingTable) -> dict[bytes, bytes]:
    """Return one Redis row for each key of `embeddings`."""
    vectors = map(np.ndarray.tobytes, to_storage_dtype(embeddings.values))
    return dict(zip(encode_keys(embeddings.keys), vectors, strict=True))


def decode_vectors(rows: Mapping[bytes, bytes | None]) -> EmbeddingTable:
    """The inverse of `encode_vectors`. A row whose value is None was deleted, and is skipped."""
    existing = {name: value for name, value in rows.items() if value is not None}
    if not existing:
        return EmbeddingTable()
    values = decode_stored_vector(b"".join(existing.values()))
    return EmbeddingTable(decode_keys(existing), values.reshape(len(existing), len(values) // len(existing)))


def load_embeddings(store: Store, version: int, profile_table: str) -> EmbeddingTable:
    """`profile_table` is ITEMS or USERS."""
    return decode_vectors(dict(store.scan_rows(get_vectors_table(version, profile_table))))


def save_item_embeddings(store: Store, lease: Lease, version: int, embeddings: EmbeddingTable) -> None:
    """Does nothing if `version` is no longer served."""
    rows = encode_vectors(embeddings)

    def write_rows(transaction: Transaction) -> None:
        if transaction.checkpoint.served_model.version == version:
            transaction.put_rows(get_vectors_table(version, ITEMS), rows)

    store.run_transaction(write_rows, lease.apply_fence)


def update_user_embeddings(
    store: Store,
    lease: Lease,
    version: int,
    user_ids: Sequence[bytes],
    encode_users: Callable[[list[int], EmbeddingTable], EmbeddingTable],
) -> None:
    """Store the embeddings that `encode_users` returns. Does nothing if `version` is no longer served.

    `encode_users` gets the id hashes of those `user_ids` that still have a profile, and the stored
    embeddings. Both are read inside the transaction, so that a concurrent erasure is not undone.
    """
    table, user_keys = get_vectors_table(version, USERS), hash_ids([id.decode() for id in user_ids])
    row_names = encode_keys(user_keys)

    def write_rows(transaction: Transaction) -> None:
        if transaction.checkpoint.served_model.version != version:
            return
        stored = decode_vectors(dict(zip(row_names, store.read_rows(table, row_names), strict=True)))
        profiles = store.read_rows(USERS, user_ids)
        existing_keys = [key for key, profile in zip(user_keys.tolist(), profiles, strict=True) if profile]
        transaction.put_rows(table, encode_vectors(encode_users(existing_keys, stored)))

    store.run_transaction(write_rows, lease.apply_fence)


def advance_encoded_edit_count(store: Store, lease: Lease, version: int, previous: int, new: int) -> None:
    """Compare and set: if `version` is still served with the `previous` count, store the `new` one."""

    def advance(transaction: Transaction) -> None:
        served = transaction.checkpoint.served_model
        if (served.version, served.encoded_edit_count) == (version, previous):
            served.encoded_edit_count = new

    store.run_transaction(advance, lease.apply_fence)

"""The state from which the next training starts. Only that of the newest promoted model is stored.

It is a header, per-user rows and the remaining bytes. The last two are in shards, so that no command is large
and erasing a user rewrites one shard. The header is deleted first and written last, so an interrupted save
leaves no state, and the next training starts from nothing.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from unbait.scoring.arrays import Keys, Mask, Records
from unbait.stream.storage.keys import make_warm_start_key
from unbait.stream.storage.store import Fence, Store, Transaction

_SHARD_COUNT = 64
_HEADER = "header"
_BYTES_PER_TRANSACTION = 4 << 20


class WarmStartHeader(msgspec.Struct):
    """The counts are those of the checkpoint when the training of `version` started."""

    version: int
    fact_count: int
    backfilled_count: int
    feed_deletion_count: int


class _Shard(NamedTuple):
    user_keys: bytes = b""
    rows: bytes = b""


def save_warm_start(
    store: Store,
    header: WarmStartHeader,
    state: bytes,
    user_rows: Records,
    find_erased: Callable[[Transaction, Keys], Mask],
    fence: Fence,
) -> None:
    """Replace the stored state. `user_rows` have a key in `user`, and `find_erased` selects those to omit."""
    shard_indexes = (user_rows["user"] % _SHARD_COUNT).astype(np.uint8)
    chunk_size = len(state) // _SHARD_COUNT + 1

    def write_shards(transaction: Transaction, shards: Sequence[int]) -> None:
        transaction.pipeline.unlink(_make_key(store, _HEADER))
        for shard in shards:
            chunk = state[shard * chunk_size : (shard + 1) * chunk_size]
            transaction.pipeline.set(_make_key(store, f"state:{shard}"), chunk)
            rows = user_rows.compress(shard_indexes == shard)
            _write_shard(transaction, shard, rows["user"], rows, find_erased(transaction, rows["user"]))
        if shards[-1] == _SHARD_COUNT - 1:
            transaction.pipeline.set(_make_key(store, _HEADER), msgspec.msgpack.encode(header))
        transaction.checkpoint.training.warm_start_write_count += 1

    transaction_count = min((len(state) + user_rows.nbytes) // _BYTES_PER_TRANSACTION + 1, _SHARD_COUNT)
    for shards in np.array_split(np.arange(_SHARD_COUNT), transaction_count):
        store.run_transaction(partial(write_shards, shards=shards.tolist()), fence)


def load_warm_start_header(store: Store) -> WarmStartHeader | None:
    """Returns None if no complete state is stored."""
    encoded = store.redis.get(_make_key(store, _HEADER))
    return msgspec.msgpack.decode(encoded, type=WarmStartHeader) if encoded else None


def load_warm_start_bytes(store: Store) -> tuple[bytes, bytes]:
    """The saved `state`, and the bytes of the per-user rows in no particular order."""
    state = b"".join(
        store.redis.get(_make_key(store, f"state:{shard}")) or b"" for shard in range(_SHARD_COUNT)
    )
    return state, b"".join(_read_shard(store, shard).rows for shard in range(_SHARD_COUNT))


def erase_warm_start_users(transaction: Transaction, user_keys: Keys) -> None:
    """Queue the deletion of the rows of `user_keys` in `transaction`."""
    for shard in set((user_keys % _SHARD_COUNT).tolist()):
        stored = _read_shard(transaction.store, shard)
        stored_keys = np.frombuffer(stored.user_keys, np.uint64)
        if (is_erased := np.isin(stored_keys, user_keys)).any():
            rows = np.frombuffer(stored.rows, f"V{len(stored.rows) // len(stored_keys)}")
            _write_shard(transaction, shard, stored_keys, rows, is_erased)


def _write_shard(
    transaction: Transaction, shard: int, user_keys: Keys, rows: Records, is_erased: Mask
) -> None:
    value = _Shard(user_keys[~is_erased].tobytes(), rows.compress(~is_erased).tobytes())
    transaction.pipeline.set(_make_key(transaction.store, f"users:{shard}"), msgspec.msgpack.encode(value))


def _read_shard(store: Store, shard: int) -> _Shard:
    encoded = store.redis.get(_make_key(store, f"users:{shard}"))
    return msgspec.msgpack.decode(encoded, type=_Shard) if encoded else _Shard()


def _make_key(store: Store, part: str) -> str:
    return store.make_key(make_warm_start_key(part))

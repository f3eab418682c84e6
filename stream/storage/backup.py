"""Exports and restores the state as plain write commands, which any version of Redis or Valkey accepts."""

from collections.abc import Iterable, Iterator
from itertools import batched, chain
from typing import Literal

from msgspec import Struct

from . import keys
from .checkpoint import RESTORE_MARKER, IncompatibleStateError, decode_checkpoint
from .store import Store

_OMITTED_PREFIXES = (keys.LEASE_PREFIX, keys.PUBLISHED_FEED_PREFIX)
"""Running processes recreate these keys."""
_EXPORTED_LAST = {keys.EMBEDDED_LOG, keys.EMBEDDED_LOG_END, keys.CHECKPOINT}
_MEMBERS_PER_CHUNK = 1000
_STREAM_PAGE_SIZE = 64


class BackupChunk(Struct, array_like=True):
    """A command that writes all or part of one key."""

    key: str
    """Without the prefix."""
    command: Literal["SET", "HSET", "SADD", "ZADD", "XADD"]
    arguments: list[bytes]


def export_state(store: Store) -> Iterator[BackupChunk]:
    """Every key, with the checkpoint last. Consume it inside `read_consistent_snapshot`."""
    for name in sorted(_scan_persistent_keys(store) - _EXPORTED_LAST):
        yield from _export_key(store, name)
    # Events still arrive, so the embedded log is exported only up to its current end.
    if log_end := store.redis.hgetall(store.make_key(keys.EMBEDDED_LOG_END)):
        last_id = b"%s-%s" % (log_end[b"records"], log_end[b"bytes"])
        yield from _export_stream(store, keys.EMBEDDED_LOG, last_id)
        yield BackupChunk(keys.EMBEDDED_LOG_END, "HSET", list(chain.from_iterable(log_end.items())))
    yield BackupChunk(keys.CHECKPOINT, "SET", [store.redis.get(store.make_key(keys.CHECKPOINT)) or b""])


def restore_state(store: Store, chunks: Iterable[BackupChunk]) -> None:
    """Write `chunks` to an empty prefix, or to one whose restore was interrupted.

    No process can open the state until the last chunk, the checkpoint, is written.
    """
    client, checkpoint_key = store.redis, store.make_key(keys.CHECKPOINT)
    existing_names = _scan_persistent_keys(store)
    if existing_names and client.get(checkpoint_key) != RESTORE_MARKER:
        raise IncompatibleStateError(
            f"Redis already holds state under the prefix `{store.prefix}`:"
            " restore to another `data_dir` or `prefix`"
        )
    client.set(checkpoint_key, RESTORE_MARKER)
    for name in existing_names - {keys.CHECKPOINT}:
        client.unlink(store.make_key(name))
    for chunk in chunks:
        if chunk.key == keys.CHECKPOINT:
            decode_checkpoint(chunk.arguments[0])  # Raises for an unknown format.
        client.execute_command(chunk.command, store.make_key(chunk.key), *chunk.arguments)


def _scan_persistent_keys(store: Store) -> set[str]:
    return {name for name in store.scan_key_names() if not name.startswith(_OMITTED_PREFIXES)}


def _export_key(store: Store, name: str) -> Iterator[BackupChunk]:
    client, key = store.redis, store.make_key(name)
    match client.type(key):
        case b"hash":
            for rows in batched(store.scan_rows(name), _MEMBERS_PER_CHUNK, strict=False):
                yield BackupChunk(name, "HSET", list(chain.from_iterable(rows)))
        case b"set":
            members = client.sscan_iter(key, count=_MEMBERS_PER_CHUNK)
            for chunk in batched(members, _MEMBERS_PER_CHUNK, strict=False):
                yield BackupChunk(name, "SADD", list(chunk))
        case b"zset":
            scored_members = client.zscan_iter(key, count=_MEMBERS_PER_CHUNK, score_cast_func=bytes)
            for pairs in batched(scored_members, _MEMBERS_PER_CHUNK, strict=False):
                yield BackupChunk(name, "ZADD", [part for member, score in pairs for part in (score, member)])
        case b"stream":
            newest_entries = client.xrevrange(key, count=1)
            yield from _export_stream(store, name, newest_entries[0][0] if newest_entries else b"0-0")
        case b"string" if (value := client.get(key)) is not None:
            yield BackupChunk(name, "SET", [value])


def _export_stream(store: Store, name: str, last_id: bytes) -> Iterator[BackupChunk]:
    min_id = b"-"
    while page := store.redis.xrange(store.make_key(name), min_id, last_id, _STREAM_PAGE_SIZE):
        for entry_id, fields in page:
            yield BackupChunk(name, "XADD", [entry_id, *chain.from_iterable(fields.items())])
        min_id = b"(" + page[-1][0]

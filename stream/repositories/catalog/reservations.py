"""Reserves space in profiles for edits that intake has accepted and that are still in the log.

A reservation is a member of one sorted set: a prefix that identifies the profile, then the edit's field
sizes. Intake adds it before the append, and includes it when it checks later edits. The consumer merges a
reserved edit even over a limit, and removes the member in the same commit. Intake therefore needs no
transaction, and never contends with counting.
"""

from collections.abc import Iterable, Sequence
from itertools import batched

import msgspec

from unbait.stream.events.hashing import hash_id
from unbait.stream.profiles.limits import FieldSizes, ProfileSize, measure_fields
from unbait.stream.profiles.profile import Profile, ProfileEdit, decode_profile
from unbait.stream.storage.client_types import RedisClient, RedisPipeline
from unbait.stream.storage.keys import ITEMS, RESERVATIONS, RESERVATIONS_LEASE, USERS
from unbait.stream.storage.lease import hold_lock
from unbait.stream.storage.store import ROWS_PER_COMMAND, Store, Transaction

_PREFIX_BYTES = 9
_PREFIXES_PER_CALL = 1000
_TTL_SECONDS = 7 * 86_400
"""The expiry removes the members of a process that died before its append."""
_READ_BY_PREFIX_SCRIPT = """
local members = {}
for _, prefix in ipairs(ARGV) do
  for _, member in ipairs(redis.call('ZRANGEBYLEX', KEYS[1], '[' .. prefix, '[' .. prefix .. '\\255')) do
    members[#members + 1] = member
  end
end
return members
"""


def reserve_edits(store: Store, edits: Sequence[ProfileEdit]) -> tuple[dict[int, str], dict[int, bytes]]:
    """Returns, by index in `edits`, the reason for each edit over a limit, and each member that was added."""
    measured_edits = [
        (index, edit, _make_prefix(edit), field_sizes)
        for index, edit in enumerate(edits)
        if (field_sizes := measure_fields(edit.values, edit.is_item))
    ]
    if not measured_edits:
        return {}, {}
    reasons, added_members = {}, {}
    with hold_lock(store, RESERVATIONS_LEASE):
        sizes, members = _read_profile_sizes(store, {prefix: edit for _, edit, prefix, _ in measured_edits})
        for index, edit, prefix, field_sizes in measured_edits:
            if reason := sizes[prefix].check_edit(edit, field_sizes):
                reasons[index] = reason
                continue
            sizes[prefix].apply_edit(edit, field_sizes)
            if (member := prefix + msgspec.msgpack.encode(field_sizes)) not in members:
                members.add(member)
                added_members[index] = member
        _add_members(store, added_members.values())
    return reasons, added_members


def cancel_reservations(store: Store, members: Iterable[bytes]) -> None:
    """Remove `members`, which `reserve_edits` returned, after their append has failed."""
    _remove_members(store.redis, store.make_key(RESERVATIONS), members)


def is_reserved(store: Store, edit: ProfileEdit) -> bool:
    """Whether intake has reserved room for `edit`."""
    return store.redis.zscore(store.make_key(RESERVATIONS), _make_member(edit)) is not None


def release_reservations(transaction: Transaction, edits: Sequence[ProfileEdit]) -> None:
    """Remove the reservations of `edits` in the commit that applies them."""
    key = transaction.store.make_key(RESERVATIONS)
    if transaction.store.redis.exists(key):
        _remove_members(transaction.pipeline, key, map(_make_member, edits))


def _read_profile_sizes(
    store: Store, edits_by_prefix: dict[bytes, ProfileEdit]
) -> tuple[dict[bytes, ProfileSize], set[bytes]]:
    """By prefix, the size of each profile including its reservations; and those reservations' members."""
    # The members are read first, so an edit that is committed concurrently is seen at least once.
    members = {
        member
        for prefixes in batched(edits_by_prefix, _PREFIXES_PER_CALL, strict=False)
        for member in store.redis.eval(_READ_BY_PREFIX_SCRIPT, 1, store.make_key(RESERVATIONS), *prefixes)
    }
    sizes = {}
    for table, is_item in ((ITEMS, True), (USERS, False)):
        row_names = {
            prefix: edit.subject_id.encode()
            for prefix, edit in edits_by_prefix.items()
            if edit.is_item == is_item
        }
        for prefix, value in zip(row_names, store.read_rows(table, list(row_names.values())), strict=True):
            sizes[prefix] = ProfileSize(decode_profile(value) if value else Profile(), is_item)
    for member in members:
        field_sizes = msgspec.msgpack.decode(member[_PREFIX_BYTES:], type=FieldSizes)
        sizes[member[:_PREFIX_BYTES]].reserve_fields(field_sizes)
    return sizes, members


def _add_members(store: Store, members: Iterable[bytes]) -> None:
    key = store.make_key(RESERVATIONS)
    with store.redis.pipeline(transaction=False) as pipeline:
        for chunk in batched(members, ROWS_PER_COMMAND, strict=False):
            pipeline.zadd(key, dict.fromkeys(chunk, 0))
        pipeline.expire(key, _TTL_SECONDS)
        pipeline.execute()


def _remove_members(client: RedisClient | RedisPipeline, key: str, members: Iterable[bytes]) -> None:
    for chunk in batched(members, ROWS_PER_COMMAND, strict=False):
        client.zrem(key, *chunk)


def _make_prefix(edit: ProfileEdit) -> bytes:
    return (hash_id(edit.subject_id) << 1 | edit.is_item).to_bytes(_PREFIX_BYTES)


def _make_member(edit: ProfileEdit) -> bytes:
    return _make_prefix(edit) + msgspec.msgpack.encode(measure_fields(edit.values, edit.is_item))

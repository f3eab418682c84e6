"""Applies a batch's `item` and `user` events to the stored profiles."""

from collections import Counter

import msgspec

from unbait.stream.events.hashing import hash_ids
from unbait.stream.profiles.limits import (
    MAX_PROFILE_BYTES,
    MAX_PROFILE_FIELDS,
    ProfileSize,
    extract_takedown,
    measure_fields,
)
from unbait.stream.profiles.profile import Profile, ProfileEdit, decode_profile
from unbait.stream.repositories.editorial import audit
from unbait.stream.storage.keys import ITEMS, USERS
from unbait.stream.storage.store import Store, Transaction

from .erasure import read_erasure_times
from .reservations import is_reserved, release_reservations


def apply_profile_edits(
    transaction: Transaction, edits: list[ProfileEdit]
) -> tuple[dict[bytes, Profile], dict[int, str]]:
    """Merge `edits` into their profiles.

    Returns the profiles of the items whose headline changed, by item id, and the rejection reasons by
    index in `edits`.
    """
    if not edits:
        return {}, {}
    transaction.checkpoint.profiles.edit_count += 1
    user_edits = {index: edit for index, edit in enumerate(edits) if not edit.is_item}
    item_edits = {index: edit for index, edit in enumerate(edits) if edit.is_item}
    _, user_reasons = _merge_edits(transaction, USERS, _drop_erased_edits(transaction.store, user_edits))
    rewritten_items, item_reasons = _merge_edits(transaction, ITEMS, item_edits)
    transaction.checkpoint.profiles.headline_change_count += len(rewritten_items)
    release_reservations(transaction, edits)
    return rewritten_items, user_reasons | item_reasons


def _drop_erased_edits(store: Store, user_edits: dict[int, ProfileEdit]) -> dict[int, ProfileEdit]:
    erasure_times = read_erasure_times(store, hash_ids([edit.subject_id for edit in user_edits.values()]))
    return {
        index: edit
        for (index, edit), erasure_time in zip(user_edits.items(), erasure_times, strict=True)
        if edit.time > erasure_time
    }


def _merge_edits(
    transaction: Transaction, table: str, edits: dict[int, ProfileEdit]
) -> tuple[dict[bytes, Profile], dict[int, str]]:
    row_names = list({edit.subject_id.encode() for edit in edits.values()})
    rows = dict(zip(row_names, transaction.store.read_rows(table, row_names), strict=True))
    profiles = {name: decode_profile(value) if value else Profile() for name, value in rows.items()}
    sizes = {
        name: ProfileSize(profiles[name], table == ITEMS)
        for name in _find_profiles_near_limit(rows, profiles, edits)
    }
    rewritten_items, reasons = {}, {}
    for index, edit in edits.items():
        profile = profiles[name := edit.subject_id.encode()]
        previous_rewrite_time = profile.rewrite_time
        if name in sizes and (reason := _apply_within_limits(transaction.store, sizes[name], edit)):
            reasons[index] = reason
            profile.merge_edit(edit._replace(values=extract_takedown(edit.values) if edit.is_item else {}))
        elif replaced_headlines := profile.merge_edit(edit):
            headlines = profile.fields.get("headlines", [])
            audit.record_replaced_headlines(transaction, edit.subject_id, replaced_headlines, headlines)
        profile.version, profile.commit_time = transaction.checkpoint.profiles.edit_count, transaction.now
        if profile.rewrite_time != previous_rewrite_time:
            rewritten_items[name] = profile
    transaction.put_rows(table, {name: msgspec.json.encode(profile) for name, profile in profiles.items()})
    return rewritten_items, reasons


def _find_profiles_near_limit(
    rows: dict[bytes, bytes | None], profiles: dict[bytes, Profile], edits: dict[int, ProfileEdit]
) -> list[bytes]:
    """The profiles that would exceed a limit if every edit only added fields. Only these are measured."""
    byte_counts = Counter({name: len(value or b"") for name, value in rows.items()})
    field_counts = Counter({name: len(profile.fields) for name, profile in profiles.items()})
    for edit in edits.values():
        byte_counts[name := edit.subject_id.encode()] += len(msgspec.json.encode(edit.values))
        field_counts[name] += len(edit.values)
    return [
        name
        for name in profiles
        if byte_counts[name] > MAX_PROFILE_BYTES or field_counts[name] > MAX_PROFILE_FIELDS
    ]


def _apply_within_limits(store: Store, size: ProfileSize, edit: ProfileEdit) -> str | None:
    """Add `edit` to `size`, or return the reason for rejecting it."""
    field_sizes = measure_fields(edit.values, edit.is_item)
    if (reason := size.check_edit(edit, field_sizes)) and not is_reserved(store, edit):
        return reason
    size.apply_edit(edit, field_sizes)
    return None

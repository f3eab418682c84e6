"""The limits on the size of a profile, which grows as its events are merged."""

from typing import Any

import msgspec

from .profile import Profile, ProfileEdit

MAX_PROFILE_FIELDS = 2000
MAX_PROFILE_BYTES = 2_000_000
TAKEDOWN_FIELDS = frozenset({"hidden", "expires"})
"""Item fields of a fixed size. They count towards neither limit, so a takedown always fits."""

FieldSizes = dict[str, int]
"""By field name, the bytes of its value as JSON, or 0 for a removed field."""


def measure_fields(values: dict[str, Any], is_item: bool) -> FieldSizes:
    """The size of each of `values`. If `is_item`, TAKEDOWN_FIELDS are excluded."""
    return {
        name: 0 if value is None else len(msgspec.json.encode(value))
        for name, value in values.items()
        if not (is_item and name in TAKEDOWN_FIELDS)
    }


def extract_takedown(values: dict[str, Any]) -> dict[str, Any]:
    """Those `values` of a rejected `item` event that still apply. None of them can unhide the item."""
    return {
        name: values[name]
        for name in TAKEDOWN_FIELDS
        if values.get(name) is not None and values[name] is not False
    }


class ProfileSize:
    """Tracks a profile's field count and bytes across edits. The name of a removed field keeps its bytes."""

    def __init__(self, profile: Profile, is_item: bool) -> None:
        self._sizes: FieldSizes = {}
        self._field_times = dict(profile.field_times)
        self._field_count = self._byte_count = 0
        self._update_sizes(measure_fields(dict.fromkeys(profile.field_times) | profile.fields, is_item))

    def reserve_fields(self, sizes: FieldSizes) -> None:
        """Include the `sizes` of a pending edit. It may be merged at any time, so only increases count."""
        self._update_sizes({name: max(size, self._sizes.get(name, 0)) for name, size in sizes.items()})

    def check_edit(self, edit: ProfileEdit, sizes: FieldSizes) -> str | None:
        """The rejection reason if `edit`, with these field `sizes`, grows the profile beyond a limit."""
        field_count, byte_count = self._compute_counts(self._select_effective(edit, sizes))
        if field_count > max(MAX_PROFILE_FIELDS, self._field_count):
            excess = f"{field_count:,} fields, over the limit of {MAX_PROFILE_FIELDS:,}"
        elif byte_count > max(MAX_PROFILE_BYTES, self._byte_count):
            excess = f"{byte_count:,} bytes of fields, over the limit of {MAX_PROFILE_BYTES:,}"
        else:
            return None
        kind = "item" if edit.is_item else "user"
        return f"{kind} {edit.subject_id[:100]!r} would have {excess}: set unused fields to null"

    def apply_edit(self, edit: ProfileEdit, sizes: FieldSizes) -> None:
        """Include `edit`, with these field `sizes`, as merged."""
        effective = self._select_effective(edit, sizes)
        self._update_sizes(effective)
        self._field_times |= dict.fromkeys(effective, edit.time)

    def _select_effective(self, edit: ProfileEdit, sizes: FieldSizes) -> FieldSizes:
        """The `sizes` of the fields that no later edit has set."""
        return {name: size for name, size in sizes.items() if edit.time >= self._field_times.get(name, 0)}

    def _compute_counts(self, sizes: FieldSizes) -> tuple[int, int]:
        """The field count and the byte count that applying `sizes` would give."""
        field_count, byte_count = self._field_count, self._byte_count
        for name, size in sizes.items():
            if (previous := self._sizes.get(name)) is None:
                previous, byte_count = 0, byte_count + len(name.encode())
            field_count += bool(size) - bool(previous)
            byte_count += size - previous
        return field_count, byte_count

    def _update_sizes(self, sizes: FieldSizes) -> None:
        self._field_count, self._byte_count = self._compute_counts(sizes)
        self._sizes |= sizes

"""Marks a valid record that intake has rejected, so that the consumer rejects it too.

Such a rejection depends on state that may change while the record is in the log. The consumer strips the
header, and stores the original record as the reject.
"""

from typing import NamedTuple

import msgspec

_MARKER = b"unbait-rejected "


class IntakeRejection(NamedTuple):
    reason: str
    keeps_fields: bool
    """For an `item` event: whether all its fields still apply. Otherwise only a takedown does."""


def mark_rejected(record: bytes, rejection: IntakeRejection) -> bytes:
    """`record`, prefixed with a header line that holds `rejection`."""
    return b"%s%s\n%s" % (_MARKER, msgspec.json.encode(rejection), record)


def parse_rejection_marker(record: bytes) -> tuple[bytes, IntakeRejection] | None:
    """The inverse of `mark_rejected`, or None if `record` has no valid header."""
    if not record.startswith(_MARKER):
        return None
    header, _, original = record.removeprefix(_MARKER).partition(b"\n")
    try:
        return original, msgspec.json.decode(header, type=IntakeRejection)
    except msgspec.DecodeError, UnicodeError:
        return None

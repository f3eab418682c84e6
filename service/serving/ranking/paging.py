"""Stateless paging. A cursor encodes the items already served.

So pages neither repeat nor skip an item when the ranking changes, and any API process can serve the next one.
"""

import base64

import numpy as np

from unbait.scoring.arrays import Keys, Mask

START_CURSOR = "start"
MAX_PAGED_ITEMS = 5000
_BYTES_PER_KEY = 6
"""A cursor holds the low 48 bits of each item's id hash."""


def get_cursor_mask(keys: Keys, cursor_keys: Keys) -> Mask:
    """Returns, for each id hash in `keys`, whether it is among the truncated `cursor_keys`."""
    # A lookup table on the low 16 bits leaves few keys for the exact comparison.
    prefilter = np.zeros(1 << 16, bool)
    prefilter[cursor_keys.astype(np.uint16)] = True
    matches = prefilter.take(keys.astype(np.uint16))
    matches[matches] = np.isin(keys[matches] & np.uint64((1 << 8 * _BYTES_PER_KEY) - 1), cursor_keys)
    return matches


def decode_cursor(cursor: str) -> Keys:
    """Returns the truncated id hashes in `cursor`. Raises ValueError if it is malformed or too long."""
    try:
        packed = b"" if cursor == START_CURSOR else base64.b64decode(cursor, b"-_", validate=True)
        key_bytes = np.frombuffer(packed, np.uint8).reshape(-1, _BYTES_PER_KEY)
    except ValueError:
        raise ValueError(
            f"`cursor` must be `{START_CURSOR}` or the previous page's `next`, not {cursor[:40]!r}"
        ) from None
    if len(key_bytes) >= MAX_PAGED_ITEMS:
        raise ValueError(
            f"`cursor` holds {len(key_bytes):,} items, and paging ends after {MAX_PAGED_ITEMS:,} items:"
            " request a larger `n` instead"
        )
    return np.pad(key_bytes, ((0, 0), (0, 8 - _BYTES_PER_KEY))).view("<u8").ravel()


def encode_cursor(keys: Keys) -> str:
    """Returns the URL-safe cursor for the id hashes in `keys`."""
    key_bytes = keys.astype("<u8").view(np.uint8).reshape(-1, 8)[:, :_BYTES_PER_KEY]
    return base64.urlsafe_b64encode(key_bytes.tobytes()).decode()

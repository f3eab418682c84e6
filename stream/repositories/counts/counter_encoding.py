"""The stored encoding of a counter row: a format byte, a bit mask, and the row's nonzero 32-bit words."""

from collections.abc import Sequence

import numpy as np

from unbait.scoring.counters import COUNTER

from .counter_encoding_format_1 import COUNTER_FORMAT_1, upgrade_counters

COUNTER_ROW = np.dtype([("touched", "<u4"), ("counter", COUNTER)])
"""A row of a counters table. `touched` is the Unix time of its last write."""
ROW_BLOCK_SIZE = 2000
"""This many unpacked rows fit in the CPU cache."""

_ROW_FORMAT_1 = np.dtype([("touched", "<u4"), ("counter", COUNTER_FORMAT_1)])
_FORMAT_BYTE = 2
_MIN_FORMAT_1_VALUE = b"\x80"
"""A row of format 1 has no format byte. It starts with its mask, whose first bit, for `touched`, is set."""


def pack_rows(rows: np.ndarray) -> list[bytes]:
    """Encode an array of COUNTER_ROW."""
    words = rows.view("<u4").reshape(len(rows), COUNTER_ROW.itemsize // 4)
    is_nonzero = words != 0
    masks = np.packbits(is_nonzero, axis=1)
    word_counts = _count_words(masks)
    packed = np.zeros(len(rows), _make_packed_dtype(COUNTER_ROW, 1, int(word_counts.max(initial=1))))
    packed["format"], packed["mask"] = _FORMAT_BYTE, masks
    packed["words"][_mask_leading_words(packed, word_counts)] = words.compress(is_nonzero.ravel())
    values: list[bytes] = packed.view(f"S{packed.itemsize}").tolist()  # The S dtype drops trailing zeros.
    return values


def unpack_rows(values: Sequence[bytes | None]) -> np.ndarray:
    """Decode `values` into an array of COUNTER_ROW. None gives zeros, and a row of format 1 is upgraded."""
    encoded = [value or b"" for value in values]
    if max(encoded, default=b"") < _MIN_FORMAT_1_VALUE:
        return _unpack_values(encoded, COUNTER_ROW, 1)
    old_indexes = [index for index, value in enumerate(encoded) if value >= _MIN_FORMAT_1_VALUE]
    rows = _unpack_values(
        [value if value < _MIN_FORMAT_1_VALUE else b"" for value in encoded], COUNTER_ROW, 1
    )
    old_rows = _unpack_values([encoded[index] for index in old_indexes], _ROW_FORMAT_1, 0)
    rows["touched"][old_indexes] = old_rows["touched"]
    rows["counter"][old_indexes] = upgrade_counters(old_rows["counter"])
    return rows


def _unpack_values(values: list[bytes], row_dtype: np.dtype[np.void], header_bytes: int) -> np.ndarray:
    packed_dtype = _make_packed_dtype(row_dtype, header_bytes, max(map(len, values), default=0) // 4 + 1)
    packed = np.fromiter(values, f"S{packed_dtype.itemsize}", len(values)).view(packed_dtype)
    words = np.zeros(len(values) * row_dtype.itemsize // 4, "<u4")
    is_nonzero = np.unpackbits(packed["mask"], axis=1, count=row_dtype.itemsize // 4).view(bool)
    words[np.flatnonzero(is_nonzero)] = packed["words"][
        _mask_leading_words(packed, _count_words(packed["mask"]))
    ]
    return words.view(row_dtype)


def _make_packed_dtype(row_dtype: np.dtype[np.void], header_bytes: int, word_count: int) -> np.dtype[np.void]:
    mask_bytes = -(-row_dtype.itemsize // 32)
    return np.dtype(
        [("format", "u1", (header_bytes,)), ("mask", "u1", (mask_bytes,)), ("words", "<u4", (word_count,))]
    )


def _count_words(masks: np.ndarray) -> np.ndarray:
    word_counts: np.ndarray = np.einsum("rb->r", np.bitwise_count(masks))  # `sum` is slow along a short axis.
    return word_counts


def _mask_leading_words(packed: np.ndarray, word_counts: np.ndarray) -> np.ndarray:
    """Shape (rows, words): True for the first `word_counts[row]` words of each row."""
    return np.arange(packed["words"].shape[1], dtype=np.uint8) < word_counts[:, None]

"""Array type aliases, and small array operations that numpy lacks or does slowly."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Keys = NDArray[np.uint64]
"""64-bit hashes of ids. Zero means that the id is absent."""
Records = NDArray[np.void]
"""A structured array."""

_GROWTH_FACTOR = 4
"""Spare capacity is cheap: the operating system commits no memory to it until it is written."""


def unwrap_scalar(values: NDArray[Any]) -> Any:
    """Return a 0-dimensional array as a Python number, and any other array unchanged."""
    return values.item() if values.ndim == 0 else values


def sorted_union(*rows: Ints) -> Ints:
    """Return the distinct values in all of `rows`, in ascending order."""
    # Without `return_counts`, `np.unique` uses a hash table, which is twenty times as slow.
    distinct: Ints = np.unique(np.concatenate(rows), return_counts=True)[0]
    return distinct


def select_top_indexes(values: Floats, n: int) -> Ints:
    """Return the indexes of the `n` highest `values`, in descending order of value."""
    if not 0 < n < len(values):
        return (-values).argsort()[:n]
    indexes = values.argpartition(-n)[-n:]
    return indexes[(-values[indexes]).argsort()]


def ensure_capacity[T: np.generic](array: NDArray[T], row_count: int) -> NDArray[T]:
    """Return `array` if it has at least `row_count` rows, and otherwise a longer, zero-padded copy."""
    if row_count <= len(array):
        return array
    resized = np.zeros((_GROWTH_FACTOR * row_count, *array.shape[1:]), array.dtype)
    # Copied as bytes, because numpy would copy records field by field.
    resized[: len(array)].view(np.uint8)[:] = array.view(np.uint8)
    return resized

"""Maps the caller's ids to indexes and keys.

The set of ids is fixed by `fit` and stored with the model, so a key derives from an index and not from a hash
of the id. No two ids can share a key.
"""

from collections.abc import Iterable
from decimal import Decimal
from numbers import Integral, Real
from uuid import UUID

import numpy as np
import polars as pl

from unbait.scoring.arrays import Ints, Keys
from unbait.scoring.outcomes import mix_key_columns

from .table import Column

Id = int | float | str

_MAX_EXACT_FLOATS = {"Float32": 2**24, "Float64": 2**53}


class IdIndex:
    """Distinct `ids`. Those with the same text are one id, so 7, 7.0 and "7" match; the first is kept."""

    def __init__(self, ids: Iterable[Id]) -> None:
        by_text = {str(value): value for value in reversed(list(ids))}
        self._indexes = {text: index for index, text in enumerate(sorted(by_text))}
        self.ids = [by_text[text] for text in self._indexes]
        self.keys: Keys = mix_key_columns(np.arange(len(self.ids), dtype=np.uint64))

    def __len__(self) -> int:
        return len(self.ids)

    def get_padded_keys(self) -> Keys:
        """Return `keys` followed by 0, the key of no id, which index −1 selects."""
        return np.append(self.keys, np.uint64(0))

    def find_index(self, value: object, label: str) -> int:
        """Return the index of the id `value`, or −1 if it is unknown or missing. Errors name `label`."""
        normalized = _normalize_id(value, label)
        return -1 if normalized is None else self._indexes.get(str(normalized), -1)

    def find_indexes(self, column: Column) -> Ints:
        """Return `find_index` for each row of `column`."""
        distinct = _select_distinct(column)
        if not len(distinct):
            return np.full(len(column.values), -1)
        indexes = [self.find_index(value, column.label) for value in distinct.to_list()]
        return column.values.replace_strict(distinct, indexes, default=-1, return_dtype=pl.Int64).to_numpy()

    def require_indexes(self, column: Column) -> Ints:
        """As `find_indexes`, but raise ValueError for a missing id."""
        indexes = self.find_indexes(column)
        column.require_valid(pl.Series(indexes >= 0), "an id in every row")
        return indexes


def list_ids(column: Column) -> list[Id]:
    """Return the distinct ids in `column`, without missing ones."""
    ids = (_normalize_id(value, column.label) for value in _select_distinct(column).to_list())
    return [value for value in ids if value is not None]


def _select_distinct(column: Column) -> pl.Series:
    values = column.values
    if values.dtype.is_nested():
        raise ValueError(f"{column.label} must hold one id in each row, not {values.dtype}")
    if limit := _MAX_EXACT_FLOATS.get(str(values.dtype)):
        expected = f"ids that {values.dtype} represents exactly (read the column as integers or text)"
        column.require_valid(values.abs() <= limit, expected)
    return values.drop_nulls().unique()


def _normalize_id(value: object, label: str) -> Id | None:
    """Return a whole number as an int, and None for None, NaN and the empty string."""
    if isinstance(value, str | UUID):
        return str(value) or None
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real | Decimal):
        if np.isnan(number := float(value)):
            return None
        return int(value if isinstance(value, Decimal) else number) if number.is_integer() else number
    if value is not None:
        raise ValueError(f"{label} must hold ids that are numbers or text, not {value!r:.60}")
    return None

"""Item fields in columnar form, so that a filter or a cap costs a few array operations."""

import operator
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import lru_cache

import numpy as np
from cachetools import Cache, LRUCache

from unbait.scoring.arrays import Ints, Mask, ensure_capacity
from unbait.stream.profiles.profile import Profile

_MAX_COLUMNS = 32
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_FILTER_PATTERN = re.compile(r"(.+?)(!=|<=|>=|[=<>])(.+)", re.DOTALL)


@lru_cache(1024)
def parse_filter(text: str) -> tuple[str, str, str]:
    """Returns the field, the operator and the operand of the filter `text`, or raises ValueError."""
    if not (match := _FILTER_PATTERN.fullmatch(text)):
        raise ValueError(f"the filter {text!r} must look like category=science, category!=ads or words>=500")
    field, symbol, operand = (part.strip() for part in match.groups())
    if symbol in _COMPARISONS and np.isnan(_parse_float(operand)):
        raise ValueError(f"the filter {text!r} must compare with a number, not {operand!r}")
    return field, symbol, operand


class FieldColumn:
    """One field, dictionary-encoded. A blank element follows the last row, for an unknown item."""

    def __init__(self) -> None:
        self.codes: dict[str, int] = {}
        """The code of each distinct value, from 1."""
        self.first_codes = np.zeros(0, np.int32)
        """By row, the code of its value or of its list's first element; 0 if it has none."""
        self._numbers = np.zeros(0)
        self._is_numeric = np.zeros(0, bool)
        # The list elements after the first, and their inverted index.
        self._extra_codes_by_row: dict[int, list[int]] = {}
        self._rows_by_extra_code: defaultdict[int, set[int]] = defaultdict(set)

    def reserve_rows(self, row_count: int) -> None:
        """Grows the arrays to hold `row_count` rows and the blank element."""
        self.first_codes = ensure_capacity(self.first_codes, row_count + 1)
        self._numbers = ensure_capacity(self._numbers, row_count + 1)
        self._is_numeric = ensure_capacity(self._is_numeric, row_count + 1)

    def set_value(self, row: int, value: object) -> None:
        """Sets `row` to `value`: a scalar, a list of scalars, or None."""
        elements = value if isinstance(value, list) else [] if value is None else [value]
        codes = [self.codes.setdefault(_format_value(element), len(self.codes) + 1) for element in elements]
        first_code, *extra_codes = codes or [0]
        for code in self._extra_codes_by_row.pop(row, ()):
            self._rows_by_extra_code[code].discard(row)
        for code in extra_codes:
            self._extra_codes_by_row.setdefault(row, []).append(code)
            self._rows_by_extra_code[code].add(row)
        self.first_codes[row] = first_code
        if type(value) is int or type(value) is float:  # `isinstance` would accept a bool
            self._is_numeric[row], self._numbers[row] = True, _parse_float(value)
        else:
            self._is_numeric[row], self._numbers[row] = False, 0

    def get_match_mask(self, symbol: str, operand: str) -> Mask:
        """Returns, by row, whether the value satisfies the operator `symbol` with `operand`."""
        if symbol in _COMPARISONS:
            comparison: Mask = self._is_numeric & _COMPARISONS[symbol](self._numbers, float(operand))
            return comparison
        is_equal = np.zeros(len(self.first_codes), bool)
        for code in filter(None, (self.codes.get(choice.strip()) for choice in operand.split("|"))):
            is_equal |= self.first_codes == code
            is_equal[list(self._rows_by_extra_code.get(code, ()))] = True
        return ~is_equal if symbol == "!=" else is_equal


class FieldColumns:
    """The columns of the most recently used fields. Each is built on first use, then updated in place.

    `row_count` is the catalog's length. Results have one more element, so that index −1 is an unknown item.
    """

    def __init__(self, profiles: Mapping[int, Profile]) -> None:
        self._profiles = profiles
        self._columns: LRUCache[str, FieldColumn] = LRUCache(_MAX_COLUMNS)

    def refresh_rows(self, rows: Ints, row_count: int) -> None:
        """Updates every column from the current profiles of `rows`."""
        for field in list(self._columns):
            column = Cache.__getitem__(self._columns, field)  # The base class does not count this as a use.
            column.reserve_rows(row_count)
            for row in rows.tolist():
                profile = self._profiles.get(row)
                column.set_value(row, profile and profile.fields.get(field))
            if len(column.codes) > 64 * row_count + 1000:  # Most codes are obsolete, so rebuild on next use.
                del self._columns[field]

    def get_filter_mask(self, filters: tuple[str, ...], row_count: int) -> Mask:
        """Returns, by row, whether it passes all `filters`."""
        passes = np.ones(row_count + 1, bool)
        for field, symbol, operand in map(parse_filter, filters):
            passes &= self._get_column(field, row_count).get_match_mask(symbol, operand)[: row_count + 1]
        return passes

    def get_group_codes(self, field: str, row_count: int) -> Ints:
        """Returns, by row, a code for its value of `field`, or 0 if it has none."""
        return self._get_column(field, row_count).first_codes[: row_count + 1]

    def make_headline_lookup(self) -> Callable[[int], str]:
        """Returns a function from a row to all its headlines as one string, for search."""
        return lambda row: " ".join(profile.headlines) if (profile := self._profiles.get(row)) else ""

    def _get_column(self, field: str, row_count: int) -> FieldColumn:
        try:
            column = self._columns[field]
        except KeyError:
            column = self._columns[field] = self._build_column(field, row_count)
        column.reserve_rows(row_count)
        return column

    def _build_column(self, field: str, row_count: int) -> FieldColumn:
        column = FieldColumn()
        column.reserve_rows(row_count)
        for row, profile in self._profiles.items():
            if field in profile.fields:
                column.set_value(row, profile.fields[field])
        return column


def _format_value(value: object) -> str:
    """Formats `value` as a filter spells it: True is "true", and 3.0 is "3"."""
    if isinstance(value, str):
        return value
    return str(value).lower().removesuffix(".0")


def _parse_float(value: str | float) -> float:
    try:
        return float(value)
    except ValueError, OverflowError:
        return np.nan

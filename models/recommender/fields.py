"""Converts the rows of an item or user table to the model's fields."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sized
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from unbait.scoring.facts import Fields, Scalar

from .table import Table

_SCALAR_TYPES = {str, bool, int, float}


def read_fields(table: Table, names: Iterable[str]) -> list[Fields]:
    """Return the columns `names` for each row of `table`, without missing values.

    The members of a struct become fields such as `author.name`.
    """
    records: list[dict[str, Any]] = [{} for _ in range(len(table))]
    for name in names:
        for row, value in enumerate(table.get_python_values(name)):
            try:
                records[row].update(_flatten_value(name, value))
            except TypeError as error:
                raise ValueError(
                    f"{table.name}[{name!r}] has {error} in row {row}: drop or convert it"
                ) from None
    return list(records)


def _flatten_value(name: str, value: object) -> Iterator[tuple[str, Scalar | list[Scalar]]]:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        for key, member in value.items():
            yield from _flatten_value(f"{name}.{key}", member)
    elif isinstance(value, list | tuple | set | frozenset):
        if elements := _convert_elements(list(value)):
            yield name, elements
    elif (scalar := _convert_scalar(value)) is not None:
        yield name, scalar


def _convert_elements(values: list[Any]) -> list[Scalar]:
    """A missing element of an embedding becomes 0, so that the others keep their indexes."""
    if (types := set(map(type, values))) <= _SCALAR_TYPES and len(types) == 1:
        return values
    elements = list(map(_convert_scalar, values))
    if any(isinstance(element, float) for element in elements):
        return [0.0 if element is None else element for element in elements]
    return [element for element in elements if element is not None]


def _convert_scalar(value: object) -> Scalar | None:
    """Return None for a missing value, and seconds for a time or a duration."""
    if isinstance(value, np.generic):
        value = value.item()
    match value:
        case float() | Decimal():
            return float(value) if math.isfinite(value) else None
        case None | str() | int():
            return None if value == "" else value
        case datetime():
            return (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
        case date():
            return datetime.combine(value, time(), UTC).timestamp()
        case timedelta():
            return value.total_seconds()
        case Sized():
            raise TypeError(f"a value of the unsupported type {type(value).__name__}")
    return str(value)  # A category such as a UUID, or an interval from `pandas.cut`.

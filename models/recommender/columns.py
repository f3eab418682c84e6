"""Parses columns of counts, positions and times. A missing value becomes NaN."""

from datetime import UTC, datetime

import numpy as np
import polars as pl

from unbait.scoring.arrays import Floats, Ints
from unbait.scoring.facts import MAX_POSITION

from .table import Column

MAX_COUNT = 10**12
MAX_SECONDS = 1e11
"""The year 5138."""
_BOOLEAN_WORDS = {"true": "1", "yes": "1", "t": "1", "y": "1", "false": "0", "no": "0", "f": "0", "n": "0"}


def parse_counts(column: Column) -> Floats:
    """Read booleans or whole numbers from 0 to MAX_COUNT, also as text."""
    values, expected = column.values, f"booleans or whole numbers from 0 to {MAX_COUNT:.0e}"
    if values.dtype == pl.String:
        values = values.str.strip_chars().str.to_lowercase().replace({**_BOOLEAN_WORDS, "": None})
    elif not (values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Null)):
        raise ValueError(f"{column.label} must hold {expected}, not {values.dtype}")
    counts = values.cast(pl.Float64, strict=False)
    is_count = counts.is_between(0, MAX_COUNT) & (counts == counts.floor())
    column.require_valid(is_count.fill_null(values.is_null()), expected)
    return counts.to_numpy()


def parse_positions(column: Column) -> Ints:
    """Return positions from 1, with 0 for a missing one. A column that contains 0 is zero-based."""
    positions = parse_counts(column)
    one_based = positions + (positions == 0).any()
    clipped: Ints = np.nan_to_num(one_based).clip(max=MAX_POSITION).astype(np.uint8)
    return clipped


def parse_times(column: Column, is_strict: bool = True) -> Floats:
    """Return Unix seconds for dates, datetimes, ISO 8601 text, YYYYMMDD, or Unix times in s, ms, µs or ns.

    A time without a zone is in UTC. Another value raises ValueError if `is_strict`, and is missing otherwise.
    """
    values = column.values
    if values.dtype in (pl.Date, pl.Datetime):
        seconds = values.dt.epoch("ms") / 1000
    elif values.dtype == pl.String:
        values = values.str.strip_chars().replace("", None)
        seconds = _convert_numbers(values.cast(pl.Float64, strict=False))
        if seconds.null_count() > values.null_count():
            seconds = seconds.fill_null(pl.lit(_parse_iso_texts(values)))
    elif values.dtype.is_numeric():
        seconds = _convert_numbers(values.cast(pl.Float64))
    else:
        seconds = pl.repeat(None, len(values), dtype=pl.Float64, eager=True)
    is_time = (seconds.abs() < MAX_SECONDS).fill_null(False)
    if is_strict:
        column.require_valid(is_time | values.is_null(), "datetimes, Unix times or ISO 8601 text")
    return np.where(is_time.to_numpy(), seconds.to_numpy(), np.nan)


def _convert_numbers(numbers: pl.Series) -> pl.Series:
    """Return seconds. The magnitude determines the unit: MAX_SECONDS in milliseconds is the year 1973."""
    if numbers.count() and numbers.is_between(19_700_101, 29_991_231).all():
        dates = _parse_iso_texts(numbers.cast(pl.Int64).cast(pl.String))
        if dates.count() == numbers.count():
            return dates
    unit_index = np.digitize(numbers.to_numpy(), MAX_SECONDS * 1000.0 ** np.arange(3))
    return numbers / pl.Series(1000.0**unit_index)


def _parse_iso_texts(texts: pl.Series) -> pl.Series:
    """Polars infers one format for a column and would guess the order of day and month, so Python parses."""

    def parse_text(text: str) -> float | None:
        try:
            parsed = datetime.fromisoformat(text.removesuffix(" UTC"))
        except ValueError:
            return None
        return (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()

    return pl.Series([text and parse_text(text) for text in texts.to_list()], dtype=pl.Float64)

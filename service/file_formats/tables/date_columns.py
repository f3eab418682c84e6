"""Parses dates whose meaning depends on the rest of their column: 01/02/2026, 46328 or 20260131."""

import re
from collections.abc import Callable, Iterable
from functools import partial

DateParser = Callable[[str], str]
"""Rewrites a cell in a form that the event decoder reads. Raises ValueError if it is ambiguous."""

_SLASHED_DATE = re.compile(r"(\d\d?)[-/](\d\d?)[-/](\d{4}|\d\d)\b(.*)")
_SERIAL_DATE = re.compile(r"\d{5}(?:[.,]\d+)?")
_COMPACT_DATE = re.compile(r"((?:199|20\d)\d)(0[1-9]|1[0-2])([0-3]\d)(?:(\d\d)(\d\d)(\d\d))?")
_YEAR_AND_MONTH = re.compile(r"\d{4}-\d\d")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d")
_UNIX_EPOCH_SERIAL = 25_569
_SERIAL_RANGE = range(36_526, 54_789)  # 2000 to 2049, in a spreadsheet's days since 1899-12-30
_UNIX_DAY_RANGE = range(14_610, 25_567)  # 2010 to 2039, in days since 1970


def infer_date_parser(cells: Iterable[str]) -> DateParser:
    """Choose the parser for a column. Consumes only as many of its non-empty `cells` as that takes."""
    parser: DateParser = str
    for cell in cells:
        if match := _SLASHED_DATE.fullmatch(cell):
            if max(int(match[1]), int(match[2])) > 12:
                return partial(_parse_slashed_date, is_day_first=int(match[1]) > 12)
            parser = partial(_parse_slashed_date, is_day_first=None)
        elif _SERIAL_DATE.fullmatch(cell) and int(cell[:5]) in _SERIAL_RANGE:
            parser = _parse_serial_date
        elif _SERIAL_DATE.fullmatch(cell) and int(cell[:5]) in _UNIX_DAY_RANGE:
            parser = _reject_day_count
        elif cell[:1].isdecimal() and cell != "0":  # not the label of a total row, nor an unset clock
            return (
                _parse_compact_date
                if _COMPACT_DATE.fullmatch(cell) or _YEAR_AND_MONTH.fullmatch(cell)
                else str
            )
    return parser


def join_date_and_time(date: str | None, time_cell: str) -> str | None:
    """Append the time of day in `time_cell` to a parsed `date` that has none."""
    is_date_only = date is not None and "-" in date and ":" not in date
    return f"{date} {time}" if is_date_only and _TIME_OF_DAY.match(time := time_cell.strip()) else date


def _parse_compact_date(cell: str) -> str:
    if match := _COMPACT_DATE.fullmatch(cell):
        return match.expand(r"\1-\2-\3T\4:\5:\6" if match[4] else r"\1-\2-\3")
    return f"{cell}-01" if _YEAR_AND_MONTH.fullmatch(cell) else cell


def _parse_slashed_date(cell: str, is_day_first: bool | None) -> str:
    if not (match := _SLASHED_DATE.fullmatch(cell)):
        return cell
    first, second, year, time = match.groups()
    if len(year) == 2 or (is_day_first is None and int(first) != int(second)):
        raise ValueError(
            f"the order of day, month and year in {cell!r} is ambiguous: write it as in 2026-01-31"
        )
    day, month = (first, second) if is_day_first else (second, first)
    if int(month) > 12:
        raise ValueError(
            f"{cell!r} has day and month in another order than earlier rows: write it as in 2026-01-31"
        )
    return f"{year}-{month}-{day}{time}"


def _parse_serial_date(cell: str) -> str:
    if not _SERIAL_DATE.fullmatch(cell):
        return cell
    return str(round((float(cell.replace(",", ".")) - _UNIX_EPOCH_SERIAL) * 86_400))


def _reject_day_count(cell: str) -> str:
    raise ValueError(f"the timestamp {cell} could be days or seconds since 1970: write it as in 2026-01-31")

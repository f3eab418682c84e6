"""Parses timestamps in the formats that producers write."""

import math
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from . import limits

MAX_COMPACT_DATE = 29_991_231
"""The largest number that may be a date in the form YYYYMMDD."""
MAX_UNIX_TIME = 1e20
"""In nanoseconds. Any number above MAX_COMPACT_DATE and below this one is a Unix time."""

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    name[:length]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, None)
}
# Abbreviations with several common meanings (CST, IST, BST) are left out.
_ZONE_OFFSET_HOURS = {
    **{"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9},
    **{"EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8},
}
_DATE_FORMATS = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})",
    r"(?P<day>\d\d?)[-/ ](?P<month>[a-z]{3,9})\.?[-/, ]+(?P<year>\d{4})",
    r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME_AND_ZONE = (
    r"(?:(?:T|:|,? )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>[0-5]\d(?:\.\d+)?|60))?"
    r"(?: ?(?P<meridiem>[ap])m\b)?)?"
    r"(?: ?(?:UTC|GMT)?(?P<offset>Z|[+-]\d\d(?::?\d\d)?))?"
    r"(?: ?\[?(?P<zone>[a-z][\w/+-]*)\]?)?(?:\[u-ca=iso8601\]| \([\w ]+\))?"
)
_PATTERNS = [
    re.compile(_WEEKDAY + date_format + _TIME_AND_ZONE, re.IGNORECASE) for date_format in _DATE_FORMATS
]
_ZERO_DATE = re.compile(r"000[01]-|1970-01-01")
_MAX_TEXT_LENGTH = 100


def convert_to_seconds(number: Any) -> Any:
    """Convert `number`, a scalar or an array, from seconds, milli-, micro- or nanoseconds to seconds.

    The magnitude determines the unit: 10¹¹ seconds is the year 5138, and 10¹¹ milliseconds is 1973.
    """
    return number / 1000.0 ** (1 * (number >= 1e11) + (number >= 1e14) + (number >= 1e17))


def parse_timestamp(value: float | str, field_name: str | None = None) -> float:
    """Unix seconds for `value`, which is a date string or a Unix time in any unit.

    A time before 1970 is the zero value of an unset clock, and gives 0. An invalid or ambiguous `value`
    raises ValueError, which names `field_name` if that is given.
    """
    try:
        return _parse_value(value)
    except ValueError as error:
        if field_name is None:
            raise
        raise ValueError(f"{error}; the field is `{field_name}`") from None


def _parse_value(value: float | str) -> float:
    try:
        number = float(value)
    except ValueError, OverflowError:
        return max(_parse_text(str(value)), 0)
    if _is_compact_date(number):
        raise ValueError(f"{value!r} could be a date or a Unix time in 1970: write dates as in 2026-01-31")
    if not -math.inf < number < MAX_UNIX_TIME:
        raise ValueError(f"{value!r} is not a time")
    return float(convert_to_seconds(max(number, 0)))


def parse_expiry(value: float | str) -> float:
    """As `parse_timestamp`, but rejects a `value` that would expire an item by mistake.

    A number before 1990 is a count of days or a duration, and a zero time often means "never".
    The number 1 is the conventional "already expired".
    """
    expiry = parse_timestamp(value, "expires")
    if expiry == 0 or (_is_number(value) and 1 != expiry < limits.MIN_TIMESTAMP):
        raise ValueError(
            f"`expires` {value!r} is ambiguous: it could be a count of days, a duration, or never."
            " Use a Unix time, ISO 8601 as in 2027-04-08, or null for no expiry"
        )
    return expiry


def parse_publication_time(value: Any) -> float | None:
    """Unix seconds for the item field `published`, or None if `value` is no time.

    A number before 1990 is a year or a flag, and the zero date of a database or a language is an unset
    value. Any other date before 1970 gives 1, since times are positive.
    """
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    try:
        seconds = parse_timestamp(value)
    except ValueError:
        return None
    if seconds >= limits.MIN_TIMESTAMP:
        return seconds
    return None if _is_number(value) or _ZERO_DATE.match(str(value)) else max(seconds, 1)


def _is_number(value: float | str) -> bool:
    with suppress(ValueError):
        return math.isfinite(float(value))
    return False


def _is_compact_date(number: float) -> bool:
    """Whether the digits of `number` are a valid YYYYMMDD."""
    with suppress(ValueError):
        return 19_700_101 <= number <= MAX_COMPACT_DATE and bool(date.fromisoformat(str(int(number))))
    return False


def _parse_text(text: str) -> float:
    try:
        parsed = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        if text.startswith("0000-00-00"):  # MySQL's zero date
            return 0
        try:
            parsed = _parse_other_format(text)
        except (ValueError, OverflowError) as error:
            raise ValueError(
                f"{text[:_MAX_TEXT_LENGTH]!r} is not a time ({error}):"
                " use a Unix time, or ISO 8601 as in 2026-01-31T12:00:00Z"
            ) from None
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()


def _parse_other_format(text: str) -> datetime:
    """Parse a zone name, a month name or a dotted date. A UTC offset takes precedence over a zone name."""
    normalized = " ".join(text[:_MAX_TEXT_LENGTH].split())
    match = next(filter(None, (pattern.fullmatch(normalized) for pattern in _PATTERNS)), None)
    if match is None:
        is_ambiguous = re.match(r"\d\d?[-/]\d\d?[-/]\d", normalized)
        raise ValueError("the day or the month could come first" if is_ambiguous else "unknown format")
    month, hour = match["month"], int(match["hour"] or 0)
    if match["meridiem"]:
        hour = hour % 12 + 12 * (match["meridiem"].lower() == "p")
    parsed = datetime(
        int(match["year"]),
        int(month) if month.isdecimal() else _MONTHS.get(month.lower(), 0),
        int(match["day"]),
        hour,
        int(match["minute"] or 0),
        tzinfo=_get_zone(match["offset"], match["zone"] or "UTC"),
    )
    return parsed + timedelta(seconds=float(match["second"] or 0))


def _get_zone(offset: str | None, name: str) -> tzinfo | None:
    if offset:
        return time.fromisoformat(f"00:00{offset.upper()}").tzinfo
    if name.upper() in _ZONE_OFFSET_HOURS:
        return timezone(timedelta(hours=_ZONE_OFFSET_HOURS[name.upper()]))
    try:
        return ZoneInfo(name)
    except LookupError, OSError, ValueError:
        raise ValueError(f"the time zone {name!r} is unknown or ambiguous") from None

"""Parses one cell of a table, as people and spreadsheets write it. Raises ValueError if it is ambiguous."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache

import msgspec

from unbait.service.file_formats.columns import COUNT_PARTS, ID_PARTS
from unbait.stream.events.normalization import normalize_keyword
from unbait.stream.events.schema import NULL_LITERALS, NULL_MARKERS

CellParser = Callable[[str, str], object]
"""Takes the column's part, for error messages, and the cell without surrounding whitespace."""

NULL_CELLS = NULL_MARKERS | {"", "NA", "NaT", "-", "–", "—"}
"""What an optional column may hold for an absent value."""

# "NA" and "-" can name a feed. In a required column, the decoder's error names the marker.
_NULL_CELLS_BY_PART = {
    **dict.fromkeys(("event", "item", "feed", "headline"), frozenset({""})),
    **dict.fromkeys(("exposures", "clicks"), NULL_LITERALS | {""}),
}

FLOAT_ID = re.compile(r"-?(?:0|[1-9]\d*)\.0+|\d(?:[.,]\d+)?[eE]\+\d\d")
"""An integer id that was printed as a float: `101.0` or `1e+05`."""

# Counts are integers, so a comma, a space or an apostrophe before three digits can only group them.
_GROUPED_INTEGER = re.compile(
    r"[1-9]\d{0,2}(?:(?:[,'’ \u00a0\u202f]\d{2,3})*[,'’ \u00a0\u202f]\d{3}|(?:\.\d{3}){2,})"
)
_AMBIGUOUS_NUMBER = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_MAX_UNROUNDED_EXPONENT = 10  # a spreadsheet rounds longer numbers to six digits
_MAX_EXACT_FLOAT = 2**53


def get_null_cells(part: str) -> frozenset[str]:
    """Return the cell texts that mean "absent" in a column of the event field `part`."""
    return _NULL_CELLS_BY_PART.get(part, NULL_CELLS)


def get_cell_parser(part: str) -> CellParser:
    """Return the parser for a column of the event field `part`."""
    return _PARSERS_BY_PART.get(part, _parse_text)


def has_grouping_points(counts: Iterable[str]) -> bool:
    """Whether `1.500` means 1500 in a table from a locale with decimal commas.

    It does unless each of `counts` could be an integer printed with three decimals.
    """
    return any(cell[:1].isdecimal() and not re.fullmatch(r"\d+\.000", cell) for cell in counts)


def parse_point_grouped_count(part: str, cell: str) -> int | str:
    """Parse the count in `cell`, for a table in which 1.234 means 1234. `part` names its field."""
    return _parse_count(part, cell.replace(".", "") if _AMBIGUOUS_NUMBER.fullmatch(cell) else cell)


def parse_json_or_text(part: str, cell: str) -> object:
    """A number, boolean, list or object if `cell` is one in JSON, and otherwise `cell`."""
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(cell.lower() if cell in ("TRUE", "FALSE", "True", "False") else cell)
    return cell


def _parse_text(part: str, cell: str) -> str:
    return cell


@lru_cache
def _parse_keyword(part: str, cell: str) -> str:
    return normalize_keyword(cell)


def _parse_id(part: str, cell: str) -> str:
    """A column with nulls becomes floats in pandas and R, so `101.0` and `1e+05` are integers, as in JSON."""
    if ("." not in cell and "+" not in cell) or not FLOAT_ID.fullmatch(cell):
        return cell
    number = Decimal(cell.replace(",", "."))
    if abs(number) > _MAX_EXACT_FLOAT or ("+" in cell and number.adjusted() > _MAX_UNROUNDED_EXPONENT):
        raise ValueError(f"a spreadsheet rounded the {part} to {cell}: format that column as text")
    return str(int(number)) if number == int(number) else cell


def _parse_count(part: str, cell: str) -> int | str:
    """The integer in `cell`, or else `cell` itself, for the decoder to reject."""
    digits = cell
    if not digits.isdecimal():
        if _AMBIGUOUS_NUMBER.fullmatch(cell):
            raise ValueError(f"{part} {cell} could be a fraction or thousands: write it without separators")
        digits = re.sub(r"[.,]00?$", "", cell)
        digits = re.sub(r"\D", "", digits) if _GROUPED_INTEGER.fullmatch(digits) else digits
    return int(digits) if digits.isdecimal() and len(digits) < 20 else cell


def _parse_position(part: str, cell: str) -> int | str:
    """The decoder reads `2.000` as 2, and omits an average such as `8.125`."""
    return cell if _AMBIGUOUS_NUMBER.fullmatch(cell) else _parse_count(part, cell)


def _parse_decimal(part: str, cell: str) -> str:
    cell = unicodedata.normalize("NFKC", cell)
    return cell if _GROUPED_INTEGER.fullmatch(cell) else cell.replace(",", ".")


def _parse_id_list(part: str, cell: str) -> object:
    if isinstance(entries := parse_json_or_text(part, cell), list):
        return entries
    return [_parse_id(part, entry) for entry in re.split(r"\s*[|,;]\s*", cell)]


def _parse_context(part: str, cell: str) -> object:
    """A JSON object, or pairs as in `device:phone|region:north`."""
    pairs = [pair.partition(":") for pair in re.split(r"\s*[|;]\s*", cell)]
    if cell.startswith("{") or not all(separator for _, separator, _ in pairs):
        return parse_json_or_text(part, cell)
    return {name.strip(): value.strip() for name, _, value in pairs}


_PARSERS_BY_PART: dict[str, CellParser] = {
    **dict.fromkeys(("event", "type"), _parse_keyword),
    **dict.fromkeys(ID_PARTS, _parse_id),
    **dict.fromkeys(COUNT_PARTS, _parse_count),
    **dict.fromkeys(("seconds", "propensity"), _parse_decimal),
    "position": _parse_position,
    "items": _parse_id_list,
    "fields": parse_json_or_text,
    "context": _parse_context,
}

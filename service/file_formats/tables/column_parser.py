"""Parses a block of lines column-wise with Polars, and marks the rows that need the row parser.

No cell is interpreted here. A canonical cell is its own value, and each distinct other cell goes once to
`RowParser.parse_cells`. A row is irregular if it could be an error, a total, a header or a profile.
"""

from collections.abc import Iterable
from contextlib import suppress

import msgspec
import numpy as np
import polars as pl

from unbait.scoring.arrays import Mask
from unbait.service.file_formats.columns import COUNT_PARTS, ID_PARTS
from unbait.stream.events import limits
from unbait.stream.events.schema import NULL_MARKERS

from .cells import FLOAT_ID, get_null_cells
from .date_columns import join_date_and_time
from .row_parser import RowParser
from .total_rows import TOTAL_LABEL

JSON_PARTS = ("items", "fields", "context")
"""The parts whose values are nested. Their columns hold JSON text."""

_INTEGER_PARTS = (*COUNT_PARTS, "position")
_REGULAR_KINDS = ("ranking", "impression", "interaction", "counts")
_MAX_INTEGER_DIGITS = len(str(limits.MAX_COUNT)) - 1
_WHITESPACE = r"[\s\x1c-\x1f]"  # what `str.strip` removes
_CANONICAL_PATTERNS = {
    **dict.fromkeys(("seconds", "propensity"), r"[0-9]+(?:\.[0-9]+)?"),
    "timestamp": r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9:.+Z-]+)?|[0-9]{9,13}(?:\.[0-9]+)?",
}


class ColumnParser:
    """Holds no state between blocks, so several threads may call it."""

    def __init__(self, row_parser: RowParser) -> None:
        self._row_parser, self._header = row_parser, row_parser.header
        delimiter, width = pl.escape_regex(self._header.delimiter), len(self._header.cells)
        cell = f'(?:[^"{delimiter}]*|"(?:[^"]|"")*")'
        self._line_pattern = f"^{cell}(?:{delimiter}{cell}){{{width - 1}}}$"
        self._empty_line = self._header.delimiter * (width - 1)
        self._key_header = self._header.cells[self._header.indexes[self._header.key_part]].strip()

    def parse_block(self, block: str) -> tuple[pl.DataFrame, Mask]:
        """A frame with a column for each part and a row for each line of `block`, and which are regular."""
        try:
            cells = self._split_cells(block)
        except UnicodeEncodeError:  # the row parser names the line that is not UTF-8
            return pl.DataFrame(), np.zeros(block.count("\n") + (not block.endswith("\n")), bool)
        columns, is_regular = {}, np.ones(len(cells), bool)
        for part, index in self._row_parser.indexes.items():
            columns[part] = self._parse_column(part, cells[str(index)], is_regular)
        if (time_index := self._row_parser.time_of_day_index) is not None:
            dates, times = columns["timestamp"].to_list(), cells[str(time_index)].to_list()
            columns["timestamp"] = pl.Series(
                list(map(join_date_and_time, dates, times, strict=True)), dtype=pl.String
            )
        frame = pl.DataFrame(columns)
        if self._header.has_events:
            lacks_item = frame["item"].is_null() if "item" in frame else True
            is_regular &= ~((frame["event"] == "counts") & lacks_item).fill_null(True).to_numpy()
        return frame, is_regular

    def _split_cells(self, block: str) -> pl.DataFrame:
        """String columns named by index. A line that is not one whole, well-quoted row gives empty cells."""
        # With a first line of ours, Polars cannot take the block's start for a byte order mark or zlib data.
        data = f"{self._empty_line}\n{block}".encode()
        if b'"' not in data:
            # Polars rejects a row with too many cells. So with the right total, no row has too few.
            with suppress(pl.exceptions.PolarsError):
                cells = self._read_csv(data)
                delimiter_count = np.count_nonzero(
                    np.frombuffer(data, np.uint8) == ord(self._header.delimiter)
                )
                if delimiter_count == len(cells) * len(self._empty_line):
                    return cells[1:]
        lines = pl.read_lines(data).to_series()
        if not (is_well_formed := lines.str.contains(self._line_pattern)).all():
            data = (lines.set(~is_well_formed, self._empty_line).str.join("\n").item() + "\n").encode()
        return self._read_csv(data)[1:]

    def _read_csv(self, data: bytes) -> pl.DataFrame:
        schema = {str(index): pl.String for index in range(len(self._header.cells))}
        return pl.read_csv(
            data,
            has_header=False,
            separator=self._header.delimiter,
            schema=schema,
            empty_string_is_null=False,
        )

    def _parse_column(self, part: str, cells: pl.Series, is_regular: Mask) -> pl.Series:
        """The values of `cells`. Clears `is_regular` for the rows that need the row parser."""
        is_integer = part in _INTEGER_PARTS
        column = cells.cast(pl.Int64, strict=False) if is_integer else cells
        if is_integer:  # the cast accepts a sign, which sorts before "0"
            is_unusual = column.is_null() | (cells < "0") | (cells.str.len_bytes() > _MAX_INTEGER_DIGITS)
        else:
            is_unusual = self._find_unusual_text(part, cells)
        if is_unusual.any():
            distinct = cells.filter(is_unusual).unique().to_list()
            values = self._parse_distinct_cells(part, distinct)
            if len(values) < len(distinct):
                is_regular &= ~cells.is_in([cell for cell in distinct if cell not in values]).to_numpy()
            if values:
                texts = pl.Series(list(values.values()), dtype=pl.String)
                column = cells.replace_strict(list(values), texts.cast(column.dtype), default=column)
        return column

    def _find_unusual_text(self, part: str, cells: pl.Series) -> pl.Series:
        """True for each cell that may not be its own value, or may make its row irregular."""
        if part in _CANONICAL_PATTERNS:
            return ~cells.str.contains(f"^(?:{_CANONICAL_PATTERNS[part]})$")
        if part not in (*ID_PARTS, "headline"):
            return cells.is_not_null()
        literals = get_null_cells(part) | ({*NULL_MARKERS, self._key_header} if part == "item" else set())
        patterns = [FLOAT_ID.pattern, *map(pl.escape_regex, literals)]
        patterns += [f"(?i:{TOTAL_LABEL.pattern})"] if part == "item" else []
        return cells.str.contains(f"^(?:{'|'.join(patterns)})$|^{_WHITESPACE}|{_WHITESPACE}$")

    def _parse_distinct_cells(self, part: str, cells: Iterable[str]) -> dict[str, str | None]:
        """The value of each cell as text, without the cells that make a row irregular."""
        values = {}
        for cell in cells:
            with suppress(ValueError):
                [value] = self._row_parser.parse_cells(part, [cell])
                if self._is_regular(part, cell, value):
                    encode = _encode_json if part in JSON_PARTS else str
                    values[cell] = None if value is None else encode(value)
        return values

    def _is_regular(self, part: str, cell: str, value: object) -> bool:
        if part == self._header.key_part and (value is None or cell.strip() == self._key_header):
            return False
        if part == "event":
            return value in _REGULAR_KINDS
        if part == "item" and isinstance(value, str):
            return value not in NULL_MARKERS and not TOTAL_LABEL.fullmatch(value)
        if part in _INTEGER_PARTS and value is not None:
            return isinstance(value, int) and value <= limits.MAX_COUNT
        return True


def _encode_json(value: object) -> str:
    return msgspec.json.encode(value).decode()

"""Parses a table's rows into JSON events. It defines what every row means, and reports every error.

The standard library's `csv` splits these rows: Polars reports no line numbers, and cannot return a row
that has more cells than the header.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import batched, chain, compress, islice
from typing import IO, TYPE_CHECKING, Any

import msgspec

from unbait.service.errors import UserError
from unbait.service.file_formats.columns import COUNT_PARTS
from unbait.service.file_formats.pages import RecordPage
from unbait.stream.events import limits
from unbait.stream.events.schema import NULL_LITERALS

from .cells import (
    NULL_CELLS,
    get_cell_parser,
    get_null_cells,
    has_grouping_points,
    parse_json_or_text,
    parse_point_grouped_count,
)
from .date_columns import infer_date_parser, join_date_and_time
from .header import TableHeader
from .total_rows import TOTAL_LABEL, TotalRowFilter

if TYPE_CHECKING:
    from _csv import Reader

PAGE_ROWS = 2500
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
# A code fence, a comment, or psql's rule or footer.
_NON_DATA_LINE = re.compile(r"\s*(```.*|(#|//) .*|#+|-+(\+-+)+|\(\d+ rows?\))\s*")
_YEAR = re.compile(r"\d{4}|\d/\d\d?/\d")
_PERIOD_NAMES = ("time", "day", "week", "month")
_NULL_FIELDS = ("", "\\N", "NULL", "NaN")  # as a field, `null` removes it and "None" or "NA" is text
_FIELD_PARTS = ("headline", "context")  # on the row of an item or a user, these are fields
_PROFILE_KINDS = ("item", "metadata", "user")

type TableRow = tuple[int, list[str]]
"""The number of a row's last line, and its cells."""

csv.field_size_limit(limits.MAX_EVENT_BYTES)


def read_rows(text: IO[str], header: TableHeader) -> Iterator[TableRow]:
    """The rows below `header`."""
    text.seek(0)
    reader = split_cells(islice(text, header.line, None), header)
    rows = ((header.line + reader.line_num, cells) for cells in reader)
    return chain(read_first_row(rows, header), rows)


def split_cells(lines: Iterable[str], header: TableHeader) -> Reader:
    """Return a CSV reader over `lines`, with the delimiter of `header`."""
    return csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)


def read_first_row(rows: Iterator[TableRow], header: TableHeader) -> list[TableRow]:
    """Consume the first of `rows`, and return it unless it holds units or a Markdown table's rule."""
    index = header.indexes[header.key_part]
    return [
        (line, cells)
        for line, cells in islice(rows, 1)
        if "".join(cells[index : index + 1]).strip(" -:") or re.search(r"\d", "".join(cells))
    ]


def encode_events(columns: Mapping[str, Sequence[object]]) -> list[bytes]:
    """A JSON object for each row of `columns`, which are keyed by part. None is an absent value."""
    return list(map(msgspec.json.encode, map(_define_struct(*columns), *columns.values(), strict=True)))


@lru_cache
def _define_struct(*parts: str) -> type[msgspec.Struct]:
    return msgspec.defstruct("Row", [(part, object, None) for part in parts], omit_defaults=True, gc=False)


class RowParser:
    """Parses one table, a page at a time and within it a column at a time, which runs the least Python."""

    def __init__(self, text: IO[str], header: TableHeader) -> None:
        self.header = header
        self.indexes = dict(header.indexes)
        """The column index of each part that is read."""
        self.total_rows = TotalRowFilter[tuple[int, bytes]]()
        self._cell_parsers = {part: get_cell_parser(part) for part in self.indexes}
        self._infer_formats(text)

        time_index = header.find_column("time")
        self.time_of_day_index = (
            time_index if self.indexes.get("timestamp", time_index) != time_index else None
        )
        """The index of a `time` column that completes the dates in the timestamp's column."""
        self._field_indexes = {
            cell.strip(): index
            for index, cell in enumerate(header.cells)
            if cell.strip() and index not in self.indexes.values()
        }
        # On an item's row, `date` describes the item, and is not the time of the edit.
        self._is_timestamp_a_field = self.indexes.get("timestamp", -1) == header.find_column("date")
        if self._is_timestamp_a_field:
            self._field_indexes[header.cells[self.indexes["timestamp"]].strip()] = self.indexes["timestamp"]
        self._field_indexes |= {part: self.indexes[part] for part in _FIELD_PARTS if part in self.indexes}

    def _infer_formats(self, text: IO[str]) -> None:
        def read_cells(parts: Sequence[str], row_count: int | None = None) -> Iterator[str]:
            indexes = [self.indexes[part] for part in parts if part in self.indexes]
            rows = (cells for _, cells in islice(read_rows(text, self.header), row_count))
            cells = (row[index].strip() for row in rows for index in indexes if index < len(row))
            return (cell for cell in cells if cell not in NULL_CELLS)

        # A column such as `time` or `day` may hold a duration or a weekday instead.
        is_uncertain = self.indexes.get("timestamp", -1) in map(self.header.find_column, _PERIOD_NAMES)
        if is_uncertain and not any(map(_YEAR.search, read_cells(["timestamp"], PAGE_ROWS))):
            del self.indexes["timestamp"]
        if "timestamp" in self.indexes:
            parse_date = infer_date_parser(read_cells(["timestamp"]))
            self._cell_parsers["timestamp"] = lambda _, cell: parse_date(cell)
        if self.header.delimiter == ";" and has_grouping_points(read_cells(COUNT_PARTS, PAGE_ROWS)):
            self._cell_parsers |= dict.fromkeys(COUNT_PARTS, parse_point_grouped_count)

    def parse_cells(self, part: str, cells: Iterable[str]) -> list[Any]:
        """The value of each of `cells` as `part`, None if absent. Raises ValueError if one is ambiguous."""
        parse, null_cells = self._cell_parsers[part], get_null_cells(part)
        return [None if cell in null_cells else parse(part, cell) for cell in map(str.strip, cells)]

    def parse_rows(self, rows: Iterable[TableRow]) -> Iterator[RecordPage]:
        """Rows must come in file order. Those that may be totals are left to `build_deferred_page`."""
        for page_rows in batched(rows, PAGE_ROWS, strict=False):
            try:
                yield self._parse_page(page_rows)
            except UserError:  # repeat a row at a time, to name the first invalid one
                yield from (self._parse_page([row]) for row in page_rows)

    def build_deferred_page(self) -> RecordPage:
        """The deferred rows that are not totals. Call it after the last row."""
        rows = self.total_rows.list_item_rows()
        return RecordPage("line", [line for line, _ in rows], [record for _, record in rows])

    def _parse_page(self, rows: Sequence[TableRow]) -> RecordPage:
        """An error names the correct line only if there is one row."""
        if not (rows := self._select_data_rows(rows)):
            return RecordPage("line", [], [])
        lines, cells = [line for line, _ in rows], [cells for _, cells in rows]
        try:
            columns = {
                part: self.parse_cells(part, [row[index] for row in cells])
                for part, index in self.indexes.items()
            }
        except ValueError as error:
            raise UserError(f"line {lines[0]}: {error}") from None
        if self.time_of_day_index is not None:
            times = [row[self.time_of_day_index] for row in cells]
            columns["timestamp"] = list(map(join_date_and_time, columns["timestamp"], times, strict=True))
        if self.header.has_events:
            self._add_fields(columns, cells)
        else:
            columns["event"] = ["counts"] * len(rows)
        records = encode_events(columns)
        is_kept = self._defer_possible_totals(columns, lines, records)
        return RecordPage("line", list(compress(lines, is_kept)), list(compress(records, is_kept)))

    def _select_data_rows(self, rows: Sequence[TableRow]) -> list[TableRow]:
        """Drop empty rows and repeats of the header, and pad the others to the header's width."""
        data_rows, header, width = [], self.header.cells, len(self.header.cells)
        for line, cells in rows:
            if not (joined := "".join(cells)).strip() or cells == header:
                continue
            if not joined.isascii() and _UNDECODED_BYTE.search(joined):
                raise UserError(
                    f"line {line} is not UTF-8, and its encoding is unknown: save the file as CSV UTF-8"
                )
            if len(cells) != width:
                if len(cells) == 1 and _NON_DATA_LINE.fullmatch(joined):
                    continue
                if "".join(cells[width:]).strip():
                    if any(TOTAL_LABEL.fullmatch(cell.strip()) for cell in cells):
                        continue
                    raise UserError(
                        f"line {line} has more cells than the header, {len(cells)} against {width}:"
                        f" remove {cells[-1][:60]!r}, or quote a value with {self.header.delimiter!r}"
                    )
                cells = cells + [""] * (width - len(cells))
            data_rows.append((line, cells))
        return data_rows

    def _add_fields(self, columns: dict[str, list[Any]], rows: list[list[str]]) -> None:
        """Without a `fields` cell, an item's or user's fields are the columns that hold no other part."""
        fields = columns.setdefault("fields", [None] * len(rows))
        for row_index, kind in enumerate(columns["event"]):
            if kind in _PROFILE_KINDS and self._is_timestamp_a_field:
                columns["timestamp"][row_index] = None
            if kind in _PROFILE_KINDS and fields[row_index] is None:
                cells = {name: rows[row_index][index].strip() for name, index in self._field_indexes.items()}
                fields[row_index] = {
                    name: parse_json_or_text(name, cell)
                    for name, cell in cells.items()
                    if cell not in _NULL_FIELDS
                }

    def _defer_possible_totals(
        self, columns: dict[str, list[Any]], lines: list[int], records: list[bytes]
    ) -> list[bool]:
        """False for each row that is, or may be, a total of other rows."""
        kinds, items = columns["event"], columns.get("item", [None] * len(lines))
        is_kept = [True] * len(lines)
        if self.header.has_events:
            total_kinds = {kind for kind in set(kinds) if kind is not None and TOTAL_LABEL.fullmatch(kind)}
            is_kept = [
                kind not in total_kinds
                and (kind is not None or item is None or not TOTAL_LABEL.fullmatch(item))
                for kind, item in zip(kinds, items, strict=True)
            ]
        if not (counts := {part: columns[part] for part in COUNT_PARTS if part in columns}):
            return is_kept
        start = 0
        # SQL's ROLLUP gives its total a null item.
        labels = ["" if item is None or item in NULL_LITERALS else item for item in items]
        for index, label in enumerate(labels):
            if (not label or TOTAL_LABEL.fullmatch(label)) and (
                kinds[index] in ("counts", None) or not is_kept[index]
            ):
                self.total_rows.add_items({part: column[start:index] for part, column in counts.items()})
                if is_kept[index]:
                    row_counts = {part: column[index] for part, column in counts.items()}
                    self.total_rows.defer_row((lines[index], records[index]), label, row_counts)
                is_kept[index], start = False, index + 1
        self.total_rows.add_items({part: column[start:] for part, column in counts.items()})
        return is_kept

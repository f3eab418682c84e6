"""Reads a large table in blocks: runs of regular rows become frames, and the rest goes to the row parser."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import islice
from typing import IO, NamedTuple, Self

import msgspec
import numpy as np
import polars as pl

from unbait.service.file_formats.columns import COUNT_PARTS
from unbait.service.file_formats.pages import RecordPage

from .column_parser import JSON_PARTS, ColumnParser
from .row_parser import PAGE_ROWS, RowParser, TableRow, encode_events, read_first_row, split_cells

BLOCK_CHARACTERS = 1 << 22
MIN_RUN_ROWS = 200
"""A frame has a fixed cost, so the row parser is faster for a shorter run of regular rows."""
_THREAD_COUNT = min(pl.thread_pool_size(), 4)


class FramePage(NamedTuple):
    """Regular rows on consecutive lines, with a column for each part."""

    first_line: int
    frame: pl.DataFrame

    def encode_records(self) -> Iterator[RecordPage]:
        """The rows as JSON, which is how the event decoder validates them and the service receives them."""
        frame = self.frame if "event" in self.frame else self.frame.with_columns(event=pl.lit("counts"))
        start = self.first_line
        for rows in frame.iter_slices(PAGE_ROWS):
            columns = rows.to_dict(as_series=False)
            for part in columns.keys() & JSON_PARTS:
                columns[part] = [text and msgspec.Raw(text) for text in columns[part]]
            yield RecordPage("line", range(start, start := start + len(rows)), encode_events(columns))


def parse_blocks(text: IO[str], row_parser: RowParser) -> Iterator[FramePage | RecordPage]:
    """The pages of the table in `text`, in file order, without the rows that `row_parser` defers."""
    header, column_parser = row_parser.header, ColumnParser(row_parser)
    text.seek(0)
    for _ in range(header.line):
        text.readline()
    texts = iter(lambda: text.read(BLOCK_CHARACTERS) + text.readline(), "")
    with ThreadPoolExecutor(_THREAD_COUNT) as pool:
        blocks = pool.map(lambda block: _Block(block, column_parser), texts, buffersize=_THREAD_COUNT)
        cursor = _LineCursor(blocks, header.line)
        rows = ((cursor.line_number, cells) for cells in split_cells(cursor, header))

        def read_irregular_rows() -> Iterator[TableRow]:
            # A run is taken only between rows, so a quoted cell may span lines that look regular.
            while cursor.has_next() and not cursor.is_in_run():
                yield from islice(rows, 1)

        yield from row_parser.parse_rows(read_first_row(rows, header))
        while cursor.has_next():
            if cursor.is_in_run():
                page = cursor.take_run()
                _add_item_totals(row_parser, page.frame)
                yield page
            else:
                yield from row_parser.parse_rows(read_irregular_rows())


def _add_item_totals(row_parser: RowParser, frame: pl.DataFrame) -> None:
    if parts := [part for part in COUNT_PARTS if part in frame]:
        counts = frame.select(parts)
        sums, maxima = (summary.fill_null(0).row(0, named=True) for summary in (counts.sum(), counts.max()))
        row_parser.total_rows.add_summary(len(frame), sums, maxima)


class _Block:
    """Whole lines of a table, and their parsed values."""

    def __init__(self, text: str, parser: ColumnParser) -> None:
        self._text = text
        self.frame, is_regular = parser.parse_block(text)
        self.run_ends = np.zeros(len(is_regular), np.int32)
        """For each line, the end index of its run of regular rows, or 0 if it is in no long run."""
        runs = np.flatnonzero(np.diff(is_regular, prepend=False, append=False)).reshape(-1, 2)
        for start, end in runs[runs[:, 1] - runs[:, 0] >= MIN_RUN_ROWS].tolist():
            self.run_ends[start:end] = end

    @cached_property
    def lines(self) -> list[str]:
        return self._text.split("\n")


class _LineCursor:
    """Iterates over the lines of consecutive blocks, and can take a run of regular rows at once."""

    def __init__(self, blocks: Iterator[_Block], line_number: int) -> None:
        self.line_number = line_number
        """The number of the last line consumed."""
        self._blocks, self._index, self._line_count = blocks, 0, 0
        self._block: _Block

    def has_next(self) -> bool:
        if self._index == self._line_count and (block := next(self._blocks, None)):
            self._block, self._index, self._line_count = block, 0, len(block.run_ends)
        return self._index < self._line_count

    def is_in_run(self) -> bool:
        return bool(self._block.run_ends[self._index])

    def take_run(self) -> FramePage:
        start, self._index = self._index, int(self._block.run_ends[self._index])
        page = FramePage(self.line_number + 1, self._block.frame[start : self._index])
        self.line_number += self._index - start
        return page

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        if not self.has_next():
            raise StopIteration
        self._index += 1
        self.line_number += 1
        return self._block.lines[self._index - 1] + "\n"

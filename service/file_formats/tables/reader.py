"""Reads a table with the parser that suits its size.

A table with an `event` column holds one event a row. One without holds totals: `counts` events.
"""

from collections.abc import Callable, Iterator
from typing import IO, TYPE_CHECKING

from unbait.service.file_formats.columns import ColumnOptions
from unbait.service.file_formats.pages import RecordPage
from unbait.stream.events.schema import Event

from .header import find_header
from .row_parser import RowParser, read_rows

if TYPE_CHECKING:
    import polars as pl

MIN_COLUMNAR_CHARACTERS = 1 << 20
"""Importing Polars takes 0.25 s of CPU time. The row parser reads a smaller table in less than that."""


def read_table_pages(text: IO[str], options: ColumnOptions = ()) -> Iterator[RecordPage]:
    """The rows as JSON events. `text` must be seekable: its start is read again to infer the formats."""
    parser = RowParser(text, find_header(text, options))
    if _is_large(text):
        from .block_parser import FramePage, parse_blocks

        for page in parse_blocks(text, parser):
            yield from page.encode_records() if isinstance(page, FramePage) else [page]
    else:
        yield from parser.parse_rows(read_rows(text, parser.header))
    yield parser.build_deferred_page()


def read_table_totals(
    text: IO[str], options: ColumnOptions, decode_page: Callable[[RecordPage], list[Event]]
) -> pl.DataFrame | None:
    """The rows of a large table of totals, in `TOTALS_SCHEMA`; None for any other table.

    `decode_page` validates the rows that Polars cannot.
    """
    header = find_header(text, options)
    if header.has_events or not _is_large(text):
        return None
    from .totals_frame import collect_totals

    return collect_totals(text, RowParser(text, header), decode_page)


def _is_large(text: IO[str]) -> bool:
    text.seek(0)
    return len(text.read(MIN_COLUMNAR_CHARACTERS)) == MIN_COLUMNAR_CHARACTERS

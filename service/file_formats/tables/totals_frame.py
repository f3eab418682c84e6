"""Collects a large table of totals into one frame, without an event object for each row."""

from collections.abc import Callable, Iterator, Sequence
from typing import IO

import polars as pl

from unbait.service.file_formats.columns import COUNT_PARTS
from unbait.service.file_formats.pages import RecordPage
from unbait.stream.events import limits
from unbait.stream.events.schema import DEFAULT_FEED, NULL_MARKERS, Event
from unbait.stream.events.timestamps import parse_timestamp

from .block_parser import parse_blocks
from .row_parser import RowParser

TOTALS_SCHEMA = pl.Schema(
    {"feed": pl.String(), "item": pl.String(), **dict.fromkeys(COUNT_PARTS, pl.Int64())}
)
"""A row for each `counts` event, in file order. No value is null.

The `feed` column is left out if the table has none.
"""


def collect_totals(
    text: IO[str], parser: RowParser, decode_page: Callable[[RecordPage], list[Event]]
) -> pl.DataFrame:
    """The table in `text`, in TOTALS_SCHEMA. A page that may hold an invalid row goes to `decode_page`."""

    def read_frames() -> Iterator[pl.DataFrame]:
        for page in parse_blocks(text, parser):
            if isinstance(page, RecordPage):
                yield _convert_events(decode_page(page))
            elif _is_valid(page.frame):
                yield page.frame
            else:
                yield from (_convert_events(decode_page(records)) for records in page.encode_records())
        yield _convert_events(decode_page(parser.build_deferred_page()))

    return pl.concat(
        (_apply_defaults(frame, "feed" in parser.indexes) for frame in read_frames()), rechunk=False
    )


def _is_valid(frame: pl.DataFrame) -> bool:
    """Whether the event decoder would certainly accept every row of `frame`."""
    has_count = pl.any_horizontal(pl.col(part).is_not_null() for part in COUNT_PARTS if part in frame)
    is_short = pl.all_horizontal(pl.col(pl.String).str.len_bytes() <= limits.MAX_ID_LENGTH)
    try:
        for timestamp in frame["timestamp"].drop_nulls().unique() if "timestamp" in frame else ():
            parse_timestamp(timestamp)
    except ValueError:
        return False
    return bool(frame.select(has_count.all() & is_short.all()).item())


def _convert_events(events: Sequence[Event]) -> pl.DataFrame:
    return pl.DataFrame(
        {part: [getattr(event, part) for event in events] for part in TOTALS_SCHEMA}, TOTALS_SCHEMA
    )


def _apply_defaults(frame: pl.DataFrame, has_feed: bool) -> pl.DataFrame:
    feed = pl.when(~pl.col("feed").is_in(list(NULL_MARKERS))).then("feed").otherwise(pl.lit(DEFAULT_FEED))
    counts = {
        part: pl.col(part).fill_null(0) if part in frame else pl.lit(0, pl.Int64) for part in COUNT_PARTS
    }
    return frame.select(*[feed] if has_feed else [], "item", **counts)

"""Prints Polars frames, byte for byte as `output.print_rows` prints their rows.

Polars formats the common values. Each distinct other value goes once to the function that `output` uses.
"""

import io
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any, cast

import polars as pl

from .output import (
    COLUMN_GAP,
    FORMULA_PREFIXES,
    PAGE_ROWS,
    OutputFormat,
    escape_formula,
    format_cell,
    format_json,
    measure_width,
)

_THREAD_COUNT = min(pl.thread_pool_size(), 4)
_POSSIBLE_FORMULA = rf"^(?:[\s\x1c-\x1f]|{'|'.join(map(pl.escape_regex, FORMULA_PREFIXES))})"
_MIN_POSITIONAL_FLOAT = 1e-4  # Python writes a smaller one as 1e-05, and Polars as 0.00001
_MAX_JSON_PAGE_ROWS = 8000  # JSON rows are long, and the allocator faults in larger buffers for every page
_PLACEHOLDER = "\0"
_DIGIT_GROUPS = pl.Series([f",{group:03}" for group in range(1000)])


def print_frames(
    build_frame: Callable[[slice], pl.DataFrame], row_count: int, format: OutputFormat, columns: Sequence[str]
) -> None:
    """Print `row_count` rows, at least one. Several threads call `build_frame` with a page's row range.

    `columns` selects a table's columns. Floats must be finite and below 1e16.
    """
    page_rows = min(PAGE_ROWS, _MAX_JSON_PAGE_ROWS) if format == "json" else PAGE_ROWS

    def render_page(start: int) -> memoryview:
        frame, buffer = build_frame(slice(start, min(start + page_rows, row_count))), io.BytesIO()
        flat_frame = frame.unnest(pl.selectors.struct(), separator="_")
        if format == "csv":
            pl.DataFrame(map(_format_csv_column, flat_frame)).write_csv(buffer, include_header=not start)
        elif format == "json":
            elements = _format_json_elements(flat_frame, frame.schema)
            elements.write_csv(buffer, include_header=False, quote_style="never", line_terminator="")
            if not start:
                buffer.getbuffer()[0] = ord("[")
        else:
            _format_table(flat_frame.select(columns)).write_csv(
                buffer, include_header=False, quote_style="never"
            )
        return buffer.getbuffer()

    sys.stdout.flush()
    with ThreadPoolExecutor(_THREAD_COUNT) as pool:
        sys.stdout.buffer.writelines(
            pool.map(render_page, range(0, row_count, page_rows), buffersize=_THREAD_COUNT)
        )
    if format == "json":
        print("\n]")


def _format_unusual_values(
    column: pl.Series, is_unusual: pl.Series, format_value: Callable[[Any], object], texts: pl.Series
) -> pl.Series:
    """`texts`, but with `format_value` of the value in `column` wherever `is_unusual` is true."""
    if not len(indexes := is_unusual.arg_true()):
        return texts
    values = column.gather(indexes).to_list()
    texts_by_value = {value: format_value(value) for value in set(values)}
    return (
        texts.cast(pl.String)
        .clone()
        .scatter(indexes, pl.Series(list(map(texts_by_value.get, values)), dtype=pl.String))
    )


def _format_booleans(column: pl.Series, format_value: Callable[[bool], str]) -> pl.Series:
    return pl.Series(column.name, [format_value(False), format_value(True)]).gather(column.cast(pl.UInt32))


def _format_csv_column(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Boolean:
        return _format_booleans(column, str)
    if column.dtype == pl.String:
        return _format_unusual_values(column, column.str.contains(_POSSIBLE_FORMULA), escape_formula, column)
    if column.dtype == pl.Float64:
        return _format_unusual_values(
            column, (column != 0) & (column.abs() < _MIN_POSITIONAL_FLOAT), repr, column
        )
    return column


def _format_json_elements(flat_frame: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """One column with each row as a comma and an indented object, nested as in `schema`.

    `write_json` cannot indent, and with `msgspec.json.format` after it takes a fifth longer than this.
    """
    example = {
        name: dict.fromkeys(dtype.to_schema(), _PLACEHOLDER) if isinstance(dtype, pl.Struct) else _PLACEHOLDER
        for name, dtype in schema.items()
    }
    *prefixes, suffix = ("," + format_json([example])[1:-2]).split(format_json(_PLACEHOLDER))
    parts = chain.from_iterable(
        (pl.lit(prefix), pl.lit(_format_json_column(column)).fill_null("null"))
        for prefix, column in zip(prefixes, flat_frame, strict=True)
    )
    return pl.select(pl.concat_str(*parts, pl.lit(suffix)))


def _format_json_column(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column.cast(pl.String)
    return _format_unusual_values(
        column, column.str.contains(r'["\\\x00-\x1f]'), format_json, '"' + column + '"'
    )


def _format_table(frame: pl.DataFrame) -> pl.DataFrame:
    """One column of lines, starting with the header."""
    padded = pl.DataFrame(map(_pad_column, frame))
    return padded.select(pl.concat_str(pl.all(), separator=COLUMN_GAP).str.strip_chars_end())


def _pad_column(column: pl.Series) -> pl.Series:
    """The header and the cells of `column`, padded to one width."""
    texts, is_unusual = _format_table_column(column)
    cells = pl.Series(column.name, [column.name]).append(
        _format_unusual_values(column, is_unusual.fill_null(True), format_cell, texts)
    )
    lengths = cells.str.len_bytes()
    width = cast(int, lengths.max())
    if column.dtype != pl.String:
        if lengths[1:].min() == width:  # Padding would copy every cell, and only the header needs it.
            return cells[:1].str.pad_start(width).append(cells[1:])
        return cells.str.pad_start(width)
    if not is_unusual.any():
        return cells.str.pad_end(width)
    widths = pl.Series(list(map(measure_width, cells.to_list())))
    return cells.str.pad_end(widths.max() - widths + cells.str.len_chars())


def _format_table_column(column: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each value as `format_cell` gives it, and a mask of those for which that text may be wrong."""
    if column.dtype == pl.Boolean:
        return _format_booleans(column, format_cell), column.is_null()
    if column.dtype == pl.String:
        return column, column.str.contains("[^ -~]")
    value = pl.col(column.name)
    if column.dtype.is_integer():
        text, is_unusual = _group_digits(value, cast(int, column.max() or 0)), value < 0
    else:
        scale = pl.when(value >= 0.1).then(10**4).otherwise(10**6)
        scaled = value * scale
        # Adding `scale` puts a 1 before the decimals, which keeps their leading zeros.
        text = "0." + (scaled.round().cast(pl.Int64, strict=False) + scale).cast(pl.String).str.slice(1)
        is_near_tie = (scaled - scaled.floor() - 0.5).abs() < 1e-6
        is_unusual = is_near_tie | ~value.is_between(0, 0.9999)
    texts, mask = column.to_frame().select(text=text, is_unusual=is_unusual)
    return texts, mask


def _group_digits(value: pl.Expr, maximum: int) -> pl.Expr:
    """Integers from 0 to `maximum` as text, with commas between thousands."""
    if maximum < 1000:
        return value.cast(pl.String)
    last_group = pl.lit(_DIGIT_GROUPS).gather(value % 1000)
    grouped = pl.concat_str(_group_digits(value // 1000, maximum // 1000), last_group)
    return pl.when(value >= 1000).then(grouped).otherwise(value.cast(pl.String))

"""Prints results as a table, JSON or CSV. `frame_output` prints the same bytes from Polars frames."""

import csv
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import batched
from typing import IO, Any, Literal

import msgspec

OutputFormat = Literal["table", "json", "csv"]
OutputRow = Mapping[str, Any]

PAGE_ROWS = 50_000
COLUMN_GAP = "  "
FORMULA_PREFIXES = ("=", "+", "-", "@")


def print_rows(rows: Iterable[OutputRow], format: OutputFormat, columns: Sequence[str] | None = None) -> None:
    """Print `rows` a page at a time. `columns` selects a table's columns; by default the first page does.

    In a table and in CSV, nested values become columns such as `wilson_lower`.
    """
    if format == "json":
        separator = "["
        for elements in batched(rows, PAGE_ROWS, strict=False):
            print(separator + format_json(elements)[1:-2], end="")
            separator = ","
        print("[]" if separator == "[" else "\n]")
    elif format == "csv":
        write_csv(rows, sys.stdout)
    else:
        for page in batched(map(_flatten_row, rows), PAGE_ROWS, strict=False):
            _print_table(page, columns := columns or _list_columns(page))


def print_row(row: OutputRow, format: OutputFormat, columns: Sequence[str] | None = None) -> None:
    """As `print_rows`, but the JSON is an object."""
    if format == "json":
        print(format_json(row))
    else:
        print_rows([row], format, columns)


def format_json(value: object) -> str:
    """Encode `value` as indented JSON."""
    return msgspec.json.format(msgspec.json.encode(value)).decode()


def write_csv(rows: Iterable[OutputRow], file: IO[str]) -> None:
    """Write `rows` with a header, and with formulas escaped."""
    writer, columns = csv.writer(file, lineterminator="\n"), None
    for page in batched(map(_flatten_row, rows), PAGE_ROWS, strict=False):
        if columns is None:
            writer.writerow(columns := _list_columns(page))
        writer.writerows([escape_formula(row.get(name)) for name in columns] for row in page)


def escape_formula(value: object) -> object:
    """Prefix an apostrophe to a string that a spreadsheet would run as a formula."""
    is_formula = isinstance(value, str) and (
        value.lstrip().startswith(FORMULA_PREFIXES) or value[:1] in ("\t", "\r")
    )
    return f"'{value}" if is_formula else value


def format_cell(value: object) -> str:
    """`value` as a table shows it. Control characters are escaped, so that no terminal interprets them."""
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:.4f}" if abs(value) >= 0.1 else f"{value:.6f}"
    text = str(value)
    return text if text.isprintable() else repr(text)[1:-1]


def measure_width(text: str) -> int:
    """The number of terminal columns that printable `text` occupies: two for a CJK character."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _flatten_row(row: OutputRow, prefix: str = "") -> dict[str, object]:
    flat_row: dict[str, object] = {}
    for name, value in row.items():
        if isinstance(value, dict):
            flat_row |= _flatten_row(value, f"{prefix}{name}_")
        else:
            flat_row[prefix + name] = value
    return flat_row


def _list_columns(rows: Sequence[OutputRow]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def _print_table(rows: Sequence[OutputRow], columns: Sequence[str]) -> None:
    """Only the widths come from rich: `rich.table.Table` takes 0.8 ms a row, too slow for a long ranking."""
    padded_columns = []
    for name in columns:
        cells = [name, *(format_cell(row.get(name)) for row in rows)]
        widths = list(map(measure_width, cells))
        column_width = max(widths)
        pad = str.ljust if any(isinstance(row.get(name), str) for row in rows) else str.rjust
        padded_columns.append(
            [pad(cell, column_width - width + len(cell)) for cell, width in zip(cells, widths, strict=True)]
        )
    print("\n".join(COLUMN_GAP.join(line).rstrip() for line in zip(*padded_columns, strict=True)))

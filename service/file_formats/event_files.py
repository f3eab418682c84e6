"""Reads events from files: JSON, JSON Lines or CSV, each plain or gzipped. The content decides the format."""

import csv
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import filterfalse, islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Literal, cast

from unbait.service.errors import UserError
from unbait.stream.events.framing import split_records, wrap_text_stream
from unbait.stream.events.schema import Event
from unbait.stream.storage.batching import batch_by_bytes

from .columns import ColumnOptions
from .pages import RecordPage, RejectHandler
from .tables.reader import read_table_pages, read_table_totals

if TYPE_CHECKING:
    import polars as pl

_JSON_START = re.compile(r"{|\[\s*($|[{\[\]])")
_COMMENT_OR_FENCE = re.compile(r"\s*(?://|#|```)")  # no line of valid JSON starts so
_STRING_OR_TRAILING_COMMA = re.compile(rb'("(?:[^"\\]|\\.)*+"?)|,(?=\s*[}\]])')
_UNSUPPORTED_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1")
_GZIP_SIGNATURE = b"\x1f\x8b"
_PAGE_BYTES = 1 << 19


@contextmanager
def open_input(path: Path) -> Iterator[IO[bytes]]:
    """Open `path`, or standard input for `-`, as a seekable file."""
    with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
        yield file if file.seekable() else io.BytesIO(file.read())


def read_records(file: IO[bytes], name: str, columns: ColumnOptions = ()) -> Iterator[tuple[str, bytes]]:
    """Each record's location in `file`, and its JSON, valid or not. `name` is for error messages."""
    with _open_text(file, name) as text:
        for page in _read_pages(text, columns):
            yield from ((page.get_location(index), record) for index, record in enumerate(page.records))


def read_events(
    path: Path, on_reject: RejectHandler | None = None, columns: ColumnOptions = ()
) -> Iterator[Event]:
    """The events in `path`. An invalid record goes to `on_reject`, or without one raises UserError."""
    with open_input(path) as file:
        yield from read_file_events(file, str(path), on_reject, columns)


def read_file_events(
    file: IO[bytes], name: str, on_reject: RejectHandler | None, columns: ColumnOptions
) -> Iterator[Event]:
    """As `read_events`, for an open file."""
    with _open_text(file, name) as text:
        for page in _read_pages(text, columns):
            yield from page.decode_events(name, on_reject)


def read_totals(
    file: IO[bytes], name: str, on_reject: RejectHandler | None, columns: ColumnOptions
) -> pl.DataFrame | None:
    """The `counts` events of a large table of totals, in `TOTALS_SCHEMA`; None for any other file."""
    with _open_text(file, name) as text:
        if _detect_format(text) != "table":
            return None
        return read_table_totals(text, columns, lambda page: page.decode_events(name, on_reject))


@contextmanager
def _open_text(file: IO[bytes], name: str) -> Iterator[IO[str]]:
    """Decompress and decode `file` from its start. Errors in the block become a UserError with `name`."""
    file.seek(0)
    signature = file.read(4)
    file.seek(0)
    if signature in _UNSUPPORTED_SIGNATURES:
        raise UserError(f"{name} is a workbook, an archive or Parquet: save it as CSV UTF-8 or JSON Lines")
    text = None
    try:
        is_compressed = signature.startswith(_GZIP_SIGNATURE)
        text = wrap_text_stream(cast(IO[bytes], gzip.GzipFile(fileobj=file)) if is_compressed else file)
        yield text
    except (EOFError, zlib.error, gzip.BadGzipFile, csv.Error, UnicodeError) as error:
        raise UserError(f"{name} is corrupt or truncated: {error}") from None
    except UserError as error:
        raise UserError(f"{name}: {error}") from None
    finally:
        if text and not file.closed:
            text.detach()  # otherwise it would close the caller's file


def _detect_format(text: IO[str]) -> Literal["json", "table", "empty"]:
    lines = [line.strip() for line in text.read(65_536).splitlines() if line.strip()]
    lines = list(islice(filterfalse(_COMMENT_OR_FENCE.match, lines), 5)) or lines
    text.seek(0)
    return "json" if any(map(_JSON_START.match, lines)) else "table" if lines else "empty"


def _read_pages(text: IO[str], columns: ColumnOptions) -> Iterator[RecordPage]:
    match _detect_format(text):
        case "json":
            # Records stay bytes: the event decoder validates each one, and `replay` sends it unchanged.
            records = split_records(filterfalse(_COMMENT_OR_FENCE.match, text), _remove_trailing_commas)
            start = 1
            for batch in batch_by_bytes(records, _PAGE_BYTES):
                yield RecordPage("event", range(start, start := start + len(batch)), batch)
        case "table":
            yield from read_table_pages(text, columns)


def _remove_trailing_commas(document: bytes) -> bytes:
    """A hand-edited file may have a comma before a closing bracket."""
    return _STRING_OR_TRAILING_COMMA.sub(rb"\1", document)

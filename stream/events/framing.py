"""Splits a request body or a file into records: one event, an array, JSON Lines, or concatenated objects.

A malformed record remains a single record, so the adjacent records and their indexes are unaffected.
"""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import IO

import msgspec
import numpy as np

from unbait.scoring.arrays import Ints

RepairFunction = Callable[[bytes], bytes]

# Lookup tables, indexed by byte value.
_DEPTH_CHANGES = np.zeros(256, np.int8)
_DEPTH_CHANGES[list(b"[{")], _DEPTH_CHANGES[list(b"]}")] = 1, -1
_IS_TERMINATOR = np.isin(np.arange(256), list(b"]},"))

_ARRAY_DECODER = msgspec.json.Decoder(list[msgspec.Raw])
_VALUE_DECODER = msgspec.json.Decoder(msgspec.Raw)
_ARRAY_OF_OBJECTS = re.compile(rb"\[\s*{")


def compute_nesting_depths(data: bytes) -> Ints:
    """The number of open brackets after each byte of `data`. Brackets within JSON strings are ignored."""
    return np.cumsum(_DEPTH_CHANGES[_mask_strings(data)], dtype=np.int32)


def wrap_text_stream(stream: IO[bytes]) -> io.TextIOWrapper:
    """Read the seekable `stream` as UTF-8, UTF-16 or UTF-32, with any line ending.

    Invalid bytes are preserved as surrogates, so that only their own record is rejected.
    """
    encoding = json.detect_encoding(stream.read(4))
    stream.seek(0)
    return io.TextIOWrapper(stream, encoding, errors="surrogateescape")


def split_lines(text: Iterable[str]) -> Iterator[bytes]:
    """The non-empty lines of `text` in UTF-8, stripped of whitespace and byte order marks."""
    return filter(None, (line.strip().lstrip("\ufeff").encode(errors="surrogateescape") for line in text))


def split_records(text: Iterable[str], repair: RepairFunction = bytes) -> Iterator[bytes]:
    """The records in the lines of `text`, in order. JSON Lines are streamed; an array is read into memory.

    `repair` rewrites any input that is neither one valid object on a line nor one valid array.
    """
    lines = split_lines(text)
    head = list(islice(lines, 2))
    lines = chain(head, lines)
    if head and head[0].startswith(b"[") and (len(head) == 1 or not _is_balanced(head[0])):
        document = b"\n".join(lines)
        if len(head) == 1 or head[0] == b"[" or _is_balanced(document):
            return _split_arrays(document, repair)
        lines = iter(document.split(b"\n"))
    return _split_objects(lines, repair)


def _split_objects(lines: Iterator[bytes], repair: RepairFunction) -> Iterator[bytes]:
    """A line that is one JSON object is one record. Other lines are buffered while they continue a value."""
    pending: list[bytes] = []
    for line in lines:
        if pending and (pending[-1][-1] in b"{[,:" or line[0] in b"}],:"):
            pending.append(line)
            continue
        if pending:
            yield from _split_irregular_lines(pending, repair)
            pending = []
        try:
            if line[0] == 0x7B and _VALUE_DECODER.decode(line):  # "{"
                yield line
                continue
        except msgspec.DecodeError, RecursionError:
            pass
        pending.append(line)
    if pending:
        yield from _split_irregular_lines(pending, repair)


def _split_irregular_lines(lines: list[bytes], repair: RepairFunction) -> Iterator[bytes]:
    """Split `lines` that hold several values, or parts of one. Unbalanced lines are split separately."""
    document = b"\n".join(lines)
    is_complete = len(lines) == 1 or (document[0] in b"{[" and _is_balanced(document))
    for part in [document] if is_complete else lines:
        if _ARRAY_OF_OBJECTS.match(part):
            yield from _split_arrays(part, repair)
        else:
            yield from _split_values(repair(part)) if part.startswith(b"{") and b"}" in part else [part]


def _split_arrays(document: bytes, repair: RepairFunction) -> Iterator[bytes]:
    """The elements of one array, or of several consecutive arrays."""
    try:
        return map(bytes, _ARRAY_DECODER.decode(document))
    except msgspec.DecodeError, RecursionError:
        return chain.from_iterable(
            _split_values(value[1:].removesuffix(b"]")) if value.startswith(b"[") else [value]
            for value in _split_values(repair(document))
        )


def _split_values(document: bytes) -> Iterator[bytes]:
    """Consecutive JSON values, as `jq` prints them, or separated by commas."""
    chars = _mask_strings(document)
    is_end = (np.cumsum(_DEPTH_CHANGES[chars], dtype=np.int32) == 0) & _IS_TERMINATOR[chars]
    boundaries = chain([0], map(int, np.flatnonzero(is_end) + 1), [len(document)])
    return filter(None, (document[start:end].strip(b", \n") for start, end in pairwise(boundaries)))


def _is_balanced(data: bytes) -> bool:
    """Whether no bracket is open at the end of `data`."""
    return bool(compute_nesting_depths(data)[-1] <= 0)


def _mask_strings(data: bytes) -> Ints:
    """The bytes of `data`, with those of JSON strings set to zero."""
    chars = np.frombuffer(data.replace(b"\\\\", b"  ").replace(b'\\"', b"  "), np.uint8)
    masked: Ints = chars * ~np.logical_xor.accumulate(chars == ord('"'))
    return masked

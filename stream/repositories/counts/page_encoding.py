"""The stored forms of facts and outcomes.

A page of facts is FACT rows, then one marker byte. A page of format 1 has no marker, so its size is even,
and its rows end before `layout` and `context`. Outcomes are stored as named, compressed columns.
"""

from compression import zstd

import msgspec
import numpy as np

from unbait.scoring.arrays import Records
from unbait.scoring.facts import FACT
from unbait.scoring.outcomes import OUTCOME

FORMAT_MARKER = b"\2"
_FORMAT_1_ROW_BYTES = 64


def is_format_1(page_size: int) -> bool:
    """Whether a page of `page_size` bytes has the rows of format 1."""
    return page_size % 2 == 0


def encode_page(facts: Records) -> bytes:
    """The stored form of `facts`."""
    return facts.tobytes() + FORMAT_MARKER


def decode_page(encoded: bytes) -> Records:
    """The FACT rows of a page of either format. The result may be read-only."""
    if not is_format_1(len(encoded)):
        return np.frombuffer(encoded, FACT, len(encoded) // FACT.itemsize)
    short_rows = np.frombuffer(encoded, np.uint8).reshape(-1, _FORMAT_1_ROW_BYTES)
    rows = np.zeros((len(short_rows), FACT.itemsize), np.uint8)
    rows[:, :_FORMAT_1_ROW_BYTES] = short_rows
    return rows.reshape(-1).view(FACT)


def compress_outcomes(outcomes: Records) -> bytes:
    """The stored form of `outcomes`."""
    columns = {name: zstd.compress(outcomes[name].tobytes(), 1) for name in OUTCOME.names or ()}
    return msgspec.msgpack.encode((len(outcomes), columns))


def decompress_outcomes(encoded: bytes | None) -> Records:
    """The inverse of `compress_outcomes`. None gives no rows, and a column that is not stored is zero."""
    if encoded is None:
        return np.zeros(0, OUTCOME)
    row_count, columns = msgspec.msgpack.decode(encoded, type=tuple[int, dict[str, bytes]])
    outcomes = np.zeros(row_count, OUTCOME)
    for name, column in columns.items():
        outcomes[name] = np.frombuffer(zstd.decompress(column), OUTCOME[name])
    return outcomes

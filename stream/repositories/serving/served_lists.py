"""The served log: a capped Redis stream of served lists with their propensities. It holds no user ids."""

from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec
import numpy as np

from unbait.scoring.arrays import Floats, Ints, select_top_indexes
from unbait.scoring.ranking.thompson_sampling import PropensitySource, ThompsonSample, TrialLifts
from unbait.stream.storage.keys import SERVED_LISTS
from unbait.stream.storage.store import Store

MAX_STORED_LISTS = 100_000
_LISTS_PER_PAGE = 1000
_MAX_STORED_SAMPLE_SIZE = 128
"""A sample of up to this many candidates is stored whole, at 12 bytes each, in place of its propensities."""
_APPEND_SCRIPT = "for _, list in ipairs(ARGV) do redis.call('XADD', KEYS[1], '*', 'list', list) end"
"""One command for many lists, because encoding a command for each would hold the GIL and delay requests."""


class ServedListHeader(msgspec.Struct, gc=False):
    """A served list's feed, ranking id, model version, order and Unix time."""

    feed: str
    ranking: str
    model: int | None
    by: Literal["score", "wilson", "ctr"]
    timestamp: float


class ServedListItem(msgspec.Struct, gc=False):
    """An item, and the probability that it had of the position in which it was served."""

    id: str
    propensity: float


class ServedListLine(ServedListHeader):
    """One line of the served log."""

    items: list[ServedListItem]


# The third element is the float32 propensities, or the sample's mean, stddev and value arrays, followed by
# the three arrays of its lifts if it has any.
_record_decoder = msgspec.msgpack.Decoder(tuple[ServedListHeader, list[str], bytes | list[bytes]])


def encode_served_list(header: ServedListHeader, item_ids: list[str], source: PropensitySource) -> bytes:
    """Returns the stored record. `item_ids` may be a prefix of the list that `source` describes.

    Most lists are never read, so a small sample's propensities are computed only when it is read.
    """
    payload: memoryview | list[memoryview]
    if not isinstance(source, ThompsonSample):
        payload = _encode_floats(source()[: len(item_ids)])
    elif len(source.value) <= _MAX_STORED_SAMPLE_SIZE:
        payload = list(map(_encode_floats, (source.mean, source.stddev, source.value, *(source.lifts or ()))))
    else:
        sample = source._replace(selected=source.selected[: len(item_ids)])
        payload = _encode_floats(sample.compute_propensities())
    return msgspec.msgpack.encode((header, item_ids, payload))


def decode_served_list(record: bytes) -> ServedListLine:
    """Decodes a `record` from `encode_served_list`."""
    header, item_ids, payload = _record_decoder.decode(record)
    if isinstance(payload, list):
        mean, stddev, value, *arrays = (np.frombuffer(array, "<f4") for array in payload)
        lifts = TrialLifts(arrays[0].astype(np.intp), arrays[1], arrays[2]) if arrays else None
        sample = ThompsonSample(mean, stddev, value, select_top_indexes(value, len(item_ids)), lifts)
        propensities = sample.compute_propensities()
    else:
        propensities = np.frombuffer(payload, "<f4")
    items = [
        ServedListItem(item_id, round(propensity, 8) or propensity)  # never rounded to 0
        for item_id, propensity in zip(item_ids, propensities.tolist(), strict=False)
    ]
    return ServedListLine(header.feed, header.ranking, header.model, header.by, header.timestamp, items)


def append_served_lists(store: Store, records: Sequence[bytes], retention_seconds: float) -> None:
    """Appends `records`, then trims the log to MAX_STORED_LISTS and to `retention_seconds`."""
    key = store.make_key(SERVED_LISTS)
    with store.redis.pipeline(transaction=False) as pipeline:
        pipeline.eval(_APPEND_SCRIPT, 1, key, *records)
        pipeline.xtrim(key, maxlen=MAX_STORED_LISTS)
        pipeline.xtrim(key, minid=max(int((store.clock() - retention_seconds) * 1000), 0))
        pipeline.execute()


def read_json_lines(store: Store) -> Iterator[bytes]:
    """Yields the log as chunks of JSON Lines, oldest first. Each line is a ServedListLine."""
    key, start, encoder = store.make_key(SERVED_LISTS), "-", msgspec.json.Encoder()
    while page := store.redis.xrange(key, start, count=_LISTS_PER_PAGE):
        yield encoder.encode_lines([decode_served_list(fields[b"list"]) for _, fields in page])
        start = f"({page[-1][0].decode()}"


def _encode_floats(values: Floats | Ints) -> memoryview:
    return np.ascontiguousarray(values, "<f4").data

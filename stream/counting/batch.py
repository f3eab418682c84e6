"""Decodes a batch of log records into raw facts. This part of counting needs no shared state."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from msgspec import msgpack

from unbait.scoring.arrays import Records
from unbait.stream.log.interface import PartitionBatch

from .chunk_decoding import RecordChunk, decode_chunk
from .interaction_types import InteractionTypes
from .raw_facts import RawFactBatch, concatenate_raw_facts
from .rejected_record import RejectedRecord

CHUNK_RECORD_COUNT = 4000
"""Records are decoded and flattened this many at a time, so that their events stay in the CPU cache."""

MapFunction = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


@dataclass
class DecodedBatch:
    known_feeds: list[str]
    """The feeds that existed before the batch."""
    feeds: list[str] = field(init=False)
    """`known_feeds`, followed by the feeds that the batch's events add."""
    raw_facts: RawFactBatch = field(init=False)
    origins: Records = field(init=False)
    """An EVENT_ORIGIN for each event of `raw_facts`."""
    edit_records: list[RejectedRecord] = field(default_factory=list)
    """The record of each edit, since the commit may reject it. Its reason is empty unless it is rejected."""
    rejects: list[RejectedRecord] = field(default_factory=list)
    """The records that are rejected entirely."""
    start_offsets: dict[str, int] = field(default_factory=dict)
    end_offsets: dict[str, int] = field(default_factory=dict)
    partition_ranges: list[PartitionBatch] = field(default_factory=list)
    """The partition batches, in order, without their records."""
    byte_count: int = 0
    oldest_arrival_time: float | None = None
    """When the oldest record reached the log, in Unix seconds."""

    def track_ranges(self, partition_batches: Iterable[PartitionBatch]) -> Iterator[PartitionBatch]:
        """Yield each of `partition_batches`, after recording its offsets, size and arrival time."""
        for part in partition_batches:
            self.start_offsets.setdefault(part.partition, part.start)
            self.end_offsets[part.partition] = part.end
            self.partition_ranges.append(part.with_records(()))
            self.byte_count += part.size_bytes
            if part.values:
                arrival_time = part.arrival_times[0]
                self.oldest_arrival_time = min(arrival_time, self.oldest_arrival_time or arrival_time)
            yield part


def decode_batch(
    partition_batches: Iterable[PartitionBatch],
    interaction_types: InteractionTypes,
    known_feeds: list[str],
    max_feeds: int,
    map_function: MapFunction = map,
) -> DecodedBatch:
    """Decode `partition_batches`, which must be consecutive within each partition.

    None of them is retained, so they may be read lazily. `map_function` may decode the chunks in other
    processes. These do not see each other's new feeds, so together they may exceed `max_feeds`.
    """
    batch = DecodedBatch(known_feeds)
    decode = partial(decode_chunk, interaction_types, set(known_feeds), max_feeds)
    decoded_chunks = map_function(decode, _split_chunks(batch.track_ranges(partition_batches)))
    raw_facts, origins, edit_records, rejects, feeds = zip(*decoded_chunks, strict=True)
    batch.raw_facts, batch.origins = concatenate_raw_facts(raw_facts), np.concatenate(origins)
    batch.edit_records, batch.rejects = list(chain(*edit_records)), list(chain(*rejects))
    batch.feeds = [*known_feeds, *sorted(set(chain(*feeds)).difference(known_feeds))]
    return batch


def _split_chunks(partition_batches: Iterable[PartitionBatch]) -> Iterator[RecordChunk]:
    """Chunks of CHUNK_RECORD_COUNT records. There is always a last one, which may be shorter or empty.

    This slices whole columns. `itertools.batched` needs a tuple per record, and takes four times as long.
    """
    values: list[bytes] = []
    arrival_times: list[Sequence[float]] = [[]]
    offset_runs: list[tuple[str, Sequence[int]]] = []
    for part in partition_batches:
        start = 0
        while start < len(part.values):
            if len(values) == CHUNK_RECORD_COUNT:
                yield RecordChunk(msgpack.encode(values), np.concatenate(arrival_times), offset_runs)
                values, arrival_times, offset_runs = [], [], []
            stop = start + CHUNK_RECORD_COUNT - len(values)
            values += part.values[start:stop]
            arrival_times.append(part.arrival_times[start:stop])
            offset_runs.append((part.partition, part.offsets[start:stop]))
            start = stop
    yield RecordChunk(msgpack.encode(values), np.concatenate(arrival_times), offset_runs)

"""Joins the propensities that the service logged (`GET /served`) to the exposures that clients reported."""

from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from unbait.scoring.arrays import Records
from unbait.scoring.facts import EXPOSURE
from unbait.scoring.model import find_key_indexes
from unbait.scoring.outcomes import mix_key_columns
from unbait.stream.events.hashing import hash_ids
from unbait.stream.events.schema import DEFAULT_FEED, Id, RankingEntry


class ServedListRecord(msgspec.Struct):
    ranking: Id
    items: list[RankingEntry]
    feed: Id = DEFAULT_FEED


def join_propensities(facts: Records, records: Iterable[bytes], source_name: str) -> Records:
    """Return a copy of `facts` with propensities from `records`, which hold one served list each, as JSON.

    A propensity applies only to the served position, so an item that the client moved gets none. Raises
    ValueError, naming `source_name`, if a record is invalid or none matches an exposure.
    """
    entries = [
        (str(served.feed), str(served.ranking), str(entry.id), position, entry.propensity)
        for served in _decode_records(records, source_name)
        for position, entry in enumerate(served.items, 1)
        if entry.propensity
    ]
    if not entries:
        raise ValueError(f"{source_name} contains no list with propensities")
    *id_columns, positions, propensities = zip(*entries, strict=True)
    entry_indexes = find_key_indexes(
        mix_key_columns(*(hash_ids(list(ids)) for ids in id_columns), np.array(positions, np.uint64)),
        mix_key_columns(facts["feed"], facts["ranking"], facts["item"], facts["position"].astype(np.uint64)),
    )
    is_match = (entry_indexes >= 0) & (facts["kind"] == EXPOSURE)
    if not is_match.any():
        raise ValueError(
            f"no list in {source_name} matches an exposure. "
            "Events must carry the reply's `ranking`, its feed, and each item's position."
        )
    facts = facts.copy()
    facts["propensity"][is_match] = np.array(propensities)[entry_indexes[is_match]]
    return facts


def _decode_records(records: Iterable[bytes], source_name: str) -> Iterator[ServedListRecord]:
    decoder = msgspec.json.Decoder(ServedListRecord)
    for number, record in enumerate(records, 1):
        try:
            yield decoder.decode(record)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise ValueError(f"list {number} of {source_name}: {error}") from None

"""Joins a table of item or user fields to the ids in the interactions."""

from typing import NamedTuple

import numpy as np

from unbait.scoring.arrays import Floats
from unbait.scoring.facts import Fields

from .columns import parse_times
from .fields import read_fields
from .ids import IdIndex, list_ids
from .table import Column, Table

PUBLISHED_ALIASES = ("published", "published_at", "publish_time", "publish_date", "publication_time")
MIN_PUBLICATION_TIME = 631_152_000
"""1990-01-01. A column with no later time holds years or flags, and is an ordinary field."""


class Profiles(NamedTuple):
    """All items, or all users."""

    ids: IdIndex
    fields: dict[int, Fields]
    """By key, for the ids that have a row."""
    published: Floats
    """Each id's publication time, or 0."""


def read_profiles(table: Table | None, role: str, interaction_ids: Column | None) -> Profiles:
    """`role` is "item" or "user". If several rows of `table` have the same id, the last one counts."""
    active_ids = list_ids(interaction_ids) if interaction_ids else []
    if not table:
        ids = IdIndex(active_ids)
        return Profiles(ids, {}, np.zeros(len(ids)))
    id_name = table.require_role(role, ["id"])
    id_column = table.get_column(id_name)
    described_ids = list_ids(id_column)
    ids = IdIndex([*described_ids, *active_ids])
    indexes = ids.require_indexes(id_column)
    if interaction_ids and active_ids and not set(map(str, active_ids)) & set(map(str, described_ids)):
        raise ValueError(
            f"{id_column.label} and {interaction_ids.label} have no id in common:"
            f" one has {described_ids[0]!r:.60}, and the other {active_ids[0]!r:.60}"
        )

    names, published = [name for name in table.column_names if name != id_name], np.zeros(len(ids))
    if role == "item" and (published_name := table.find_name(PUBLISHED_ALIASES)):
        times = parse_times(table.get_column(published_name), is_strict=False)
        if (is_time := times >= MIN_PUBLICATION_TIME).any():
            published[indexes] = np.where(is_time, times, 0)
            names.remove(published_name)
    fields = dict(zip(ids.keys[indexes].tolist(), read_fields(table, names), strict=True))
    return Profiles(ids, fields, published)

"""The parts of an event that a table's columns can hold."""

from collections.abc import Sequence

ColumnOptions = Sequence[tuple[str, str]]
"""The values of `--column`: a part, and the header of its column, or "" to read no column for it."""

COUNT_PARTS = ("exposures", "clicks", "satisfied")
ID_PARTS = ("id", "feed", "user", "session", "item", "ranking")
TOTALS_TABLE_PARTS = ("item", "feed", "user", "session", "timestamp", "headline", *COUNT_PARTS)
"""The parts that are read from a table without an `event` column."""
PARTS = (
    *TOTALS_TABLE_PARTS,
    "event",
    "id",
    "ranking",
    "position",
    "propensity",
    "type",
    "seconds",
    "items",
    "fields",
    "context",
)

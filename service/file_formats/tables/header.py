"""Finds a table's header row, and decides which part of an event each column holds."""

import csv
import re
from itertools import islice
from typing import IO, NamedTuple

from unbait.service.errors import UserError
from unbait.service.file_formats.columns import PARTS, TOTALS_TABLE_PARTS, ColumnOptions
from unbait.stream.events.normalization import normalize_keyword

_REQUIRED_TOTALS_PARTS = ("item", "exposures", "clicks")

# For each part, groups of other names for its column. The first group with a match decides.
_ALIASES = {
    "item": ["item_id itemid", "product_id article_id content_id story_id video_id post_id sku"],
    "user": ["user_id userid"],
    "session": ["session_id sessionid"],
    "ranking": ["ranking_id"],
    "id": ["event_id"],
    "exposures": ["impressions impr impression_count exposure_count"],
    "clicks": ["click_count"],
    "timestamp": ["datetime date_time event_time event_timestamp ts", "date event_date", "time"],
}
# In a table of events these could be the fields of an item.
_TOTALS_ALIASES = {
    "item": [
        "page pages top_pages landing_page page_path page_url url path link",
        "article product story video post content",
        "query queries top_queries",
    ],
    "exposures": ["impression exposure total_impressions shown", "views"],
    "clicks": ["click total_clicks url_clicks link_clicks"],
    "timestamp": ["day", "week", "month"],
}
_DERIVED_COLUMNS = {"", "ctr", "url_ctr", "click_rate", "rank", "average_position", "avg_position"}
_MAX_HEADER_LINE = 50


class TableHeader(NamedTuple):
    line: int
    delimiter: str
    cells: list[str]
    indexes: dict[str, int]
    """The column index of each part that the table holds."""

    @property
    def has_events(self) -> bool:
        """Whether each row is an event of the kind that it names. Otherwise the table holds totals."""
        return "event" in self.indexes

    @property
    def key_part(self) -> str:
        """The part that every data row has."""
        return "event" if self.has_events else "item"

    def find_column(self, name: str) -> int | None:
        """The index of the first column whose normalized header is `name`."""
        names = list(map(_normalize_name, self.cells))
        return names.index(name) if name in names else None


def find_header(text: IO[str], options: ColumnOptions) -> TableHeader:
    """Read `text` up to the header, past any title rows. `options` take precedence over known names."""
    explicit_names = {part: _normalize_name(header) for part, header in options}
    closest_cells, closest_score = [""], (0, 0)
    missing_parts: list[str] = list(_REQUIRED_TOTALS_PARTS)
    for line_number, line in enumerate(islice(text, _MAX_HEADER_LINE), 1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            matches = _match_columns(list(map(_normalize_name, cells)), explicit_names)
            required_parts = () if "event" in matches else _REQUIRED_TOTALS_PARTS
            absent_parts = [
                part
                for part in dict.fromkeys([*required_parts, *filter(explicit_names.get, explicit_names)])
                if part not in matches
            ]
            if not absent_parts and len(matches) > 1:
                return TableHeader(
                    line_number, delimiter, cells, _require_unique(matches, cells, line_number)
                )
            if (len(matches), len(cells)) > closest_score:
                closest_cells, closest_score, missing_parts = (
                    cells,
                    (len(matches), len(cells)),
                    absent_parts or missing_parts,
                )
    missing_names = ", ".join(f"`{part}`" for part in missing_parts)
    raise UserError(
        f"found neither JSON nor a header row with a column for {missing_names}."
        f" The closest row is {str(closest_cells)[:200]}. A table needs the columns `item`, `exposures`"
        f" and `clicks`, or an `event` column: name others as in --column {missing_parts[0]}=HEADER"
    )


def _normalize_name(cell: str) -> str:
    return re.sub(r"[\s_.-]+", "_", normalize_keyword(cell))


def _match_columns(names: list[str], explicit_names: dict[str, str]) -> dict[str, list[int]]:
    """For each part that has any, the indexes of the columns that best match it."""
    has_events = (explicit_names.get("event", "event") or None) in names
    matches = {}
    for part in PARTS if has_events else TOTALS_TABLE_PARTS:
        aliases = _ALIASES.get(part, []) + ([] if has_events else _TOTALS_ALIASES.get(part, []))
        groups = [
            {name for name in group.split() if name not in explicit_names.values()}
            for group in (part, *aliases)
        ]
        for group in [{explicit_names[part]} - {""}] if part in explicit_names else groups:
            if indexes := [index for index, name in enumerate(names) if name in group]:
                matches[part] = indexes
                break
    if not has_events and "item" not in matches and "item" not in explicit_names:
        used_indexes = {index for indexes in matches.values() for index in indexes}
        ignored_names = {*_DERIVED_COLUMNS, *PARTS} - {"id"}
        other_indexes = [
            index
            for index, name in enumerate(names)
            if index not in used_indexes and name not in ignored_names
        ]
        if other_indexes == [0] and {"exposures", "clicks"} <= matches.keys():  # a report's only dimension
            matches["item"] = other_indexes
    return matches


def _require_unique(matches: dict[str, list[int]], cells: list[str], line: int) -> dict[str, int]:
    for part, indexes in matches.items():
        if len(indexes) > 1:
            first, second = (cells[index].strip() for index in indexes[:2])
            raise UserError(
                f"line {line}: two columns mean `{part}`, {first!r} and {second!r}:"
                f" remove one, or choose with --column {part}=HEADER"
            )
    return {part: index for part, (index,) in matches.items()}

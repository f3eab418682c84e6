"""Distinguishes a report's total rows from items that are named "total"."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from unbait.service.file_formats.columns import COUNT_PARTS

_TOTAL_WORDS = "totals?|sum|all|overall|gesamt|summe|totale|totaal|合計|合计|总计|итого"
_CERTAIN_LABEL = re.compile(r"(?:grand |sub-?)totals?:?", re.IGNORECASE)
TOTAL_LABEL = re.compile(
    rf"{_CERTAIN_LABEL.pattern}|(?:{_TOTAL_WORDS}) ?(?::(?: .*)?|\(.*\))?", re.IGNORECASE
)


@dataclass
class _Segment:
    """Consecutive rows that are certainly items."""

    row_count: int = 0
    sums: dict[str, int] = field(default_factory=lambda: dict.fromkeys(COUNT_PARTS, 0))
    maxima: dict[str, int] = field(default_factory=lambda: dict.fromkeys(COUNT_PARTS, 0))


class TotalRowFilter[Row]:
    """Defers each row that has a total's label or no item, since a total may precede its rows."""

    def __init__(self) -> None:
        self._segments = [_Segment()]
        self._deferred_rows: list[tuple[Row, dict[str, int]]] = []

    def add_items(self, counts: Mapping[str, Sequence[object]]) -> None:
        """Add rows that are certainly items. `counts` has a column for each part, valid or not."""
        columns = {part: [count for count in column if type(count) is int] for part, column in counts.items()}
        self.add_summary(
            max(map(len, counts.values()), default=0),
            {part: sum(column) for part, column in columns.items()},
            {part: max(column, default=0) for part, column in columns.items()},
        )

    def add_summary(self, row_count: int, sums: Mapping[str, int], maxima: Mapping[str, int]) -> None:
        """As `add_items`, given each column's sum and maximum."""
        segment = self._segments[-1]
        segment.row_count += row_count
        for part in sums:
            segment.sums[part] += sums[part]
            segment.maxima[part] = max(segment.maxima[part], maxima[part])

    def defer_row(self, row: Row, label: str, counts: Mapping[str, object]) -> None:
        """Hold back `row`, whose `label` and `counts` suggest a total, until all rows are read."""
        valid_counts = {part: count for part, count in counts.items() if type(count) is int}
        if not label or (valid_counts and not _CERTAIN_LABEL.fullmatch(label)):
            self._deferred_rows.append((row, valid_counts))
            self._segments.append(_Segment())

    def list_item_rows(self) -> list[Row]:
        """The deferred rows that are not totals. Call it after the last row."""
        item_segments = [index for index, segment in enumerate(self._segments) if segment.row_count]
        maxima = {part: max(segment.maxima[part] for segment in self._segments) for part in COUNT_PARTS}
        rows = []
        for index, (row, counts) in enumerate(self._deferred_rows):
            is_outermost = bool(item_segments) and not item_segments[0] <= index < item_segments[-1]
            # A report's total can differ from the sum of its rows, but is at least as large as each.
            is_total = is_outermost and all(count >= maxima[part] for part, count in counts.items())
            is_subtotal = any(_is_subtotal(counts, segment) for segment in self._segments[index : index + 2])
            if not (counts and (is_total or is_subtotal)):
                rows.append(row)
        return rows


def _is_subtotal(counts: dict[str, int], segment: _Segment) -> bool:
    """Whether `counts` equals the segment's sums, or exceeds those of several rows (a truncated report)."""
    excess = [count - segment.sums[part] for part, count in counts.items()]
    return segment.row_count >= (2 if any(excess) else 1) and min(excess, default=0) >= 0

"""Groups items into cells of similar personal vectors, so that a centroid can stand for its items."""

from collections.abc import Sequence

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Mask, ensure_capacity

from .kmeans import assign_points, fit_centroids

MAX_FITTED_CELLS, MIN_MEAN_CELL_SIZE = 768, 32
"""The fit takes a sample of MIN_MEAN_CELL_SIZE rows for each cell."""
MAX_CELLS_PER_UPDATE, MAX_ADDED_CELLS = 64, 256
"""Outliers, such as the items of a new topic, get cells of their own within these limits."""
_MIN_SQUARED_DISTANCE = 1e-3
"""Points that are closer count as equal. Each table has a total variance of 1."""
_OUTLIER_RATIO = 1.2
"""An outlier's squared distance, in any table, exceeds the sample's 99th percentile by this factor."""
_ROWS_PER_BLOCK = 4096


class ItemPartition:
    """Clusters the first `row_count` rows of `tables`, whose columns together form an item's vector.

    Cell 0 has the zero vector as its centroid, and holds every row that was never assigned.
    """

    def __init__(self, tables: Sequence[Floats], row_count: int) -> None:
        cell_count = min(row_count // MIN_MEAN_CELL_SIZE + 1, MAX_FITTED_CELLS)
        sample_size = min(cell_count * MIN_MEAN_CELL_SIZE, row_count)
        sample = np.random.default_rng(0).choice(row_count, sample_size, replace=False)
        norms = [np.sqrt(table[sample].var(axis=0).sum()) for table in tables]
        widths = [table.shape[1] for table in tables]
        self._scales = np.repeat([1 / max(norm, 1e-3) for norm in norms], widths).astype(np.float32)
        self._column_splits = np.cumsum(widths)[:-1]
        points = self._to_points(tables, sample)
        fitted = fit_centroids(points, cell_count, _MIN_SQUARED_DISTANCE)
        self._set_centroids(np.vstack([np.zeros_like(fitted[:1]), fitted]))
        distances = self._measure_distances(points, assign_points(points, self._centroid_points)[0])
        self._outlier_distances = (
            _OUTLIER_RATIO * np.quantile(distances, 0.99, axis=0) + _MIN_SQUARED_DISTANCE
        )

        self._cells = np.zeros(row_count, np.int16)
        self._fitted_row_count, self.max_cell_count = row_count, self.cell_count + MAX_ADDED_CELLS
        self.update_rows(tables, np.arange(row_count))
        self.max_cell_count = self.cell_count + MAX_ADDED_CELLS

    @property
    def cell_count(self) -> int:
        return len(self._centroid_points)

    def get_cells(self, row_count: int) -> Ints:
        """Return the cell of each of the first `row_count` rows."""
        self._cells = ensure_capacity(self._cells, row_count)
        return self._cells[:row_count]

    def is_outdated(self, row_count: int) -> bool:
        """Return whether a new fit is due: `row_count` has quadrupled, or no cell is left for outliers."""
        return row_count >= 4 * self._fitted_row_count or self.cell_count >= self.max_cell_count

    def update_rows(self, tables: Sequence[Floats], rows: Ints) -> None:
        """Assign `rows` to cells, by their current values in `tables`. No centroid moves."""
        self._cells = ensure_capacity(self._cells, int(rows.max(initial=-1)) + 1)
        outliers = rows[self._assign_rows(tables, rows)]
        if count := min(len(outliers), MAX_CELLS_PER_UPDATE, self.max_cell_count - self.cell_count):
            sample = self._to_points(tables, outliers[:: len(outliers) // _ROWS_PER_BLOCK + 1])
            added = fit_centroids(sample, count, float(self._outlier_distances.sum()))
            self._set_centroids(np.vstack([self._centroid_points, added]))
            self._assign_rows(tables, outliers)

    def _assign_rows(self, tables: Sequence[Floats], rows: Ints) -> Mask:
        """Store the cells of `rows`, and return which of them are outliers."""
        is_outlier = np.empty(len(rows), bool)
        for start in range(0, len(rows), _ROWS_PER_BLOCK):
            block = slice(start, start + _ROWS_PER_BLOCK)
            points = self._to_points(tables, rows[block])
            self._cells[rows[block]] = cells = assign_points(points, self._centroid_points)[0]
            is_outlier[block] = (self._measure_distances(points, cells) > self._outlier_distances).any(axis=1)
        return is_outlier

    def _measure_distances(self, points: Floats, cells: Ints) -> Floats:
        """Return the squared distances of `points` from the centroids of `cells`, by [point, table]."""
        residuals = np.hsplit(points - self._centroid_points.take(cells, axis=0), self._column_splits)
        return np.column_stack([np.vecdot(each, each) for each in residuals])

    def _to_points(self, tables: Sequence[Floats], rows: Ints) -> Floats:
        points: Floats = np.hstack([table.take(rows, axis=0) for table in tables])
        points *= self._scales
        return points

    def _set_centroids(self, points: Floats) -> None:
        self._centroid_points = points
        parts = np.hsplit(points / self._scales, self._column_splits)
        self.centroids: list[Floats] = [np.ascontiguousarray(part) for part in parts]
        """For each table, the centroids by [cell, column]."""

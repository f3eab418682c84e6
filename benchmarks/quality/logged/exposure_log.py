"""A real log as columns: the one input from which unbait and every peer are trained and tested."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy import sparse


@dataclass
class ExposureLog:
    """`exposures` has a row for each exposure, in time order, with all training rows before the test rows.

    Its columns are `visitor`, `item` (an index into `item_fields`), `list`, `time` in seconds, `position`
    (0 if unknown), `click`, `reward` and `is_test`. An outcome is known at once after its exposure's time.
    """

    name: str
    """Identifies the log and its split in the cache of predictions."""
    visitor_ids: list[str]
    item_ids: list[str]
    item_fields: list[dict]
    exposures: pl.DataFrame
    is_sequential: bool
    """Whether a test exposure's outcome is visible when later test exposures are scored."""

    def __getitem__(self, column):
        return self.exposures[column].to_numpy()

    @cached_property
    def has_satisfaction(self):
        return bool((self["click"] != self["reward"]).any())

    @cached_property
    def numeric_fields(self):
        """Each numeric field's values by item, with NaN where it is missing."""
        names = {name for fields in self.item_fields for name in fields if isinstance(fields[name], float)}
        return {
            name: np.array([fields.get(name, np.nan) for fields in self.item_fields])
            for name in sorted(names)
        }

    @cached_property
    def categorical_fields(self):
        """A 0/1 matrix by [item, value] for each other field but free text. Frequent values come first."""
        names = {name for fields in self.item_fields for name in fields}
        return {
            name: _build_indicator_matrix([fields.get(name, []) for fields in self.item_fields])
            for name in sorted(names - {*self.numeric_fields, "title", "description"})
        }

    def bin_numeric_field(self, name, bin_count):
        """Return a 0/1 matrix by [item, quantile bin] for the numeric field `name`."""
        values = self.numeric_fields[name]
        edges = np.nanquantile(values, np.linspace(0, 1, bin_count + 1)[1:-1])
        bins = np.where(np.isnan(values), bin_count, np.searchsorted(edges, values))
        return _build_indicator_matrix(bins.tolist())


def _build_indicator_matrix(values_by_item):
    value_lists = [list(dict.fromkeys(each)) if isinstance(each, list) else [each] for each in values_by_item]
    frequencies = Counter(value for values in value_lists for value in values)
    columns = {value: column for column, (value, _) in enumerate(frequencies.most_common())}
    indexes = [columns[value] for values in value_lists for value in values]
    row_starts = np.cumsum([0, *map(len, value_lists)])
    return sparse.csr_array((np.ones(len(indexes), np.float32), indexes, row_starts))

"""Applies diversity caps: limits on how many items in a list may share a field's value."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from unbait.scoring.arrays import Ints, Mask
from unbait.scoring.ranking.diversity import CapGroup, DiversityCaps
from unbait.service.serving.state.catalog import ItemCatalog


def build_caps(
    catalog: ItemCatalog, limits: Mapping[str, int], rows: Ints, pinned_indexes: Iterable[int]
) -> DiversityCaps:
    """Returns the caps on the candidates in `rows`. `limits` is by field; `pinned_indexes` index `rows`."""
    codes = np.array([catalog.field_columns.get_group_codes(field, len(catalog))[rows] for field in limits])
    return DiversityCaps(codes, list(limits.values()), pinned_indexes)


def get_full_group_mask(
    catalog: ItemCatalog, limits: Mapping[str, int], full_groups: Sequence[CapGroup]
) -> Mask:
    """Returns, for each catalog row, whether it belongs to one of `full_groups`."""
    is_full = np.zeros(len(catalog), bool)
    for field_index, field in enumerate(limits):
        full_codes = [code for cap_index, code in full_groups if cap_index == field_index]
        is_full |= np.isin(catalog.field_columns.get_group_codes(field, len(catalog))[:-1], full_codes)
    return is_full

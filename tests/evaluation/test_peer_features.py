import numpy as np
import polars as pl
import pytest

from benchmarks.quality.logged.exposure_log import ExposureLog
from benchmarks.quality.logged.features import build_extra_features, build_metarank_features

LIST_COUNT, LIST_LENGTH, FIRST_TEST_LIST, CHANGED_LIST = 30, 4, 20, 24
LISTS = np.repeat(np.arange(LIST_COUNT), LIST_LENGTH)


def build_features(is_sequential, is_changed):
    """Return features by [row, feature], with the clicks of CHANGED_LIST inverted if `is_changed`."""
    rng = np.random.default_rng(0)
    clicks = (rng.random(len(LISTS)) < 0.3) ^ (is_changed & (LISTS == CHANGED_LIST))
    columns = {"visitor": LISTS % 3, "item": rng.integers(6, size=len(LISTS)), "list": LISTS}
    columns |= {"time": 60.0 * LISTS, "position": np.ones(len(LISTS)), "is_test": LISTS >= FIRST_TEST_LIST}
    exposures = pl.DataFrame(columns | {"click": clicks, "reward": clicks})
    fields = [{"genres": ["a", "b", "c"][: index % 3 + 1], "year": float(index)} for index in range(6)]
    log = ExposureLog("test", list("uvw"), list("abcdef"), fields, exposures, is_sequential)
    return np.column_stack(list((build_metarank_features(log) | build_extra_features(log)).values()))


@pytest.mark.parametrize("is_sequential", [True, False])
def test_tested_outcome_reaches_only_later_lists_of_sequential_log(is_sequential):
    differs = ~np.isclose(build_features(is_sequential, False), build_features(is_sequential, True)).all(
        axis=1
    )
    assert not differs[LISTS <= CHANGED_LIST].any()
    assert differs.any() == is_sequential

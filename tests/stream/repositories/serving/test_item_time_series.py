import numpy as np

from unbait.stream.repositories.serving import item_time_series
from unbait.stream.repositories.serving.item_time_series import (
    MAX_POINTS,
    POINT_DTYPE,
    append_points,
    read_points,
)
from unbait.stream.storage.keys import ITEM_TIME_SERIES, ITEM_TIME_SERIES_AGES
from unbait.stream.storage.lease import Lease


def test_series_are_bounded_and_keep_first_and_last_points(store, monkeypatch):
    monkeypatch.setattr(item_time_series, "MAX_TIME_SERIES", 5)
    lease, points = Lease(store, "test", 60), np.zeros(2, POINT_DTYPE)
    lease.acquire_or_renew()
    for second in range(1, 201):
        points["time"] = second
        append_points(store, lease, "default", np.array([1, 1 + second], np.uint64), points)

    times = read_points(store, "default", np.array([1], np.uint64))["time"]
    assert (len(times), times[0], times[-1]) == (MAX_POINTS, 1, 200)
    assert np.diff(times)[-5:].max() < np.diff(times)[:5].min()
    assert store.count_rows(ITEM_TIME_SERIES) == 5
    assert store.redis.zcard(store.make_key(ITEM_TIME_SERIES_AGES)) == 5

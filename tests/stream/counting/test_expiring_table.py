"""The hash table, compared with a Counter and a dict."""

from collections import Counter

import numpy as np
import pytest

from unbait.stream.counting.expiring_table import VALUE, ExpiringTable


def test_counts_are_exact_through_growth_and_expiry():
    rng, table, expected, first_times = np.random.default_rng(0), ExpiringTable(), Counter(), {}
    pool = rng.integers(1, 2**64, 60_000, np.uint64)
    # These keys collide, and wrap around the end of the table.
    pool[:50] = np.uint64(2**64 - 1) - np.arange(50, dtype=np.uint64)
    for now in range(1, 40):
        table.cutoff_time = now - 10
        for key in [key for key in expected if first_times[key] < table.cutoff_time]:
            del expected[key], first_times[key]
        keys = np.concatenate([rng.choice(pool, 3000), pool[:50]])
        table.add_keys(keys, now)
        expected.update(keys.tolist())
        first_times = dict.fromkeys(expected, now) | first_times
        assert table.get_counts(pool).tolist() == [expected[key] for key in pool.tolist()]


@pytest.mark.parametrize("clustered", [False, True])
def test_counts_are_exact_during_an_incremental_rehash(clustered):
    """Small additions, so that one rehash spans many. Clustered keys wrap around the end of the table."""
    rng, table, expected = np.random.default_rng(1), ExpiringTable(), Counter()
    pool = rng.integers(1, 2**64, 12_000, np.uint64)
    if clustered:
        pool[::40] |= np.uint64(0xFFFF << 48)
    for step in range(1, 400):
        keys = rng.choice(pool[: 30 * step], 60)
        table.add_keys(keys, 1000)
        expected.update(keys.tolist())
        if step % 3 == 0:
            assert table.get_counts(pool).tolist() == [expected[key] for key in pool.tolist()]


def test_values_survive_rehashing_and_expire_with_their_keys():
    rng, table = np.random.default_rng(2), ExpiringTable(has_values=True)
    keys = rng.integers(1, 2**64, (10, 1000), np.uint64)
    values = np.frombuffer(rng.bytes(keys.size * VALUE.itemsize), VALUE).reshape(keys.shape)
    for now in range(10):
        table.add_keys(keys[now], now, values[now])
    table.cutoff_time = 4
    is_found, found_values = table.get_values(keys.ravel())
    assert is_found.tolist() == [False] * 4000 + [True] * 6000
    assert found_values.tobytes() == bytes(4000 * VALUE.itemsize) + values[4:].tobytes()

import asyncio
import weakref
from itertools import count
from types import SimpleNamespace

import pytest

from unbait.scoring.ranking.ranker import RankingOptions
from unbait.service.serving.analytics import result_cache
from unbait.service.serving.analytics.result_cache import ResultCache
from unbait.service.serving.state.serving_state import ServingState


@pytest.fixture
def synchronizer():
    return SimpleNamespace(state=ServingState(RankingOptions()), generation=0)


def test_value_is_recomputed_when_too_old_or_when_an_item_becomes_ineligible(synchronizer):
    async def check():
        cache, compute = ResultCache(synchronizer, 8), count().__next__
        assert [cache.get_or_compute("key", compute, 0) for _ in range(2)] == [0, 0]
        synchronizer.generation += 1
        assert cache.get_or_compute("key", compute, 30) == 0
        assert cache.get_or_compute("key", compute, 0) == 1
        synchronizer.state.revision = object()
        assert cache.get_or_compute("key", compute, 30) == 2

    asyncio.run(check())


def test_concurrent_callers_share_one_computation(synchronizer):
    async def check():
        cache, compute = ResultCache(synchronizer, 8), count().__next__
        calls = (cache.get_or_compute_in_thread("key", compute, 0) for _ in range(3))
        assert await asyncio.gather(*calls) == [0, 0, 0]

    asyncio.run(check())


def test_idle_cache_frees_expired_values(synchronizer, monkeypatch):
    monkeypatch.setattr(result_cache, "_TTL_SECONDS", 0.05)

    async def check():
        cache, is_freed = ResultCache(synchronizer, 8), asyncio.Event()
        weakref.finalize(cache.get_or_compute("key", set, 0), is_freed.set)
        assert not is_freed.is_set()
        await asyncio.wait_for(is_freed.wait(), 10)

    asyncio.run(check())

import asyncio

import pytest

from unbait.scoring.ranking.ranker import RankingOptions
from unbait.service.serving.state.synchronizer import StateSynchronizer


def test_run_retries_after_error_and_stops_when_cancelled(fake_store, monkeypatch):
    synchronizer = StateSynchronizer(fake_store, RankingOptions(), lambda seconds: None)
    errors_before_attempts = []

    async def run_three_attempts():
        third_attempt = asyncio.Event()

        async def synchronize_once():
            errors_before_attempts.append(synchronizer.outage_tracker.last_error)
            if len(errors_before_attempts) == 1:
                raise OSError("unreachable")
            if len(errors_before_attempts) == 3:
                third_attempt.set()
                await asyncio.Future()

        monkeypatch.setattr(synchronizer, "synchronize_once", synchronize_once)
        task = asyncio.create_task(synchronizer.run())
        await asyncio.wait_for(third_attempt.wait(), 10)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await asyncio.wait_for(task, 10)

    asyncio.run(run_three_attempts())
    assert [bool(error) for error in errors_before_attempts] == [False, True, False]

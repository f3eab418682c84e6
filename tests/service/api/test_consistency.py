"""After `wait=true`, a score includes the feed's averages, however the log was split into batches."""

import asyncio
import time

import numpy as np
import pytest

from tests.support.events import encode_events, make_counts
from tests.support.state import drain_log
from unbait.service.api.components import create_components
from unbait.service.config.settings import Settings
from unbait.service.serving.state.serving_state import ServingState


@pytest.mark.parametrize("rebuild_seconds", [0, 0.15])
def test_scores_do_not_depend_on_batch_size(real_store, redis_server, monkeypatch, rebuild_seconds):
    """The synchronizer defers a slow rebuild, and one for a commit that arrives before its sender waits."""
    rebuild = ServingState.rebuild_rankers
    monkeypatch.setattr(
        ServingState, "rebuild_rankers", lambda *args: time.sleep(rebuild_seconds) or rebuild(*args)
    )
    components = create_components(Settings(redis=redis_server.url, prefix=real_store.prefix))
    log, synchronizer = components.log, components.synchronizer
    events = [make_counts(f"i{n}", 100, 2 + 8 * (n // 5) + n, timestamp=1_700_000_000) for n in range(15)]

    async def synchronize_until(stop):
        while not stop.is_set():
            await synchronizer.synchronize_once()

    async def send_and_score(feed, batch_size):
        for start in range(0, len(events), batch_size):
            offsets = log.append(
                encode_events(event | {"feed": feed} for event in events[start : start + batch_size])
            )
            drain_log(log, real_store)
            await synchronizer.synchronize_once()
            task = asyncio.create_task(synchronize_until(stop := asyncio.Event()))
            assert await components.consistency_waiter.wait_until_served(offsets)
            state = synchronizer.state
            rows = np.array([state.catalog.get_row("i0")])
            score = state.rankers[feed].rank_candidates(rows, None, None).scores[0]
            stop.set()
            await task
        return score

    async def compute_scores():
        return await send_and_score("batched", 5), await send_and_score("whole", 15)

    batched_score, whole_score = asyncio.run(compute_scores())
    assert batched_score == pytest.approx(whole_score, rel=1e-4)

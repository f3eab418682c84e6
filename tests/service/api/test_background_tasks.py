"""Starting the API's background tasks."""

import asyncio
from itertools import cycle

import pytest
from redis.sentinel import MasterNotFoundError

from unbait.service.api.background_tasks import run_background_tasks
from unbait.service.api.components import create_components
from unbait.service.config.settings import Settings
from unbait.service.runtime import retry


@pytest.mark.parametrize("is_outage_brief", [True, False])
def test_startup_outlasts_a_brief_absence_of_the_primary(
    real_store, redis_server, monkeypatch, is_outage_brief
):
    components = create_components(Settings(redis=redis_server.url, prefix=real_store.prefix, holdout=0.1))
    is_failure = cycle([True, False, False] if is_outage_brief else [True])

    def read_checkpoint(read=components.store.read_checkpoint):
        if next(is_failure):
            raise MasterNotFoundError("No master found for 'main'")
        return read()

    async def start():
        async with run_background_tasks(components):
            return components.synchronizer.checkpoint.settings.holdout.share

    monkeypatch.setattr(components.store, "read_checkpoint", read_checkpoint)
    if is_outage_brief:
        assert asyncio.run(start()) == 0.1
    else:
        monkeypatch.setattr(retry, "STARTUP_TIMEOUT_SECONDS", 0)
        with pytest.raises(MasterNotFoundError):
            asyncio.run(start())

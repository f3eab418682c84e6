"""The readiness probe's sampling thread."""

from types import SimpleNamespace

import redis

from tests.support.waiting import wait_until
from unbait.service.api.monitoring import readiness
from unbait.service.config.settings import Settings


def test_sampling_continues_after_outage(monkeypatch):
    synchronizer = SimpleNamespace(is_stopped=False)
    errors = [redis.ConnectionError(), redis.ReadOnlyError()]

    def raise_next_error(_):
        synchronizer.is_stopped = len(errors) == 1
        raise errors.pop()

    monkeypatch.setattr(readiness, "_SAMPLE_INTERVAL_SECONDS", 0)
    shared_counters = SimpleNamespace(sample_checkpoint=raise_next_error)
    readiness.ReadinessProbe(Settings(), None, None, (), synchronizer, shared_counters).start_sampling()
    wait_until(lambda: not errors, 5)

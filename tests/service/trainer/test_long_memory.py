"""From counted events to a served model, through the archive and the warm start."""

import numpy as np

from tests.support.events import make_counts, make_item
from tests.support.state import commit_events, make_committer
from tests.support.synthetic_logs import START_TIME
from tests.support.waiting import wait_until
from unbait.scoring.model import CONTENT_LOGIT
from unbait.service.config.settings import DAY, Settings
from unbait.service.trainer.scheduler import TrainingScheduler
from unbait.stream.events.hashing import hash_ids
from unbait.stream.repositories.counts import history
from unbait.stream.repositories.models.trainings import (
    has_training_ended,
    load_latest_training,
    request_training,
)
from unbait.stream.repositories.models.versions import load_model, load_version, save_reference


def test_model_knows_what_only_archived_facts_taught_and_then_starts_warm(
    real_store, redis_server, monkeypatch
):
    def send_day(day, click_rates):
        time, events = START_TIME + day * DAY, []
        for topic, click_rate in click_rates.items():
            for item in (f"{topic}-{day}-{index}" for index in range(10)):
                events += [
                    make_item(item, time, topic=topic),
                    make_counts(item, 1000, rng.binomial(1000, click_rate), timestamp=time),
                ]
        commit_events(committer, events)

    def train_model():
        number = request_training(store)
        wait_until(
            lambda: scheduler.renew_lease() or scheduler.run_step() or has_training_ended(store, number)
        )
        record, version = load_latest_training(store), load_version(store, number)
        assert record and version, record
        return record.report["start"], load_model(store, version)

    monkeypatch.setattr(history, "FACTS_PER_PAGE", 20)
    store, rng = real_store, np.random.default_rng(0)
    committer = make_committer(store, max_history_facts=100)
    scheduler = TrainingScheduler(
        Settings(redis=redis_server.url, prefix=store.prefix, history_facts=100, train_every=0)
    )
    send_day(0, {"popular": 0.1, "unpopular": 0.02})
    for day in range(1, 22):
        send_day(day, {"other": 0.05})
    commit_events(committer, [make_item(f"new-{topic}", topic=topic) for topic in ("popular", "unpopular")])
    scheduler.renew_lease()
    scheduler.run_step()
    scheduler.archive_facts()
    checkpoint = store.read_checkpoint()
    assert (checkpoint.archive.queued_count, checkpoint.history.get_span_seconds()) == (0, 21 * DAY)
    assert history.read_facts(store)["time"].min() > START_TIME + 14 * DAY

    for expected_start in ("cold", "warm"):
        start, model = train_model()
        popular, unpopular = model.items.get_rows(hash_ids(["new-popular", "new-unpopular"]), model.reference)
        assert (start, popular[CONTENT_LOGIT] > unpopular[CONTENT_LOGIT] + 1) == (expected_start, True)
        save_reference(store, scheduler.lease, 1, (model.reference + 0.01).tolist())
        send_day(22, {"other": 0.05})

"""Promotion of a trained model: validation, rollbacks, user erasure and the loss of the lease."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.synthetic_logs import START_TIME, make_facts
from unbait.models.training.warm_start import WarmStart
from unbait.scoring.facts import EXPOSURE
from unbait.scoring.model import EmbeddingTable
from unbait.scoring.ranking.posterior import UNTRAINED_MODEL
from unbait.service.config.settings import Settings
from unbait.service.trainer import job as job_module
from unbait.service.trainer import scheduler
from unbait.service.trainer.job import TrainingJob
from unbait.service.trainer.promotion import record_failure
from unbait.stream.events.hashing import hash_ids
from unbait.stream.repositories.catalog.erasure import erase_user
from unbait.stream.repositories.catalog.feeds import delete_feed
from unbait.stream.repositories.counts.history import append_facts
from unbait.stream.repositories.editorial.audit import AuditAuthor
from unbait.stream.repositories.models import registry
from unbait.stream.repositories.models.embeddings import load_embeddings
from unbait.stream.repositories.models.rollback import release_hold, roll_back_model
from unbait.stream.repositories.models.trainings import (
    claim_next_training,
    load_latest_training,
    request_training,
)
from unbait.stream.storage.keys import TRAINER_LEASE, USERS, make_lease_key
from unbait.stream.storage.lease import Lease, LeaseLostError

EMBEDDINGS = EmbeddingTable(hash_ids(["u1", "u2"]), np.ones((2, len(UNTRAINED_MODEL.reference)), np.float32))
MODEL = replace(UNTRAINED_MODEL, items=EMBEDDINGS, users=EMBEDDINGS)
USER_ROWS = np.array([(0.5, key) for key in EMBEDDINGS.keys], [("evidence", "f4"), ("user", "u8")])


@pytest.fixture
def store(real_store):
    return real_store


@pytest.fixture
def lease(store):
    lease = Lease(store, TRAINER_LEASE, 600)
    assert lease.acquire_or_renew()
    return lease


@pytest.fixture
def run_training(store, lease, monkeypatch):
    """A function that runs one training and returns its record. `during_fit` replaces the fit."""

    def run(during_fit=lambda: None, is_valid=True, **settings):
        def train_candidate(*_):
            during_fit()
            encoder = SimpleNamespace(to_bytes=lambda: b"encoder")
            warm_start = SimpleNamespace(users=USER_ROWS, to_bytes=lambda: b"state")
            return SimpleNamespace(
                promoted=is_valid,
                reason="validated",
                report={},
                model=MODEL,
                encoder=encoder,
                warm_start=warm_start,
            )

        monkeypatch.setattr(scheduler, "train_candidate", train_candidate)
        job = TrainingJob(
            claim_training(store, lease), store.clock(), store.read_checkpoint(), {}, {}, [], {}
        )
        scheduler.run_training(job, store, lease, Settings(**settings))
        return load_latest_training(store)

    return run


def claim_training(store, lease):
    return claim_next_training(store, lease, store.read_checkpoint())


def stage_model(store, lease, number):
    staged = registry.StagedModel(SimpleNamespace(version=number), MODEL, started_at=0, erasure_count=0)
    registry.stage_model(store, lease, staged, b"encoder")


def get_served_version(store):
    return store.read_checkpoint().served_model.version


def list_stored_versions(store):
    names = store.scan_key_names("encoder:*") | store.scan_key_names("vectors:*")
    return {int(name.split(":")[1]) for name in names}


def test_promotion_serves_the_model_and_deletes_the_oldest_versions(store, run_training):
    assert [run_training(keep_models=2).promoted for _ in range(3)] == [True] * 3
    assert (get_served_version(store), list_stored_versions(store)) == (3, {2, 3})


def test_declined_or_failed_training_keeps_the_served_model(store, run_training):
    run_training()
    run_training(is_valid=False)
    assert "division by zero" in run_training(lambda: 1 / 0).reason
    assert (get_served_version(store), list_stored_versions(store)) == (1, {1})
    assert store.read_checkpoint().training.outcome_counts == {"promoted": 1, "declined": 1, "failed": 1}


@pytest.mark.parametrize("is_released", [False, True])
def test_training_that_overlaps_a_rollback_is_not_promoted(store, run_training, is_released):
    def roll_back():
        assert roll_back_model(store, AuditAuthor(), 1)
        if is_released:
            assert release_hold(store, AuditAuthor()).was_held

    run_training()
    run_training()
    record = run_training(roll_back)
    assert (record.promoted, record.failed) == (False, False)
    assert ("came after this training began" if is_released else "holds model 1") in record.reason
    assert (get_served_version(store), list_stored_versions(store)) == (1, {1, 2})
    run_training()
    assert get_served_version(store) == (4 if is_released else 1)


@pytest.mark.parametrize("is_regained", [False, True])
def test_trainer_that_lost_its_lease_stages_nothing(store, lease, run_training, is_regained):
    def take_over_lease():
        lease.release()
        (successor := Lease(store, TRAINER_LEASE, 600)).acquire_or_renew()
        record_failure(store, successor, 1, "ended by the successor")
        if is_regained:
            successor.release()
            lease.acquire_or_renew()

    if is_regained:
        run_training(take_over_lease)
    else:
        with pytest.raises(LeaseLostError):
            run_training(take_over_lease)
    assert load_latest_training(store).reason == "ended by the successor"
    assert (list_stored_versions(store), get_served_version(store)) == (set(), None)


def test_lease_renewal_does_not_abort_a_fenced_transaction(store, lease):
    attempts = []
    store.run_transaction(
        lambda _: attempts.append(len(attempts) < 3 and lease.acquire_or_renew()), lease.apply_fence
    )
    assert attempts == [True]


def test_user_erased_during_the_fit_is_not_staged(store, lease):
    number = claim_training(store, lease)
    erase_user(store, "u1")
    stage_model(store, lease, number)
    assert load_embeddings(store, number, USERS).keys.tolist() == hash_ids(["u2"]).tolist()


def test_user_erased_after_staging_is_not_promoted(store, run_training, monkeypatch):
    def stage_then_erase(*arguments, stage=registry.stage_model):
        stage(*arguments)
        erase_user(store, "u1")

    monkeypatch.setattr(registry, "stage_model", stage_then_erase)
    assert run_training().promoted
    assert load_embeddings(store, 1, USERS).keys.tolist() == hash_ids(["u2"]).tolist()


def test_only_orphaned_versions_are_deleted(store, lease, run_training):
    run_training()
    for _ in range(2):
        stage_model(store, lease, claim_training(store, lease))
    store.redis.hset(store.make_key("vectors:99:users"), "name", "vector")
    registry.delete_orphaned_models(store, lease)
    assert list_stored_versions(store) == {1, 3}


def test_training_is_not_claimed_from_a_stale_checkpoint(store, lease):
    checkpoint = store.read_checkpoint()
    assert request_training(store) == 1
    assert claim_next_training(store, lease, checkpoint) is None
    assert claim_training(store, lease) == 1


def test_next_trainer_records_an_interrupted_training_as_failed(store, lease, redis_server):
    claim_training(store, lease)
    lease.release()
    successor = scheduler.TrainingScheduler(Settings(redis=redis_server.url, prefix=store.prefix))
    successor.renew_lease()
    successor.run_step()
    record = load_latest_training(store)
    assert (record.training, record.failed, record.reason) == (1, True, "the trainer stopped part-way")


def test_model_is_promoted_after_the_lease_expired_with_no_successor(store, run_training):
    assert run_training(lambda: store.redis.delete(store.make_key(make_lease_key(TRAINER_LEASE)))).promoted


@pytest.fixture
def load_warm_start(store, monkeypatch):
    """A function that returns the state and the user rows that the next training would get, or None."""
    monkeypatch.setattr(
        WarmStart, "from_bytes", lambda state, rows: (state, np.frombuffer(rows, USER_ROWS.dtype))
    )
    return lambda: job_module.load_warm_start(store, store.read_checkpoint())


def append_exposures(store, time, count):
    facts = make_facts(EXPOSURE, np.ones(count), time=time)
    store.run_transaction(lambda transaction: append_facts(transaction, facts, 1000))


def test_warm_start_is_kept_through_new_facts_and_a_declined_training(store, run_training, load_warm_start):
    append_exposures(store, START_TIME, 10)
    run_training()
    append_exposures(store, START_TIME + 60, 100)
    append_exposures(store, START_TIME - 86_400, 1)
    run_training(is_valid=False)
    state, user_rows = load_warm_start()
    assert (state, sorted(user_rows.tolist())) == (b"state", sorted(USER_ROWS.tolist()))


@pytest.mark.parametrize(
    "invalidate",
    [
        lambda store: roll_back_model(store, AuditAuthor(), 1),
        lambda store: delete_feed(store, "default", AuditAuthor()),
        lambda store: append_exposures(store, START_TIME - 86_400, 10),
    ],
    ids=["rollback", "feed_deletion", "backfill"],
)
def test_warm_start_is_not_used_once_it_is_invalid(store, run_training, load_warm_start, invalidate):
    append_exposures(store, START_TIME, 10)
    run_training()
    run_training()
    assert load_warm_start()
    invalidate(store)
    assert load_warm_start() is None


@pytest.mark.parametrize("is_during_fit", [False, True])
def test_erased_user_is_not_in_the_warm_start(store, run_training, load_warm_start, is_during_fit):
    run_training(lambda: is_during_fit and erase_user(store, "u1"))
    if not is_during_fit:
        erase_user(store, "u1")
    assert load_warm_start()[1].tolist() == USER_ROWS[1:].tolist()


def test_takeover_during_the_import_of_torch_leaves_the_training_to_the_successor(
    store, redis_server, monkeypatch
):
    def lose_lease(_):
        store.redis.delete(store.make_key(make_lease_key(TRAINER_LEASE)))
        assert Lease(store, TRAINER_LEASE).acquire_or_renew()

    monkeypatch.setattr(scheduler, "import_module", lose_lease)
    trainer = scheduler.TrainingScheduler(Settings(redis=redis_server.url, prefix=store.prefix))
    request_training(store)
    trainer.renew_lease()
    with pytest.raises(LeaseLostError):
        trainer.run_step()
    training = store.read_checkpoint().training
    assert (training.requested_count, training.started_count) == (1, 0)

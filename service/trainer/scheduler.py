"""The trainer process. While it holds the lease, it updates embeddings, trains, archives and evicts."""

import os
from contextlib import suppress
from importlib import import_module
from threading import Event, Lock, Thread

import structlog

from unbait.scoring.facts import HeadlineVariant
from unbait.service.config.settings import DAY, Settings
from unbait.service.runtime.factories import open_store
from unbait.service.runtime.retry import TRANSIENT_ERRORS, ErrorReporter, format_error, run_until_stopped
from unbait.stream.repositories.catalog.retention import apply_retention
from unbait.stream.repositories.models.registry import delete_orphaned_models
from unbait.stream.repositories.models.trainings import claim_next_training, has_training_ended
from unbait.stream.storage.change_feed import ChangeFeedReader
from unbait.stream.storage.checkpoint import Checkpoint
from unbait.stream.storage.keys import ITEMS, TRAINER_LEASE, USERS
from unbait.stream.storage.lease import Lease
from unbait.stream.storage.store import Store

from .archiver import Archiver
from .embedding_updater import EmbeddingUpdater
from .job import TrainingJob, train_candidate
from .promotion import promote_if_validated, record_failure

logger = structlog.get_logger("unbait")
_POLL_TIMEOUT_SECONDS = 0.25
_RETENTION_INTERVAL_SECONDS = 600
_FIRST_RETENTION_DELAY_SECONDS = 60
"""Applying retention immediately after a start would slow the recovery."""
_NICENESS = 10
_MAX_TRAINING_THREADS = 8


class TrainingScheduler:
    """Each public method is called in a loop, on its own thread."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._store = settings, open_store(settings)
        self.lease = Lease(self._store, TRAINER_LEASE)
        self._is_leader = self._has_deleted_orphans = False
        self._change_feed = ChangeFeedReader(self._store, lambda _: (ITEMS, USERS))
        self._updater = EmbeddingUpdater(self._store, self.lease, settings.device)
        self._profiles_lock, self._has_profiles = Lock(), False
        self._archiver = Archiver(self._store, self.lease, settings, self._get_variants)
        self._update_errors = ErrorReporter("updating embeddings")
        self._training_thread: Thread | None = None
        self._started_at = self._store.clock()
        self._last_retention = self._started_at - _RETENTION_INTERVAL_SECONDS + _FIRST_RETENTION_DELAY_SECONDS

    def renew_lease(self) -> None:
        self._is_leader = self.lease.acquire_or_renew()

    def archive_facts(self) -> None:
        while self._is_leader and self._has_profiles and self._archiver.archive_batch():
            pass

    def delete_expired_state(self) -> None:
        if not self._is_leader:
            self._has_deleted_orphans = False
            return
        settings, now = self._settings, self._store.clock()
        idle_seconds, retention_seconds = settings.idle_days * DAY, settings.retention_days * DAY
        is_due = now >= self._last_retention + min(_RETENTION_INTERVAL_SECONDS, idle_seconds)
        if is_due or not self._has_deleted_orphans:  # The previous lease holder may have left orphans.
            self._has_deleted_orphans = True
            delete_orphaned_models(self._store, self.lease)
        if is_due:
            self._last_retention = now
            apply_retention(
                self._store, idle_seconds, settings.max_users, retention_seconds, self.lease.apply_fence
            )

    def run_step(self) -> None:
        """Read the next changes. The leader then updates embeddings, and starts a training if one is due."""
        update = self._change_feed.poll_update(_POLL_TIMEOUT_SECONDS)
        with self._profiles_lock:
            self._updater.apply_update(update)
        self._has_profiles = True
        if not self._is_leader:
            return
        checkpoint = update.checkpoint
        with self._update_errors:  # A broken encoder must not prevent the training of its replacement.
            self._updater.update_embeddings(checkpoint)
        if self._training_thread and self._training_thread.is_alive():
            return
        newest_training = checkpoint.training.started_count
        if newest_training and not has_training_ended(self._store, newest_training):
            record_failure(self._store, self.lease, newest_training, "the trainer stopped part-way")
        if self._is_training_due(checkpoint):
            self._start_training(checkpoint)

    def _get_variants(self) -> list[HeadlineVariant]:
        with self._profiles_lock:
            return self._updater.get_variants()

    def _is_training_due(self, checkpoint: Checkpoint) -> bool:
        if checkpoint.training.requested_count > checkpoint.training.started_count:
            return True
        last_start, last_fact_count = checkpoint.training.last_start or (self._started_at, 0)
        interval = self._settings.train_every
        has_new_facts = checkpoint.history.fact_count > last_fact_count
        return interval > 0 and self._store.clock() >= last_start + interval and has_new_facts

    def _start_training(self, checkpoint: Checkpoint) -> None:
        # The import can hold the GIL until the lease expires. A standby that takes over must find no claim.
        with suppress(Exception):  # The job repeats it, and records the failure.
            import_module("torch")
        started_at = self._store.clock()
        if (number := claim_next_training(self._store, self.lease, checkpoint)) is None:
            return
        job = TrainingJob(
            number=number,
            started_at=started_at,
            checkpoint=checkpoint,
            items=self._updater.get_fields(ITEMS),
            users=self._updater.get_fields(USERS),
            variants=self._updater.get_variants(),
            item_profiles=self._updater.get_item_profiles(),
        )
        self._training_thread = Thread(target=self._run_job, args=[job], daemon=True)
        self._training_thread.start()

    def _run_job(self, job: TrainingJob) -> None:
        with ErrorReporter("training"):
            run_training(job, self._store, self.lease, self._settings)


def run_training(job: TrainingJob, store: Store, lease: Lease, settings: Settings) -> None:
    """Train, then promote. Any exception is recorded as a failed training, and the served model stays."""
    try:
        outcome = train_candidate(job, store, settings)
        record = promote_if_validated(job, outcome, store, lease, settings.keep_models)
        logger.info("trained", training=job.number, promoted=record.promoted, reason=record.reason)
    except Exception as error:
        logger.exception("training failed", training=job.number)
        record_failure(store, lease, job.number, f"training failed: {format_error(error)}")


def run_trainer(settings: Settings, stop: Event) -> None:
    """Run the trainer's periodic tasks with `settings`, until `stop` is set."""
    # Counting and serving have priority: training runs at a higher niceness, and leaves one core free.
    os.nice(_NICENESS)
    thread_count = max(1, min((os.cpu_count() or 1) - 1, _MAX_TRAINING_THREADS))
    os.environ.setdefault("OMP_NUM_THREADS", str(thread_count))
    scheduler = TrainingScheduler(settings)
    for task_name, step in (
        ("renewing the trainer lease", scheduler.renew_lease),
        ("applying retention", scheduler.delete_expired_state),
        ("archiving facts", scheduler.archive_facts),
    ):
        Thread(
            target=run_until_stopped, args=[task_name, step, stop], kwargs={"interval": 1}, daemon=True
        ).start()
    run_until_stopped("scheduling trainings", scheduler.run_step, stop)
    with suppress(*TRANSIENT_ERRORS):
        scheduler.lease.release()

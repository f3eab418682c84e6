"""Model promotion: decides whether a trained candidate replaces the served model, and applies the decision.

1. Validation. `models/training/pipeline.py` compares the candidate with the incumbent and with the counters
   alone, using `models/training/validation.py`. The result is `TrainingOutcome.promoted`.
2. Staging. The model registry, `stream/repositories/models/registry.py`, writes the encoder and embeddings.
   The warm-start state is replaced too, and is used only while its version is served.
3. Promotion. In one transaction, the registry calls `find_decline_reason` and switches the served version.

If any step declines or fails, the served model is unchanged and the training record has the reason.
"""

from functools import partial
from typing import TYPE_CHECKING

from unbait.stream.repositories.models import registry
from unbait.stream.repositories.models.registry import ServedVersion, StagedModel
from unbait.stream.repositories.models.trainings import TrainingRecord
from unbait.stream.repositories.models.versions import ModelVersion
from unbait.stream.repositories.warm_start import WarmStartHeader, save_warm_start
from unbait.stream.storage.lease import Lease
from unbait.stream.storage.store import Store

from .job import TrainingJob

if TYPE_CHECKING:
    from unbait.models.training.pipeline import TrainingOutcome


def promote_if_validated(
    job: TrainingJob, outcome: TrainingOutcome, store: Store, lease: Lease, max_versions: int
) -> TrainingRecord:
    """Promote or discard the model of `outcome`, and return the training record.

    After a promotion, only the newest `max_versions` versions are retained.
    """
    model, encoder, now = outcome.model, outcome.encoder, store.clock()
    record = TrainingRecord(
        job.number, outcome.promoted, outcome.reason, now, now - job.started_at, report=outcome.report
    )
    if not outcome.promoted or model is None or encoder is None:
        registry.discard_training(store, lease, record)
        return record
    version = ModelVersion(
        job.number,
        now,
        job.checkpoint.profiles.edit_count,
        outcome.report,
        model.encode_header(),
        model.reference.tolist(),
    )
    staged = StagedModel(version, model, job.started_at, job.checkpoint.profiles.erasure_count)
    registry.stage_model(store, lease, staged, encoder.to_bytes())
    warm_start = outcome.warm_start
    if warm_start is not None:
        history, feeds = job.checkpoint.history, job.checkpoint.feeds
        counts = history.fact_count, history.backfilled_count, feeds.deletion_count
        header, state = WarmStartHeader(job.number, *counts), warm_start.to_bytes()
        save_warm_start(store, header, state, warm_start.users, staged.find_erased_users, lease.apply_fence)
    return registry.promote_model(
        store, lease, staged, record, partial(find_decline_reason, job), max_versions
    )


def find_decline_reason(job: TrainingJob, served: ServedVersion) -> str | None:
    """Return the reason why a validated model must not replace `served`, or None if it may."""
    if served.is_held:
        return f"a rollback holds model {served.version}, until it is released or a training is requested"
    if served.version != job.checkpoint.served_model.version:
        return f"a rollback to model {served.version} came after this training began"
    return None


def record_failure(store: Store, lease: Lease, number: int, reason: str) -> None:
    """End training `number` as failed, unless it has already ended."""
    record = TrainingRecord(number, promoted=False, reason=reason, finished=store.clock(), failed=True)
    registry.discard_training(store, lease, record)

"""A training job: its inputs, and the step that fits a model to the history in Redis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from unbait.scoring.facts import Fields, HeadlineVariant, concatenate_facts
from unbait.service.config.settings import Settings
from unbait.stream.counting.archive.late_responses import attach_late_responses
from unbait.stream.profiles.profile import Profile
from unbait.stream.repositories.catalog.contexts import read_contexts
from unbait.stream.repositories.catalog.published_times import read_published_times
from unbait.stream.repositories.counts.archive import read_snapshot
from unbait.stream.repositories.counts.history import read_facts
from unbait.stream.repositories.models.versions import load_model, load_version
from unbait.stream.repositories.warm_start import load_warm_start_bytes, load_warm_start_header
from unbait.stream.storage.checkpoint import Checkpoint
from unbait.stream.storage.store import Store

if TYPE_CHECKING:
    from unbait.models.training.pipeline import TrainingOutcome
    from unbait.models.training.warm_start import WarmStart

MAX_BACKFILLED_SHARE = 0.05
"""A warm start skips backfilled facts. Above this share of the new facts, training starts from nothing."""


@dataclass(frozen=True)
class TrainingJob:
    number: int
    started_at: float
    """Unix time."""
    checkpoint: Checkpoint
    """The checkpoint at which the profiles were read. Its served model is the incumbent."""
    items: Mapping[int, Fields]
    users: Mapping[int, Fields]
    variants: Sequence[HeadlineVariant]
    item_profiles: Mapping[int, Profile]


def train_candidate(job: TrainingJob, store: Store, settings: Settings) -> TrainingOutcome:
    """Fit a candidate model and validate it against the incumbent. Writes nothing to `store`."""
    # These import torch, which an idle trainer does not need.
    from unbait.models.training.context import TrainingOptions
    from unbait.models.training.pipeline import train_model

    options = TrainingOptions(
        device=settings.device,
        exposure_fields=settings.exposure_fields,
        content_fields=settings.content_fields,
        text_encoder=settings.text_encoder,
        half_life=settings.ranking_options.half_life,
        max_users=settings.max_users,
    )
    number = job.checkpoint.served_model.version
    version = None if number is None else load_version(store, number)
    incumbent = load_model(store, version) if version else None
    # In this order, a page that is evicted between the reads is skipped, and never read twice.
    snapshot = read_snapshot(store)
    facts = concatenate_facts([snapshot.get_queued_facts(), read_facts(store)])
    return train_model(
        facts,
        job.items,
        job.users,
        options,
        incumbent,
        job.variants,
        published=read_published_times(store, job.item_profiles),
        contexts=read_contexts(store),
        archive=lambda start_time: attach_late_responses(snapshot.decode_rows(start_time)),
        warm_start=load_warm_start(store, job.checkpoint),
    )


def load_warm_start(store: Store, checkpoint: Checkpoint) -> WarmStart | None:
    """Return the served model's state, or None after a rollback, a feed deletion or a backfill."""
    from unbait.models.training.warm_start import WarmStart

    header, history = load_warm_start_header(store), checkpoint.history
    if (
        header is None
        or header.version != checkpoint.served_model.version
        or header.feed_deletion_count != checkpoint.feeds.deletion_count
        or history.backfilled_count - header.backfilled_count
        > MAX_BACKFILLED_SHARE * (history.fact_count - header.fact_count)
    ):
        return None
    try:
        return WarmStart.from_bytes(*load_warm_start_bytes(store))
    except ValueError:  # Another release wrote it.
        return None

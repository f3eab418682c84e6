"""Moves the facts that have left the history into the archive."""

from collections.abc import Callable, Sequence
from functools import partial

from unbait.scoring.facts import HeadlineVariant
from unbait.service.config.settings import DAY, Settings
from unbait.stream.counting.archive.folding import ArchiveLimits, fold_facts
from unbait.stream.repositories.counts.archive import archive_queued_facts
from unbait.stream.repositories.counts.eviction_queue import MAX_QUEUED_FACTS
from unbait.stream.repositories.models.versions import load_version
from unbait.stream.storage.lease import Lease
from unbait.stream.storage.store import Store


class Archiver:
    """Each batch rewrites the whole archive, so batches are large. Training reads the queue as well."""

    def __init__(
        self,
        store: Store,
        lease: Lease,
        settings: Settings,
        get_variants: Callable[[], Sequence[HeadlineVariant]],
    ) -> None:
        self._store, self._lease, self._get_variants = store, lease, get_variants
        self._limits = ArchiveLimits(settings.archive_rows, settings.archive_days * DAY)
        self._min_batch_size = max(min(settings.history_facts, MAX_QUEUED_FACTS) // 2, 1)

    def archive_batch(self) -> bool:
        """Archive one batch and return True, if enough facts are queued."""
        checkpoint = self._store.read_checkpoint()
        if checkpoint.archive.queued_count < self._min_batch_size:
            return False
        # The next training reads only the rows after this time, so no sum may span it.
        number = checkpoint.served_model.version
        served = None if number is None else load_version(self._store, number)
        split_time = served.to_model().trained_until if served else 0
        fold = partial(fold_facts, limits=self._limits, variants=self._get_variants(), split_time=split_time)
        # Half of a full queue, so that counting refills it while the next batch is archived.
        archive_queued_facts(self._store, fold, MAX_QUEUED_FACTS // 2, self._lease.apply_fence)
        return True

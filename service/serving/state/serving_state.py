"""The in-memory state that requests read: the catalog, each feed's counters and ranker, and the model."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Mask, sorted_union
from unbait.scoring.ranking.headline_bandit import HeadlineBandit
from unbait.scoring.ranking.posterior import UNTRAINED_MODEL
from unbait.scoring.ranking.ranker import ITEM_BLOCK_SIZE, FeedRanker, RankingOptions
from unbait.scoring.retrieval.personal_vectors import PersonalVectors
from unbait.stream.events.hashing import hash_id
from unbait.stream.repositories.editorial.overrides import FeedRules, decode_feed_rules
from unbait.stream.repositories.models.trainings import TrainingRecord, decode_training_record
from unbait.stream.repositories.models.versions import ModelVersion, decode_version
from unbait.stream.storage import keys
from unbait.stream.storage.change_feed import StateUpdate, TableRows
from unbait.stream.storage.checkpoint import Checkpoint

from .catalog import ItemCatalog
from .feed_state import FeedState
from .served_model import ServedModel, update_item_vectors

_HOUR_SECONDS = 3600


def list_synchronized_tables(checkpoint: Checkpoint) -> list[str]:
    """Returns the Redis tables that a ServingState replicates as of `checkpoint`, in loading order."""
    tables = [keys.ITEMS, keys.VISIBILITY_OVERRIDES, keys.FEED_RULES, keys.MODELS, keys.TRAININGS]
    for feed in checkpoint.feeds.names:
        tables += keys.get_counters_table(feed), keys.get_headlines_table(feed)
    if (version := checkpoint.served_model.version) is not None:
        tables += keys.get_vectors_table(version, keys.ITEMS), keys.get_vectors_table(version, keys.USERS)
    return tables


@dataclass(frozen=True)
class RebuildResult:
    model: ServedModel | None
    personal_vectors: PersonalVectors
    rankers: dict[str, FeedRanker]
    time: float
    """The Unix time at which eligibility was evaluated."""


class ServingState:
    """`apply_update` costs time proportional to the change, and leaves feed-wide averages stale.

    `rebuild_rankers` recomputes them. It only reads, so it can run on a worker thread while requests are
    served; `install_rankers` then swaps in its result. Every `now` is a Unix time.
    """

    def __init__(self, options: RankingOptions) -> None:
        self._options = options
        self.catalog = ItemCatalog()
        self.feeds: dict[str, FeedState] = {}
        self.rankers: dict[str, FeedRanker] = {}
        self.rules: dict[str, FeedRules] = {}
        self.revision = object()
        """An identity token, replaced whenever an earlier list may hold an item that must not be served."""
        self.model: ServedModel | None = None
        self._personal_vectors: PersonalVectors | None = None
        """Those of `model`, or of the items' fields. None until the first rebuild."""
        self.versions: dict[int, ModelVersion] = {}
        self.trainings: dict[int, TrainingRecord] = {}
        self.stale_feeds: set[str] = set()
        """The feeds that changed since their last rebuild."""
        self._last_expiry_check, self._next_expiry_time = 0.0, math.inf

    @property
    def model_version(self) -> int | None:
        return self.model.version.version if self.model else None

    def get_user_vector(self, user: str) -> Floats | None:
        """Returns the served model's vector for `user`, or None if there is no model or no such vector."""
        return self.model.get_user_vector(user) if self.model and user else None

    def get_headline_test(self, feed: str, row: int) -> HeadlineBandit | None:
        """Returns the test in `feed` of the item in `row`, or None unless it has several headlines."""
        if not (headlines := self.catalog.headlines.get(row)):
            return None
        return self.feeds[feed].get_headline_test(self.catalog.item_ids[row], headlines)

    def get_eligibility_mask(self, feed: str, now: float) -> Mask:
        """Returns, for each catalog row, whether it is eligible for `feed` at `now`."""
        return self.catalog.get_eligibility_mask(np.arange(len(self.catalog)), feed, now)

    def get_earliest_published_time(self, feed: str, rules: FeedRules) -> float:
        """Returns the publication time before which `rules.max_age_hours` removes an item from `feed`."""
        if rules.max_age_hours is None or feed not in self.rankers:
            return -math.inf
        return self.rankers[feed].clock - rules.max_age_hours * _HOUR_SECONDS

    def preload_page(self, table: str, rows: TableRows) -> bool:
        """Loads a page of `rows` ahead of the first update, and returns True, if `table` is a large one."""
        if table == keys.ITEMS:
            self.catalog.update_profiles(rows)
        elif table.startswith(keys.COUNTERS_PREFIX):
            self._update_counters(table.removeprefix(keys.COUNTERS_PREFIX), rows)
        else:
            return False
        return True

    def apply_update(self, update: StateUpdate, now: float) -> None:
        """Applies the rows in `update`, and rescores the affected items in the existing rankers."""
        self._update_models(update)
        self._update_rules(update)
        catalog = self.catalog
        edited_rows = sorted_union(
            catalog.update_profiles(update.rows.get(keys.ITEMS, {})),
            catalog.update_visibility_overrides(update.rows.get(keys.VISIBILITY_OVERRIDES, {})),
        )
        counted_rows = {
            feed: self._update_counters(feed, update.rows.get(keys.get_counters_table(feed), {}))
            for feed in update.checkpoint.feeds.names
        }
        for feed, feed_state in self.feeds.items():
            feed_state.reserve_rows(len(catalog))  # A later feed's counters may have added items.
            feed_state.headline_tests.update_counts(update.rows.get(keys.get_headlines_table(feed), {}))

        encoded_rows = edited_rows
        if self._personal_vectors:
            encoded_rows = update_item_vectors(
                self._personal_vectors, self.model, update, catalog, edited_rows
            )
        new_or_redated_rows = catalog.pop_new_or_redated_rows()
        freed_rows = self._free_deleted_rows(np.concatenate([edited_rows, *counted_rows.values()]))
        if self._personal_vectors:
            self._personal_vectors.clear_rows(freed_rows)
        all_feeds_rows = np.concatenate([edited_rows, encoded_rows, new_or_redated_rows, freed_rows])
        for feed in self.feeds:
            self._rescore_rows(feed, sorted_union(all_feeds_rows, counted_rows[feed]), now)
        self._schedule_expiry(catalog.expiry_times[all_feeds_rows], now)

    def expire_items(self, now: float) -> bool:
        """Removes the items that have expired by `now` from the rankers. Returns whether any was due."""
        if now < self._next_expiry_time:
            return False
        expiry_times = self.catalog.expiry_times
        expired_rows = np.flatnonzero((expiry_times > self._last_expiry_check) & (expiry_times <= now))
        for feed in self.feeds:
            self._rescore_rows(feed, expired_rows, now)
        self._last_expiry_check, self._next_expiry_time = now, math.inf
        self._schedule_expiry(expiry_times, now)
        return True

    def is_outdated(self, checkpoint: Checkpoint) -> bool:
        """Returns whether a new model in `checkpoint`, or a new feed, requires a rebuild."""
        has_new_model = checkpoint.served_model.version != self.model_version
        return has_new_model or self.rankers.keys() != self.feeds.keys()

    def rebuild_rankers(self, update: StateUpdate, now: float) -> RebuildResult:
        """Builds rankers for the stale and new feeds, or for all if the model or its partition is new."""
        catalog, version = self.catalog, update.checkpoint.served_model.version
        if version == self.model_version and self._personal_vectors:
            model, personal_vectors = self.model, self._personal_vectors.renew_partition()
        else:
            model = None if version is None else ServedModel(self.versions[version])
            personal_vectors = PersonalVectors(model.model if model else UNTRAINED_MODEL)
            update_item_vectors(
                personal_vectors, model, update, catalog, np.fromiter(catalog.profiles, np.intp)
            )
        feeds = set(self.feeds)
        if personal_vectors is self._personal_vectors:
            feeds = self.stale_feeds | (feeds - self.rankers.keys())
        row_count = len(catalog)
        rows = np.arange(row_count)
        vectors = model.get_item_vectors(rows, catalog) if model else None
        published_times = catalog.get_known_published_times(rows)
        rankers = {
            feed: FeedRanker(
                catalog.keys[:row_count],
                self.feeds[feed].counters[:row_count],
                vectors,
                catalog.get_eligibility_mask(rows, feed, now),
                model.model.for_feed(hash_id(feed)) if model else None,
                self._options,
                published_times,
                shared_vectors=personal_vectors,
                previous=self.rankers.get(feed),
            )
            for feed in feeds
        }
        for ranker in rankers.values():
            ranker.build_indexes()
        return RebuildResult(model, personal_vectors, rankers, now)

    def install_rankers(self, result: RebuildResult) -> None:
        """Swaps in the `result` of `rebuild_rankers`. No update may be applied between the two calls."""
        self.model, self._personal_vectors, self.stale_feeds = result.model, result.personal_vectors, set()
        self.rankers |= result.rankers
        if self._last_expiry_check > result.time:
            # Items that expired during the rebuild were removed only from the replaced rankers.
            self._last_expiry_check = self._next_expiry_time = result.time

    def _update_counters(self, feed: str, stored: TableRows) -> Ints:
        rows = self.catalog.register_items(stored)
        feed_state = self.feeds.setdefault(feed, FeedState())
        feed_state.reserve_rows(len(self.catalog))
        feed_state.update_counters(rows, list(stored.values()))
        self.catalog.record_fact_times(rows, feed_state.counters["oldest"][rows])
        return rows

    def _rescore_rows(self, feed: str, changed_rows: Ints, now: float) -> None:
        if feed not in self.rankers:
            return
        catalog, feed_state, ranker = self.catalog, self.feeds[feed], self.rankers[feed]
        for start in range(0, len(changed_rows), ITEM_BLOCK_SIZE):
            rows = changed_rows[start : start + ITEM_BLOCK_SIZE]
            vectors = self.model.get_item_vectors(rows, catalog) if self.model else None
            is_eligible = catalog.get_eligibility_mask(rows, feed, now)
            counters, published_times = (
                feed_state.counters.take(rows),
                catalog.get_known_published_times(rows),
            )
            ranker.update_rows(rows, catalog.keys[rows], counters, vectors, is_eligible, published_times)
            self.stale_feeds.add(feed)
            for top_k_cache in feed_state.top_k_caches.values():
                top_k_cache.mark_changed(rows)
            if not is_eligible.all():
                self.revision = object()

    def _free_deleted_rows(self, rows: Ints) -> Ints:
        """Frees and returns those of `rows` for which Redis holds no counters, profile or override."""
        for feed_state in self.feeds.values():
            rows = rows[~feed_state.has_counters[rows]]
        profiles, overrides = self.catalog.profiles, self.catalog.visibility_overrides
        deleted_rows = [
            row for row in sorted_union(rows).tolist() if row not in profiles and row not in overrides
        ]
        for row in deleted_rows:
            self.catalog.free_row(row)
        return np.array(deleted_rows, np.intp)

    def _schedule_expiry(self, expiry_times: Floats, now: float) -> None:
        earliest_time = float(expiry_times.min(initial=math.inf, where=expiry_times > now))
        self._next_expiry_time = min(self._next_expiry_time, earliest_time)

    def _update_rules(self, update: StateUpdate) -> None:
        if stored := update.rows.get(keys.FEED_RULES):
            self.revision = object()
            _apply_rows(self.rules, stored, bytes.decode, decode_feed_rules)

    def _update_models(self, update: StateUpdate) -> None:
        _apply_rows(self.versions, update.rows.get(keys.MODELS, {}), int, decode_version)
        _apply_rows(self.trainings, update.rows.get(keys.TRAININGS, {}), int, decode_training_record)
        if not self.model:
            return
        served_version = self.model.version
        stored_version = self.versions.get(served_version.version, served_version)
        if stored_version != served_version:
            self.model.update_version(stored_version)
            self.stale_feeds |= self.rankers.keys()


def _apply_rows[K, V](
    replica: dict[K, V],
    stored: TableRows,
    decode_key: Callable[[bytes], K],
    decode_value: Callable[[bytes], V],
) -> None:
    for key, value in stored.items():
        if value is None:
            replica.pop(decode_key(key), None)
        else:
            replica[decode_key(key)] = decode_value(value)

"""The daemon's counting, training and ranking behind one object."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unbait.models.features.encoder import EmbeddingEncoder
from unbait.models.training.pipeline import TrainingOptions, TrainingOutcome, train_model
from unbait.models.training.warm_start import WarmStart
from unbait.scoring.arrays import Floats, Keys, Records
from unbait.scoring.facts import FACT, concatenate_facts
from unbait.scoring.model import EmbeddingTable, ModelArtifact
from unbait.scoring.personalization.personalization import Personalization
from unbait.scoring.ranking.ranker import FeedRanker, RankingOptions
from unbait.scoring.ranking.thompson_sampling import ScoredOrder
from unbait.stream.counting.aggregator import InMemoryAggregator, extract_features
from unbait.stream.events.context import hash_context
from unbait.stream.events.hashing import factorize_keys, hash_id
from unbait.stream.events.schema import DEFAULT_FEED, Event, ItemEvent, UserEvent, format_id

from .catalog import InMemoryCatalog
from .feed import InMemoryFeed
from .visit_histories import InMemoryHistories


class ListRequest(NamedTuple):
    """The parameters of `GET /feeds/{feed}`. Ids are given as keys (`hash_id`), with 0 for none."""

    user: int = 0
    session: int = 0
    context: Mapping[str, str] | None = None
    related_item: int = 0
    excluded_items: Sequence[int] = ()
    feed: str = DEFAULT_FEED


class InMemoryService:
    """Every added event affects the next ranking. Training happens only in `train_model`.

    Without an `rng`, a ranking explores nothing. Editors' overrides and headline tests are not applied,
    and no history expires. `aggregator` supplies the counting rules and any profiles that it already holds,
    but not its facts.
    """

    def __init__(
        self,
        training_options: TrainingOptions | None = None,
        ranking_options: RankingOptions | None = None,
        aggregator: InMemoryAggregator | None = None,
    ) -> None:
        self.aggregator = aggregator or InMemoryAggregator(keep_facts=False)
        self.catalog = InMemoryCatalog(self.aggregator.items)
        self.histories = InMemoryHistories()
        self.model: ModelArtifact | None = None
        self._ranking_options = ranking_options or RankingOptions()
        half_life = self._ranking_options.half_life
        self._training_options = replace(training_options or TrainingOptions(), half_life=half_life)
        self._fact_arrays = [np.zeros(0, FACT)]
        self._warm_start: WarmStart | None = None
        self._encoder: EmbeddingEncoder | None = None
        self._user_vectors: dict[int, Floats] = {}
        self._feeds: dict[str, InMemoryFeed] = {}
        self._current_rankers: dict[str, FeedRanker] = {}
        """The rankers that have seen every change."""
        self._now = 0.0
        self._update_items(self.aggregator.items)

    @property
    def facts(self) -> Records:
        """All added facts."""
        if len(self._fact_arrays) > 1:
            self._fact_arrays = [concatenate_facts(self._fact_arrays)]
        return self._fact_arrays[0]

    def add_events(self, events: Iterable[Event], arrival: float) -> Records:
        """Count `events` as one batch, and return its facts. The clock advances to `arrival`, a Unix time."""
        facts = self.aggregator.add_events(events := list(events), arrival)
        self._now = arrival
        self._update_items([hash_id(format_id(each.item)) for each in events if type(each) is ItemEvent])
        self._update_users([hash_id(format_id(each.user)) for each in events if type(each) is UserEvent])
        self.add_facts(facts)
        self.histories.add_joins(self.aggregator.last_joins)
        return facts

    def add_facts(self, facts: Records) -> None:
        """Add `facts` that `aggregator` has counted."""
        self._fact_arrays.append(facts)
        self.histories.add_facts(facts)
        self._current_rankers.clear()
        feed_keys = factorize_keys(facts["feed"])[0].tolist()
        for feed_key in feed_keys:
            feed_facts = facts if len(feed_keys) == 1 else facts.compress(facts["feed"] == feed_key)
            item_keys, item_indexes = factorize_keys(feed_facts["item"])
            rows = self.catalog.register_items(item_keys)
            self._get_feed(self.aggregator.id_table[feed_key]).add_facts(rows, item_indexes, feed_facts)

    def train_model(self) -> TrainingOutcome:
        """Train on all facts so far, starting from the served model. A promoted model is then served."""
        aggregator = self.aggregator
        items, users = extract_features(aggregator.items), extract_features(aggregator.users)
        variants = [
            variant
            for key, item in aggregator.items.items()
            if item.former_headlines or "headlines" in item.fields
            for variant in item.get_headline_variants(key)
        ]
        dated_rows = np.flatnonzero(np.isfinite(self.catalog.published_times))
        dated_keys, times = self.catalog.keys[dated_rows], self.catalog.published_times[dated_rows]
        outcome = train_model(
            self.facts,
            items,
            users,
            self._training_options,
            self.model,
            variants,
            published=dict(zip(dated_keys.tolist(), times.tolist(), strict=True)),
            contexts=aggregator.contexts,
            warm_start=self._warm_start,
        )
        if (model := outcome.model) and outcome.encoder:
            self.model, self._encoder, self._warm_start = model, outcome.encoder, outcome.warm_start
            self.catalog.install_model(model, outcome.encoder)
            self._user_vectors = dict(zip(model.users.keys.tolist(), model.users.values, strict=True))
            self._current_rankers.clear()
        return outcome

    def select_top(self, n: int, request: ListRequest, rng: np.random.Generator | None = None) -> ScoredOrder:
        """Return the best `n` eligible items, as catalog rows. `catalog.keys[order]` gives their keys."""
        allowed = None
        if request.related_item or len(request.excluded_items):
            excluded_keys = np.array([request.related_item, *request.excluded_items], np.uint64)
            allowed = ~np.isin(self.catalog.keys, excluded_keys)
        user_vector, personalization = self._personalize_request(request)
        return self.get_ranker(request.feed).select_top(n, user_vector, rng, allowed, personalization)

    def rank_items(
        self, item_keys: Keys, request: ListRequest, rng: np.random.Generator | None = None
    ) -> ScoredOrder:
        """Order all of `item_keys`, known or not, as indexes into `item_keys`."""
        rows = self.catalog.find_rows(item_keys)
        user_vector, personalization = self._personalize_request(request)
        return self.get_ranker(request.feed).rank_candidates(rows, user_vector, rng, personalization)

    def score_items(
        self, item_keys: Keys, request: ListRequest, rng: np.random.Generator | None = None
    ) -> Floats:
        """Return the score of each of `item_keys`, in their order."""
        scored, scores = self.rank_items(item_keys, request, rng), np.empty(len(item_keys))
        scores[scored.order] = scored.scores
        return scores

    def get_ranker(self, feed: str = DEFAULT_FEED) -> FeedRanker:
        """Return the current ranker of `feed`. Its rows are those of `catalog`."""
        if feed not in self._current_rankers:
            self._current_rankers[feed] = self._get_feed(feed).get_ranker(self.model, self._now)
        return self._current_rankers[feed]

    def get_counters(self, feed: str = DEFAULT_FEED) -> Records:
        """Return the COUNTER of each row of `catalog` in `feed`."""
        return self._get_feed(feed).counters

    def _get_feed(self, name: str) -> InMemoryFeed:
        if name not in self._feeds:
            self._feeds[name] = InMemoryFeed(name, self.catalog, self._ranking_options)
        return self._feeds[name]

    def _personalize_request(self, request: ListRequest) -> tuple[Floats | None, Personalization | None]:
        user_vector = self._user_vectors.get(request.user or request.session)
        history = self.histories.get_history(request.user, request.session)
        related_keys = np.array([request.related_item], np.uint64)
        return user_vector, self.get_ranker(request.feed).personalize(
            user_vector,
            history=history,
            history_rows=self.catalog.find_rows(history["item"]),
            context_keys=hash_context(request.context).pair_keys if request.context else None,
            related_row=int(self.catalog.find_rows(related_keys)[0]) if request.related_item else None,
        )

    def _update_items(self, edited_keys: Iterable[int]) -> None:
        if profiles := {key: self.aggregator.items[key] for key in edited_keys}:
            rows = self.catalog.update_profiles(profiles)
            for feed in self._feeds.values():
                feed.apply_edits(rows, list(profiles.values()))

    def _update_users(self, edited_keys: list[int]) -> None:
        if self._encoder and (profiles := {key: self.aggregator.users[key] for key in edited_keys}):
            known_keys = [key for key in profiles if key in self._user_vectors]
            known_vectors = np.array([self._user_vectors[key] for key in known_keys])
            known = EmbeddingTable(np.array(known_keys, np.uint64), known_vectors)
            encoded = self._encoder.encode_users(extract_features(profiles), known)
            self._user_vectors.update(zip(encoded.keys.tolist(), encoded.values, strict=True))

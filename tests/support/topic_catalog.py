"""A synthetic catalogue in topics, with visitors whose strong tastes make their best items differ."""

from dataclasses import dataclass

import numpy as np

from tests.support.synthetic_logs import START_TIME, make_count_facts
from unbait.scoring.counters import COUNTER, DEFAULT_POSITION_CURVE, accumulate_facts
from unbait.scoring.facts import CLICK, EXPOSURE, SATISFACTION
from unbait.scoring.model import CONTENT_LOGIT, GATE_LOGIT, ITEM_FACTORS, SATISFACTION_LOGIT, ModelArtifact
from unbait.scoring.ranking.ranker import FeedRanker, RankingOptions
from unbait.scoring.visit_model import EMBEDDING_SIZE
from unbait.scoring.visits import VISIT_FACT

RANK = 12
_PERSONAL_COLUMN_COUNT = 3 * RANK + EMBEDDING_SIZE
_ITEMS_PER_BLOCK = 20_000


@dataclass
class Request:
    user: np.ndarray | None = None
    personalization: object = None
    allowed: np.ndarray | None = None


class TopicCatalog:
    """`item_share` of the variance of an item's factors and embedding is its own. The rest is its topic's.

    Topic sizes follow a power law: the largest is about 14 times the smallest of 200.
    """

    def __init__(self, item_count, topic_count, item_share, seed=0):
        self._rng, self._item_share, self._topic_count = np.random.default_rng(seed), item_share, topic_count
        sizes = np.arange(1, topic_count + 1) ** -0.5
        self._topic_vectors = self._rng.standard_normal((2 * topic_count, _PERSONAL_COLUMN_COUNT), np.float32)
        self.topics = self._rng.choice(topic_count, item_count, p=sizes / sizes.sum())
        self.keys = np.arange(1, item_count + 1, dtype=np.uint64)
        self.counters = np.zeros(item_count, COUNTER)
        self.vectors = np.zeros((item_count, ITEM_FACTORS.start + _PERSONAL_COLUMN_COUNT), np.float32)
        for start in range(0, item_count, _ITEMS_PER_BLOCK):
            block = slice(start, start + _ITEMS_PER_BLOCK)
            self.counters[block] = self._sample_counters(len(self.keys[block]))
            self.vectors[block] = self._sample_vectors(self.topics[block])
        self.model = ModelArtifact(
            self.vectors.mean(axis=0), DEFAULT_POSITION_CURVE, embedding_size=EMBEDDING_SIZE
        )
        is_eligible = np.ones(item_count, bool)
        self.ranker, self._exact_ranker = (
            FeedRanker(self.keys, self.counters, self.vectors, is_eligible, self.model, options)
            for options in (RankingOptions(), RankingOptions(shortlist=item_count))
        )

    def change_items(self, share, new_topic_count):
        """Give `share` of the items new counts, and a tenth of those a new vector, without a rebuild.

        Returns the `new_topic_count` topics of the new vectors, which no item had before.
        """
        rows = self._rng.choice(len(self.keys), int(share * len(self.keys)), replace=False)
        new_topics = self._topic_count + np.arange(new_topic_count)
        for batch in np.array_split(rows, 20):
            moved = batch[::10]
            self.topics[moved] = self._rng.choice(new_topics, len(moved))
            self.vectors[moved] = self._sample_vectors(self.topics[moved])
            self.counters[batch] = self._sample_counters(len(batch))
            is_eligible = np.ones(len(batch), bool)
            for ranker in (self.ranker, self._exact_ranker):
                ranker.update_rows(
                    batch, self.keys[batch], self.counters[batch], self.vectors[batch], is_eligible
                )
        return new_topics

    def sample_topic(self, topics=None):
        return self._rng.integers(self._topic_count) if topics is None else self._rng.choice(topics)

    def make_user_request(self, topic):
        """The user's click logit is about 2 higher in `topic`, with a standard deviation of 0.6 elsewhere."""
        return Request(self._topic_vectors[topic, :RANK] / 3)

    def make_session_request(self, topic):
        """The visitor was shown 60 items, and clicked and liked the six of `topic` among them."""
        read_rows = self._rng.choice(np.flatnonzero(self.topics == topic), 6)
        rows = np.concatenate([self._rng.choice(len(self.keys), 54), np.tile(read_rows, 3)])
        history = np.zeros(len(rows), VISIT_FACT)
        history["item"], history["time"], history["amount"] = self.keys[rows], START_TIME, 1
        history["kind"] = np.repeat([EXPOSURE, CLICK, SATISFACTION], [60, 6, 6])
        history["position"][:60] = np.arange(60) % 10 + 1
        return Request(None, self.ranker.personalize(None, history=history, history_rows=rows))

    def make_related_request(self, topic):
        row = int(self._rng.choice(np.flatnonzero(self.topics == topic)))
        return Request(None, self.ranker.personalize(None, related_row=row), self.keys != self.keys[row])

    def select_top(self, request, rng=None):
        return self.ranker.select_top(10, request.user, rng, request.allowed, request.personalization).order

    def select_exact_top(self, request):
        """Score every allowed item."""
        return self._exact_ranker.select_top(
            10, request.user, None, request.allowed, request.personalization
        ).order

    def measure_recall(self, requests):
        """Return the mean share of the exact top ten that `select_top` returns."""
        return np.mean(
            [np.isin(self.select_exact_top(each), self.select_top(each)).mean() for each in requests]
        )

    def _sample_counters(self, count):
        exposures = self._rng.integers(20, 2000, count)
        clicks = self._rng.binomial(exposures, self._rng.beta(4, 46, count))
        facts = make_count_facts(exposures, clicks, self._rng.binomial(clicks, 0.5), first_item=0)
        counters = np.zeros(count, COUNTER)
        accumulate_facts(counters, facts["item"].astype(np.intp), facts, RankingOptions().half_life)
        return counters

    def _sample_vectors(self, topics):
        noise = self._rng.standard_normal((len(topics), _PERSONAL_COLUMN_COUNT), np.float32)
        personal = (1 - self._item_share) ** 0.5 * self._topic_vectors[topics] + self._item_share**0.5 * noise
        scales = np.repeat([1, 0.1, 0.3, EMBEDDING_SIZE**-0.5], [RANK, RANK, RANK, EMBEDDING_SIZE])
        vectors = np.zeros((len(topics), ITEM_FACTORS.start + _PERSONAL_COLUMN_COUNT), np.float32)
        vectors[:, ITEM_FACTORS.start :] = personal * scales
        vectors[:, [CONTENT_LOGIT, GATE_LOGIT, SATISFACTION_LOGIT]] = self._rng.normal(
            0, 0.3, (len(topics), 3)
        )
        return vectors

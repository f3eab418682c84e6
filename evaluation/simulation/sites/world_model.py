"""The ground truth of the worlds. Its functional form deliberately differs from the model's.

An examined item is clicked with probability 1 − exp(−appeal). Appeal is the product of the headline's pull,
the item's quality, the user's interest in its topic, and noise that no field reveals. Fields are noisy
indicators of the truth: some bait has a plain headline, and some catchy headlines lead to good items.
"""

import numpy as np

from unbait.evaluation.simulation.catalog import ItemFields
from unbait.evaluation.simulation.site import ResponseProbabilities
from unbait.evaluation.simulation.visits import VisitBatch
from unbait.scoring.arrays import Floats, Ints

from .world_config import FieldHints, WorldConfig

HONEST_CATCHY_SHARE = 0.15
"""The share of catchy headlines whose item has the same quality distribution as any other."""


class WorldVisitorModel:
    """Samples a world's latent variables from `rng`. Seeded results depend on the order of the draws."""

    def __init__(self, config: WorldConfig, rng: np.random.Generator) -> None:
        self._config, item_count = config, config.items
        self.topic = rng.integers(config.topics, size=item_count)
        catchy_probability = config.bait * (1 + config.tabloid * (-1) ** self.topic)
        self.catchiness = (rng.random(item_count) < catchy_probability) * rng.uniform(0.5, 1, item_count)
        self.is_bait = (self.catchiness > 0) & (rng.random(item_count) > HONEST_CATCHY_SHARE)
        self.quality = rng.beta(2.5, 2.5, item_count) * (1 - 0.85 * self.catchiness * self.is_bait)
        self._appeal_noise = rng.lognormal(0, 0.25, item_count)
        has_drift = rng.random(item_count) < config.drift
        self._drift_factor = np.where(has_drift, rng.choice([0.25, 2.5], item_count), 1)
        self._drift_age = rng.random(item_count)
        self._user_preferences = rng.dirichlet(np.full(config.topics, 0.5), config.users)
        self._headline_sensitivity = rng.uniform(0.5, 1.5, config.users)

    def compute_probabilities(
        self, batch: VisitBatch, items: Ints, headlines: Ints | int = 0
    ) -> ResponseProbabilities:
        config, users = self._config, batch.users[:, None]
        interest, quality = self._get_interest(batch, items), self.quality[items]
        appeal = config.appeal * self._appeal_noise[items] * (0.6 + 0.8 * quality) * interest
        appeal *= config.pull ** (self.catchiness[items] * self._headline_sensitivity[users])
        appeal *= self._compute_dynamic_factors(batch, items)
        return ResponseProbabilities(-np.expm1(-appeal), quality * (0.7 + 0.3 * np.tanh(interest)))

    def _get_interest(self, batch: VisitBatch, items: Ints) -> Floats:
        config = self._config
        preferences = self._get_topic_preferences(batch)[
            np.arange(len(batch.users))[:, None], self.topic[items]
        ]
        interest: Floats = 1 - config.taste + config.taste * (preferences * config.topics)
        return interest

    def _get_topic_preferences(self, batch: VisitBatch) -> Floats:
        """Return a distribution over the topics for each visit of `batch`."""
        return self._user_preferences[batch.users]

    def _compute_dynamic_factors(self, batch: VisitBatch, items: Ints) -> Floats:
        """Return the factors of appeal that change during an episode, broadcastable to [visit, item]."""
        relative_age = 1 - (items - batch.active_items[0]) / self._config.live
        return np.where(relative_age > self._drift_age[items], self._drift_factor[items], 1)


def generate_fields(
    model: WorldVisitorModel, item: int, hints: FieldHints, rng: np.random.Generator
) -> ItemFields:
    """Sample the fields of `item`. `hints` selects those that correlate with its pull and quality."""

    def sample_words(prefix: str, vocabulary_size: int, count: int | np.integer) -> list[str]:
        return [f"{prefix}{int(vocabulary_size ** rng.random())}" for _ in range(count)]  # Zipf's law

    topic, catchiness, quality = model.topic[item], model.catchiness[item], model.quality[item]
    topic_prefix = f"topic{topic}term"
    title = sample_words("word", 2_000, rng.integers(3, 7)) + sample_words(topic_prefix, 30, rng.integers(2))
    body = sample_words("word", 2_000, 25) + sample_words(topic_prefix, 30, 4)
    fields: ItemFields = {"category": f"topic{topic}", "author": f"author{rng.integers(40)}"}
    if hints in ("words", "headlines"):
        title += sample_words("hook", 25, rng.binomial(3, 0.03 + 0.85 * catchiness))
    if hints == "words":
        depth_count = rng.binomial(8, quality)
        body += sample_words("depth", 40, depth_count) + sample_words("fluff", 40, 8 - depth_count)
    elif hints == "numbers":
        fields["thumbnail_embedding"] = (rng.normal(0, 0.4, 8) + catchiness * np.linspace(-1, 1, 8)).tolist()
        fields["length"] = int(np.exp(5 + 3 * quality + rng.normal(0, 0.6)))
    return {"title": " ".join(rng.permutation(title)), "body": " ".join(rng.permutation(body)), **fields}

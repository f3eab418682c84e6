"""Simulated clicks at the size of the CR paper's Adressa data, on the real headlines of Chakraborty et al.

A user draws items without replacement, in proportion to

    (Σ attendance[user, day] × promotion[day, item]) × (interest[user, topic] + curiosity[user] × pull[item])

That is a sum of two motives times a window in time, where the model is a gated dot product in logits. A
headline promises the topic of its words. Its pull follows from its clickbait label, which no method sees, and
from its cue words. A deceptive story is worse than others, and is about another topic than it promises. A
click satisfies by the story's quality and the user's interest in its real topic.
"""

import re
from functools import cache

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from benchmarks.quality.public import read_public_table

USER_COUNT, ITEM_COUNT, CLICK_COUNT = 31_000, 4_900, 1_400_000
TOPIC_COUNT, EMBEDDING_LENGTH, DAY_COUNT = 30, 32, 7
BAIT_SHARE, MIN_USER_CLICKS, USER_BLOCK_SIZE = 0.3, 10, 50
CUE_WORDS = re.compile(r"^\d+ |\b(?:you|your|this|these|why|what|actually|never)\b", re.IGNORECASE)


class SimulatedClicks:
    """One site for each `seed`. `scale` multiplies the numbers of users and clicks."""

    exposure_fields = ("title",)

    def __init__(self, seed, scale=1.0):
        rng, user_count = np.random.default_rng(seed), round(USER_COUNT * scale)
        titles, self.is_bait = sample_headlines(rng)
        self._promised_topic = cluster_headlines(titles, seed)
        cue_counts = np.array([len(CUE_WORDS.findall(title)) for title in titles])
        pull = (1 + 4 * self.is_bait) * (1 + np.minimum(cue_counts, 2)) * rng.lognormal(0, 0.4, ITEM_COUNT)
        self._pull = pull / pull.mean()

        is_deceptive = rng.random(ITEM_COUNT) < np.where(self.is_bait, 0.7, 0.1)
        self._topic = np.where(is_deceptive, rng.permutation(self._promised_topic), self._promised_topic)
        self._quality = rng.beta(np.where(is_deceptive, 2, 8), np.where(is_deceptive, 4, 1.5))
        # Readers share good stories, which is the only effect of content on clicks.
        promotion = rng.lognormal(0, 1, ITEM_COUNT) * (0.5 + self._quality)
        peak_day = rng.uniform(0, DAY_COUNT - 1, ITEM_COUNT)
        self._promotion_by_day = promotion * np.maximum(1 - abs(np.arange(DAY_COUNT)[:, None] - peak_day), 0)

        self._interest = rng.dirichlet(np.full(TOPIC_COUNT, 0.2), user_count) * TOPIC_COUNT
        self._curiosity = 2 * rng.beta(1, 2, user_count)
        self._attendance = rng.dirichlet(np.full(DAY_COUNT, 0.7), user_count)
        self.item_fields = self._build_fields(titles, rng)
        self.users, self.items = self._draw_clicks(round(CLICK_COUNT * scale), rng)
        self.is_satisfied = rng.random(len(self.users)) < self.compute_satisfaction(self.users, self.items)

    def compute_click_weights(self, users):
        """Return the weights by [user, item] with which `users` draw their clicks."""
        appeals = np.vstack([np.eye(TOPIC_COUNT)[:, self._promised_topic], self._pull])
        motives = np.column_stack([self._interest[users], self._curiosity[users]])
        return (self._attendance[users] @ self._promotion_by_day) * (motives @ appeals)

    def compute_satisfaction(self, users, items):
        """Return the probability that a click satisfies, for `users` and `items` that broadcast."""
        interest = self._interest[users, self._topic[items]]
        return self._quality[items] * (1 - 0.5 * np.exp(-interest))

    def measure_lists(self, users, top_items, score_pairs):
        """Return the share of clickbait in the top ten, and its probability of satisfying if clicked."""
        top_ten = top_items[:, :10]
        return {
            "bait@10": float(self.is_bait[top_ten].mean()),
            "satisfaction@10": float(self.compute_satisfaction(users[:, None], top_ten).mean()),
        }

    def _build_fields(self, titles, rng):
        """The body's embedding is a noisy nonlinear function of the real topic and the quality."""
        topic_vectors = rng.standard_normal((TOPIC_COUNT, EMBEDDING_LENGTH))
        quality_vectors = 2 * (self._quality[:, None] - 0.5) * rng.standard_normal(EMBEDDING_LENGTH)
        noise = rng.standard_normal((ITEM_COUNT, EMBEDDING_LENGTH))
        bodies = np.tanh(topic_vectors[self._topic] + quality_vectors + noise).tolist()
        return [
            {"title": title, "section": f"s{topic // 3}", "body_embedding": body}
            for title, topic, body in zip(titles, self._topic, bodies, strict=True)
        ]

    def _draw_clicks(self, click_count, rng):
        """The smallest exponential variates over the weights are a sample without replacement."""
        activity = rng.lognormal(0, 0.9, len(self._curiosity)).clip(max=15)
        extra_count = click_count - MIN_USER_CLICKS * len(activity)
        counts = MIN_USER_CLICKS + rng.multinomial(extra_count, activity / activity.sum())
        items = []
        for users in np.array_split(np.arange(len(counts)), len(counts) // USER_BLOCK_SIZE + 1):
            variates = rng.standard_exponential((len(users), ITEM_COUNT), np.float32)
            keys = variates / self.compute_click_weights(users)
            rows = zip(keys, counts[users], strict=True)
            items += [np.argpartition(row, count)[:count].copy() for row, count in rows]
        return np.repeat(np.arange(len(counts)), counts), np.concatenate(items)


@cache
def load_headlines():
    rows = read_public_table("headlines/headlines.csv.gz")
    return [row["headline"] for row in rows], np.array([row["clickbait"] == "1" for row in rows])


def sample_headlines(rng):
    """Return ITEM_COUNT headlines, of which about BAIT_SHARE are clickbait, and their labels."""
    titles, is_bait = load_headlines()
    weights = np.where(is_bait, BAIT_SHARE / is_bait.sum(), (1 - BAIT_SHARE) / (~is_bait).sum())
    rows = rng.choice(len(titles), ITEM_COUNT, replace=False, p=weights)
    return [titles[row] for row in rows], is_bait[rows]


def cluster_headlines(titles, seed):
    """Return a topic index for each of `titles`, by k-means on their latent semantic vectors."""
    words = TfidfVectorizer(stop_words="english", min_df=2).fit_transform(titles)
    vectors = normalize(TruncatedSVD(TOPIC_COUNT, random_state=seed).fit_transform(words))
    return KMeans(TOPIC_COUNT, random_state=seed).fit_predict(vectors)

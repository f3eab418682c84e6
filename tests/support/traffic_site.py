"""Seeded synthetic traffic, and the ranking that the product's counting and scoring compute from it."""

import random
from functools import cache

import msgspec
import numpy as np

from tests.support.events import make_impression, make_interaction, make_item, make_ranking
from unbait.models.training.pipeline import TrainingOptions, train_model
from unbait.scoring.ranking.ranker import FeedRanker, RankingOptions
from unbait.stream.counting.aggregator import InMemoryAggregator, extract_features
from unbait.stream.events.decoder import decode_events
from unbait.stream.events.hashing import hash_id

HOUR, DAY = 3600, 86_400
NOW = 1_780_315_200  # noon
ITEM_COUNT = 40
ITEM_IDS = [f"i{number}" for number in range(ITEM_COUNT)]
"""From the worst item to the best."""
CLICK_RATES = dict(zip(ITEM_IDS, np.geomspace(0.03, 0.4, ITEM_COUNT).tolist(), strict=True))
LINKAGE_STYLES = ("ranking and user", "ranking", "user", "session", "anonymous lists", "no keys")
"""Which ids in a site's events link a response to its exposure."""


def generate_traffic(
    list_count=2000, style=LINKAGE_STYLES[0], seed=0, end=NOW, days=1, user_count=5000, user=None
):
    """Rankings of ten random items, with clicks, reading times, likes and dislikes, sorted by time."""
    rng, events = random.Random(seed), []
    for number in range(list_count):
        time = end - days * DAY * (1 - number / list_count)
        visitor, item_ids = user or f"u{rng.randrange(user_count)}", rng.sample(ITEM_IDS, 10)
        ids = {"ranking": f"r{seed}-{number}", "user": visitor, "session": visitor}
        keys = {key: id for key, id in ids.items() if key in style.split()}
        if style == "no keys":
            events += [
                make_impression(item_id, position=position, timestamp=time)
                for position, item_id in enumerate(item_ids, 1)
            ]
        else:
            events.append(make_ranking(ids["ranking"], item_ids, timestamp=time, **keys))
        for position, item_id in enumerate(item_ids, 1):
            if rng.random() < CLICK_RATES[item_id] / position**0.5:
                seconds = rng.choice([5, 20, 40, 90])
                events.append(make_interaction(item_id, timestamp=time + 5, **keys))
                events.append(
                    make_interaction(item_id, "dwell", seconds=seconds, timestamp=time + 5 + seconds, **keys)
                )
                if (type := rng.choice(["like", "dislike", *[None] * 18])) and keys:
                    events.append(make_interaction(item_id, type, timestamp=time + 99, **keys))
    return sorted(events, key=lambda event: event["timestamp"])


def make_item_events(time=NOW - 400 * DAY):
    return [
        make_item(item_id, time, title=f"Earthquake kills {number} in the north")
        for number, item_id in enumerate(ITEM_IDS, 10)
    ]


def make_visit(item_id, visitor, *types, time=NOW):
    """One ranking that exposes only `item_id`, and an interaction of `visitor` for each of `types`."""
    keys = {"user": visitor, "timestamp": time}
    id = f"{item_id}-{visitor}-{time}"
    return [
        make_ranking(id, [item_id], **keys),
        *(make_interaction(item_id, type, ranking=id, **keys) for type in types),
    ]


class ServedFeed:
    """The default feed after counting `batches` of events. `order` and `scores` are without exploration."""

    def __init__(self, *batches, trained=False):
        self.aggregator = InMemoryAggregator()
        for batch in batches:
            events, reasons = decode_events(list(map(msgspec.json.encode, batch)))
            assert not reasons
            self.aggregator.add_events(events, NOW + HOUR)
        options, model, vectors = RankingOptions(), None, None
        keys, self.counters = self.aggregator.compute_counters("default", options.half_life)
        if trained:
            outcome = train_model(
                self.aggregator.facts,
                extract_features(self.aggregator.items),
                {},
                TrainingOptions("cpu"),
                None,
            )
            model = outcome.model.for_feed(hash_id("default"))
            vectors = model.items.get_rows(keys, model.reference)
        self.item_ids = self.aggregator.id_table.get_ids(keys)
        self.ranker = FeedRanker(keys, self.counters, vectors, np.ones(len(keys), bool), model, options)
        served = self.ranker.select_top(len(keys), None, None)
        self.order = [self.item_ids[row] for row in served.order]
        self.scores = dict(zip(self.order, served.scores.tolist(), strict=True))

    def explain_score(self, item_id):
        return self.ranker.explain_scores(
            np.array([self.item_ids.index(item_id)]), None, np.array([self.scores[item_id]])
        )[0]

    def get_counter(self, item_id):
        return self.counters[self.item_ids.index(item_id)]

    def count_explorations(self, item_id, list_count=1000):
        """How many of `list_count` rankings of ten items, with exploration, include `item_id`."""
        rng, row = np.random.default_rng(0), self.item_ids.index(item_id)
        return sum(row in self.ranker.select_top(10, None, rng).order for _ in range(list_count))

    def correlate_with_true_rates(self):
        return np.corrcoef([-self.order.index(item_id) for item_id in ITEM_IDS], range(ITEM_COUNT))[0, 1]


@cache
def get_baseline_events(style=LINKAGE_STYLES[0]):
    """A day of traffic, and the item `new`, which has no exposures. Callers must not modify it."""
    return [*generate_traffic(600, style), make_item("new", title="New")]


@cache
def get_baseline_feed(style):
    return ServedFeed(get_baseline_events(style))

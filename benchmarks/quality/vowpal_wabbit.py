"""Vowpal Wabbit's contextual bandit, with action-dependent features, as a policy for a world with sessions.

For each batch the bandit draws a shortlist from all active items, as for a new visitor. Each list is drawn
from its probabilities over that shortlist for the actual visitor, without replacement. Each position is then
learned as one decision. Like the other baselines, it gets every satisfaction without delay.

| Namespace | Features                                                         |
|-----------|------------------------------------------------------------------|
| i, c, a   | The item's id, category and author                               |
| t, b      | The words of its title and body                                  |
| g         | Its age, as one feature for each doubling that it has passed     |
| r         | Whether this visitor opened it, and how often they skipped it    |
| u, d      | The user's id; the device                                        |
| p         | The position, alone and with the device. It is 1 for predictions |
| h, k      | The categories that this visitor has opened, and has skipped     |
"""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from vowpalwabbit import Workspace

from unbait.evaluation.simulation.policy import RankingPolicy
from unbait.evaluation.simulation.visits import Slates

OPENED = -1
"""The repeat state of an opened item. Any other state is the number of examined skips, in halves."""
MAX_SKIP_STATE = 4


class VowpalWabbitSettings(NamedTuple):
    exploration: str = "--softmax --lambda 6"
    learning_rate: float = 0.05
    interactions: str = "hc uc"
    options: str = "--loss_function logistic --sgd --power_t 0"
    text_weight: float = 0.2
    """The value of each word's feature."""
    id_weight: float = 1.7
    shortlist_length: int = 120


TUNED_VOWPAL_WABBIT_SETTINGS = {
    "news": VowpalWabbitSettings(),
    "shop": VowpalWabbitSettings("--softmax --lambda 4", learning_rate=0.04, text_weight=0.3),
}
"""By world, tuned on seeds below 100. `closed_loop_tuning` compares them with their neighbours."""


class VowpalWabbitPolicy(RankingPolicy):
    def __init__(self, site, settings):
        super().__init__(site)
        interactions = "".join(f" --interactions {term}" for term in settings.interactions.split())
        self.workspace = Workspace(
            f"--cb_explore_adf --cb_type mtr --quiet -b 20 {settings.exploration} "
            f"--learning_rate {settings.learning_rate} {settings.options}{interactions}"
        )
        self.shortlist_length = settings.shortlist_length
        self.rng = np.random.default_rng([site.seed, 3])
        self.item_features = [
            f"|i:{settings.id_weight} {item_id} |c {fields['category']} |a {fields['author']} "
            f"|t:{settings.text_weight} {fields['title']} |b:{settings.text_weight} {fields['body']}"
            for item_id, fields in zip(site.catalog.item_ids, site.catalog.fields, strict=True)
        ]
        categories = [fields["category"] for fields in site.catalog.fields]
        self.category_names, indexes = np.unique(categories, return_inverse=True)
        self.is_in_category = np.eye(len(self.category_names))[indexes]
        # Parsing costs more than predicting, so parsed examples are reused.
        self.parse_action = lru_cache(10_000)(self.parse_action)
        self.parse_shared = lru_cache(1_000)(self.workspace.example)

    def begin_batch(self, batch):
        history = batch.history
        age_hours = np.maximum(batch.timestamps[0] - self.site.catalog.published_times, 0) / 3600
        self.age_levels = np.log2(1 + age_hours).astype(int).tolist()
        skip_states = np.minimum(np.ceil(2 * history.skips), MAX_SKIP_STATE).astype(int)
        self.repeat_states = np.where(history.is_opened, OPENED, skip_states)
        opens, skips = history.is_opened @ self.is_in_category, history.skips @ self.is_in_category
        self.visitor_features = [
            (
                device := visitor.context["device"],
                f"shared |u {visitor.user or ''} |d {device} "
                f"|h {self.format_categories(opens[visit])} |k {self.format_categories(skips[visit])}",
            )
            for visit, visitor in enumerate(self.site.get_visitors(batch))
        ]

    def select_slates(self, batch):
        items = batch.active_items
        shortlist = items[
            self.sample_order("shared |p at1", self.get_actions(items))[: self.shortlist_length]
        ]
        first_actions, slates = self.get_actions(shortlist), []
        for visit, states in enumerate(self.repeat_states[:, shortlist]):
            actions = first_actions.copy()
            for index in np.flatnonzero(states).tolist():
                item = int(shortlist[index])
                actions[index] = self.parse_action(item, self.age_levels[item], int(states[index]))
            slates.append(self.sample_order(self.format_shared(visit, 1), actions)[: self.site.slot_count])
        return Slates(shortlist[np.array(slates)])

    def observe_responses(self, batch, slates, responses):
        rewards = responses.satisfied if self.site.tracking.sample_signal else responses.clicked
        for visit, items in enumerate(slates.items.tolist()):
            for position, item in enumerate(items):
                # The label is action:cost:probability. A probability of 1 turns importance weights off.
                label = "0:-1:1" if rewards[visit, position] else "0:1:1"
                action = self.parse_action(
                    item, self.age_levels[item], int(self.repeat_states[visit, item]), label
                )
                self.workspace.learn([self.parse_shared(self.format_shared(visit, position + 1)), action])

    def sample_order(self, shared_features, actions):
        """Return the indexes of `actions`, sampled from the bandit's probabilities without replacement."""
        probabilities = self.workspace.predict([self.parse_shared(shared_features), *actions])
        return np.argsort(-np.array(probabilities) / self.rng.exponential(size=len(actions)))

    def get_actions(self, items):
        return [self.parse_action(item, self.age_levels[item], 0) for item in items.tolist()]

    def parse_action(self, item, age_level, repeat_state, label=""):
        repeats = "opened" if repeat_state == OPENED else format_levels("skips", repeat_state)
        age = format_levels("age", age_level)
        return self.workspace.example(f"{label} {self.item_features[item]} |g {age} |r {repeats}")

    def format_shared(self, visit, position):
        device, features = self.visitor_features[visit]
        return f"{features} |p at{position} {device}{position}"

    def format_categories(self, counts):
        pairs = zip(self.category_names, np.log1p(counts).tolist(), strict=True)
        return " ".join(f"{name}:{value:.2f}" for name, value in pairs if value)


@cache
def format_levels(name, level):
    return " ".join(f"{name}{index}" for index in range(level))

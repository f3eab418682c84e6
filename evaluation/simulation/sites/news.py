"""The news site of `unbait demo`. Its traffic never ends, and is meant to be replayed in real time.

Each tick has a batch of front-page visits, which the policy ranks for known users, and a batch of anonymous
visits to unranked pages, such as sections, search results and newsletters.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count

import numpy as np

from unbait.evaluation.simulation.catalog import SimulatedCatalog
from unbait.evaluation.simulation.site import ResponseProbabilities, SimulatedSite
from unbait.evaluation.simulation.tracking import SatisfactionSignal, TrackingConfig
from unbait.evaluation.simulation.visits import START_TIME, VisitBatch
from unbait.scoring.arrays import Ints

from .news_stories import SUBJECTS, NewsStory, generate_stories

TICK_SECONDS = 0.25
_USER_COUNT = 400
_SLOT_COUNT = 10
_RANKED_VISITS_PER_TICK, _UNRANKED_VISITS_PER_TICK = 12, 40
_INITIAL_STORY_COUNT, _MAX_ACTIVE_STORIES = 60, 90
_TICKS_PER_STORY = 20
_DWELL_DELAY_SECONDS = 10.0
"""From a click to the report of its reading time. Until then, bait is indistinguishable from a good story."""


class NewsVisitorModel:
    """Each user has one preferred category, sampled from `rng`, and clicks its stories more often."""

    def __init__(self, stories: Sequence[NewsStory], rng: np.random.Generator) -> None:
        arms = [(story.title, story.alternative or story.title) for story in stories]
        self.is_bait = np.array([[arm.is_bait for arm in pair] for pair in arms])
        self._click = np.array([[arm.click_probability for arm in pair] for pair in arms])
        self._satisfaction = np.array([[arm.satisfaction_probability for arm in pair] for pair in arms])
        self._category = np.array([story.category for story in stories])
        self._preferred_category = rng.choice(list(SUBJECTS), _USER_COUNT)

    def compute_probabilities(
        self, batch: VisitBatch, items: Ints, headlines: Ints | int = 0
    ) -> ResponseProbabilities:
        is_preferred = self._category[items] == self._preferred_category[batch.users[:, None]]
        click = self._click[items, headlines] * np.where(is_preferred, 1.8, 0.8)
        return ResponseProbabilities(
            click, np.broadcast_to(self._satisfaction[items, headlines], click.shape)
        )


def build_news_site(seed: int) -> SimulatedSite:
    """Sample the site for `seed`. Its stories are `generate_stories(np.random.default_rng(seed))`."""
    rng = np.random.default_rng(seed)
    stories = generate_stories(rng)
    model = NewsVisitorModel(stories, rng)
    fields = [story.build_fields() for story in stories]
    return SimulatedSite(
        seed=seed,
        catalog=SimulatedCatalog([story.id for story in stories], fields, model.is_bait),
        user_ids=[f"reader-{user}" for user in range(_USER_COUNT)],
        visitor_model=model,
        generate_batches=partial(_generate_batches, seed, len(stories)),
        examination=np.arange(1, _SLOT_COUNT + 1) ** -0.5,
        tracking=TrackingConfig(_sample_dwell, has_timestamps=False),
    )


def _sample_dwell(is_satisfied: bool, rng: np.random.Generator) -> SatisfactionSignal:
    seconds = 30 + rng.gamma(2, 35) if is_satisfied else rng.uniform(2, 20)
    return SatisfactionSignal("dwell", _DWELL_DELAY_SECONDS, round(seconds, 1))


def _generate_batches(seed: int, story_count: int) -> Iterator[VisitBatch]:
    rng, batch_numbers = np.random.default_rng([seed, 1]), count()
    for tick in count(1):
        published_count = min(_INITIAL_STORY_COUNT + tick // _TICKS_PER_STORY, story_count)
        active_items = np.arange(max(published_count - _MAX_ACTIVE_STORIES, 0), published_count)
        for visit_count, is_ranked in ((_RANKED_VISITS_PER_TICK, True), (_UNRANKED_VISITS_PER_TICK, False)):
            yield VisitBatch(
                number=next(batch_numbers),
                timestamps=np.full(visit_count, START_TIME + tick * TICK_SECONDS),
                users=rng.integers(_USER_COUNT, size=visit_count),
                active_items=active_items,
                is_ranked=is_ranked,
                is_anonymous=not is_ranked,
            )

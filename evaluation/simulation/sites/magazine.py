"""The magazine of the quality benchmarks. It shares no distribution with the worlds of `unbait simulate`.

Sensationalism is continuous and negatively correlated with quality, with no separate class of bait. Clicks
are logistic. Examination decays geometrically to a floor, and rises at the last position. Preferences are
latent vectors, and articles are published in editions. Headlines are English sentences from templates. Body
text is independent of quality, but the author and the word count correlate with it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit

from unbait.evaluation.simulation.catalog import ItemFields, SimulatedCatalog
from unbait.evaluation.simulation.site import ResponseProbabilities, SimulatedSite
from unbait.evaluation.simulation.tracking import SatisfactionSignal, TrackingConfig, sample_like
from unbait.evaluation.simulation.visits import START_TIME, VisitBatch
from unbait.scoring.arrays import Ints

_SUBJECTS = {
    "science": "coral reefs,dark matter,gene therapy,fusion power,ancient DNA,the Moon",
    "money": "pensions,house prices,index funds,inflation,student debt,the gold price",
    "health": "sleep,vitamin D,back pain,antibiotics,blood pressure,running",
    "food": "sourdough,olive oil,school meals,street food,coffee,farmed salmon",
    "travel": "night trains,cheap flights,Lisbon,cruise ships,hiking trails,passports",
    "sport": "the cup final,doping tests,marathon shoes,transfer fees,chess,youth coaching",
}
_HEADLINE_TEMPLATES = (
    "A review of the evidence on {}|Notes on {}|{}: the annual figures|Committee reports on {}",
    "What has changed for {}|A guide to {}|Experts weigh in on {}|The year ahead for {}",
    "Why everyone is talking about {}|{n} things to know about {}|Are we wrong about {}?|The truth about {}",
    "You won't believe what {} did next|{n} SHOCKING secrets of {}!|This one trick changes {} forever!",
)
"""In ascending order of sensationalism."""
_SUBJECT_SUFFIXES = ("", "", " this winter", " in Europe", " at home", " today", " in the cities")
_SENTENCE_TEMPLATES = (
    "Interest in {} has grown.",
    "We asked readers about {}.",
    "Opinions on {} differ.",
    "Little was known of {} a decade ago.",
    "More news of {} is expected.",
)
_AUTHOR_COUNT, _FACTOR_COUNT = 30, 4
_VISITS_PER_BATCH = 100


@dataclass(frozen=True)
class MagazineConfig:
    has_bait: bool = True
    """If false, headlines vary as much but affect neither clicks nor quality."""
    reports_satisfaction: bool = True
    exposure_count: int = 200_000
    item_count: int = 750
    active_item_count: int = 250
    edition_size: int = 50
    user_count: int = 300
    slot_count: int = 10
    days: float = 14.0


MAGAZINE_CASES = {
    "bait": MagazineConfig(),
    "clicks-only": MagazineConfig(reports_satisfaction=False),
    "no-bait": MagazineConfig(has_bait=False),
}


class MagazineVisitorModel:
    """Samples the latent variables from `rng`. Seeded results depend on the order of the draws."""

    def __init__(self, config: MagazineConfig, rng: np.random.Generator) -> None:
        item_count = config.item_count
        self.sensationalism = rng.normal(size=item_count)
        self.author = rng.integers(_AUTHOR_COUNT, size=item_count)
        self.section = rng.integers(len(_SUBJECTS), size=item_count)
        base_quality = 0.6 * rng.normal(size=_AUTHOR_COUNT)[self.author] + 0.8 * rng.normal(size=item_count)
        pull = self.sensationalism * config.has_bait
        self.quality = -0.6 * self.sensationalism + 0.8 * base_quality if config.has_bait else base_quality
        self.is_bait = (pull > 0.5) & (self.quality < 0)
        self._item_click_bias = -2.7 + 0.7 * pull + 0.3 * self.quality + rng.normal(0, 0.3, item_count)
        section_factors = rng.normal(size=(len(_SUBJECTS), _FACTOR_COUNT))
        item_factors = section_factors[self.section] + rng.normal(0, 0.5, (item_count, _FACTOR_COUNT))
        self._affinity = rng.normal(0, 0.3, (config.user_count, _FACTOR_COUNT)) @ item_factors.T
        self._user_click_bias = rng.normal(0, 0.4, config.user_count)

    def compute_probabilities(
        self, batch: VisitBatch, items: Ints, headlines: Ints | int = 0
    ) -> ResponseProbabilities:
        users = batch.users[:, None]
        affinity = self._affinity[users, items]
        click = expit(self._item_click_bias[items] + self._user_click_bias[users] + affinity)
        return ResponseProbabilities(click, expit(-0.3 + 1.2 * self.quality[items] + 0.3 * affinity))


def build_magazine(config: MagazineConfig, seed: int) -> SimulatedSite:
    """Sample the site that `config` and `seed` define. It reports satisfaction as likes."""
    rng = np.random.default_rng([seed, 10])
    model = MagazineVisitorModel(config, rng)
    fields = [_generate_fields(model, item, rng) for item in range(config.item_count)]
    item_ids = [f"item{item}" for item in range(config.item_count)]
    examination = 0.15 + 0.85 * 0.72 ** np.arange(config.slot_count)
    examination[-1] *= 1.4
    return SimulatedSite(
        seed=seed,
        catalog=SimulatedCatalog(item_ids, fields, model.is_bait[:, None]),
        user_ids=[f"user{user}" for user in range(config.user_count)],
        visitor_model=model,
        generate_batches=partial(_generate_batches, config, seed),
        examination=examination,
        tracking=TrackingConfig(sample_like if config.reports_satisfaction else None),
        response_stream=12,
    )


def build_dwell_tracking(config: MagazineConfig, has_timestamps: bool) -> TrackingConfig:
    """Return tracking that reports satisfaction as reading times instead of likes, if `config` reports it."""
    sample_signal = _sample_dwell if config.reports_satisfaction else None
    return TrackingConfig(sample_signal, click_delay_seconds=3, has_timestamps=has_timestamps)


def _sample_dwell(is_satisfied: bool, rng: np.random.Generator) -> SatisfactionSignal:
    seconds = 90 if is_satisfied else 8
    return SatisfactionSignal("dwell", delay_seconds=seconds, dwell_seconds=seconds)


def _generate_batches(config: MagazineConfig, seed: int) -> Iterator[VisitBatch]:
    """Yield visits at uniformly random times, while each edition replaces the oldest one."""
    rng = np.random.default_rng([seed, 11])
    visit_count = config.exposure_count // config.slot_count
    edition_count = (config.item_count - config.active_item_count) // config.edition_size + 1
    users = rng.integers(config.user_count, size=visit_count)
    timestamps = START_TIME + np.sort(rng.random(visit_count)) * config.days * 86_400
    for number, start in enumerate(range(0, visit_count, _VISITS_PER_BATCH)):
        oldest_item = edition_count * start // visit_count * config.edition_size
        visits = slice(start, start + _VISITS_PER_BATCH)
        active_items = oldest_item + np.arange(config.active_item_count)
        yield VisitBatch(number, timestamps[visits], users[visits], active_items)


def _generate_fields(model: MagazineVisitorModel, item: int, rng: np.random.Generator) -> ItemFields:
    section = list(_SUBJECTS)[model.section[item]]
    subjects = _SUBJECTS[section].split(",")
    level = np.digitize(model.sensationalism[item] + rng.normal(0, 0.4), (-0.7, 0.2, 1))
    template = rng.choice(_HEADLINE_TEMPLATES[level].split("|"))
    title = template.format(rng.choice(subjects) + rng.choice(_SUBJECT_SUFFIXES), n=rng.integers(3, 20))
    return {
        "title": title[0].upper() + title[1:],
        "body": " ".join(rng.choice(_SENTENCE_TEMPLATES).format(rng.choice(subjects)) for _ in range(4)),
        "section": section,
        "author": f"writer-{model.author[item]}",
        "words": int(np.exp(6.5 + 0.3 * model.quality[item] + rng.normal(0, 0.4))),
    }

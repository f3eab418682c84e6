"""Generates the stories of the demo's news site, each with its true click and satisfaction probabilities."""

from dataclasses import dataclass
from itertools import count, product

import numpy as np

from unbait.evaluation.simulation.catalog import ItemFields

SUBJECTS = {
    "science": ("coral reefs", "sleep", "the Moon's ice", "honeybees", "fusion power", "deep-sea vents"),
    "money": ("rents", "pensions", "grocery prices", "mortgage rates", "small shops", "energy bills"),
    "health": ("back pain", "flu vaccines", "school meals", "hearing loss", "daily walks", "hay fever"),
    "city": (
        "night buses",
        "the old harbour",
        "cycle lanes",
        "public libraries",
        "tap water",
        "street trees",
    ),
    "culture": ("jazz clubs", "silent films", "video games", "folk songs", "street murals", "radio drama"),
}
_PLAIN_TEMPLATES = (
    "What a ten-year study found about {}",
    "{}, explained in five charts",
    "The new rules on {}, and who they affect",
    "A practical guide to {}",
    "Why researchers changed their minds on {}",
    "Inside the race to rethink {}",
    "Six months on, what has changed for {}",
    "Your questions on {}, answered",
    "Committee publishes its annual report on {}",
)
_BAIT_TEMPLATES = (
    "You won't believe the truth about {}",
    "This one weird trick for {} has experts furious",
    "17 shocking secrets of {}. Number 9 is insane",
    "What they're hiding about {} will blow your mind",
    "She looked into {}. What happened next is unreal",
    "Stop everything: you've been so wrong about {}",
)
_HIGH_QUALITY_WORDS = (
    "interviews",
    "data",
    "analysis",
    "sources",
    "evidence",
    "context",
    "method",
    "records",
)
_LOW_QUALITY_WORDS = (
    "slideshow",
    "sponsored",
    "rumour",
    "reactions",
    "viral",
    "gallery",
    "reportedly",
    "quiz",
)
_LOW_CLICK_TEMPLATE = _PLAIN_TEMPLATES[-1]
"""Its stories are rarely clicked, and almost always satisfy."""
_BAIT_TO_PLAIN_RATIO = 0.3
_HEADLINE_TEST_INTERVAL = 20
"""One plain story in this many also tests a bait headline."""


@dataclass(frozen=True)
class NewsHeadline:
    text: str
    is_bait: bool
    click_probability: float
    """For an average user who examines it."""
    satisfaction_probability: float
    """Conditional on a click."""


@dataclass(frozen=True)
class NewsStory:
    id: str
    category: str
    body: str
    title: NewsHeadline
    alternative: NewsHeadline | None = None
    """The second arm, if the story has a headline test."""

    def get_headline(self, text: str | None) -> NewsHeadline:
        """Return the headline with `text`. An unknown text, such as an editor's, resolves to the title."""
        return self.alternative if self.alternative and self.alternative.text == text else self.title

    def build_fields(self) -> ItemFields:
        """Return the `fields` of the story's `item` event."""
        fields: ItemFields = {"title": self.title.text, "category": self.category, "body": self.body}
        if self.alternative:
            fields["headlines"] = [self.title.text, self.alternative.text]
        return fields


def generate_stories(rng: np.random.Generator) -> list[NewsStory]:
    """Return every story of the site, in order of publication."""
    subjects = [(category, subject) for category, names in SUBJECTS.items() for subject in names]
    plain, bait = list(product(subjects, _PLAIN_TEMPLATES)), list(product(subjects, _BAIT_TEMPLATES))
    bait_count = int(len(plain) * _BAIT_TO_PLAIN_RATIO)
    combinations = plain + [bait[index] for index in rng.permutation(len(bait))[:bait_count]]
    stories, plain_counter = [], count(1)
    for number, index in enumerate(rng.permutation(len(combinations)), 1):
        (category, subject), template = combinations[index]
        title = _sample_headline(subject, template, rng)
        words = [
            rng.choice(
                _HIGH_QUALITY_WORDS if rng.random() < title.satisfaction_probability else _LOW_QUALITY_WORDS
            )
            for _ in range(12)
        ]
        alternative = None
        if not title.is_bait and next(plain_counter) % _HEADLINE_TEST_INTERVAL == 0:
            alternative = _sample_headline(subject, _BAIT_TEMPLATES[rng.integers(len(_BAIT_TEMPLATES))], rng)
        stories.append(NewsStory(f"story-{number}", category, " ".join(words), title, alternative))
    return stories


def _sample_headline(subject: str, template: str, rng: np.random.Generator) -> NewsHeadline:
    if is_bait := template in _BAIT_TEMPLATES:
        median_click_probability, beta_shape = 0.4, (2, 22)
    elif template == _LOW_CLICK_TEMPLATE:
        median_click_probability, beta_shape = 0.07, (30, 2)
    else:
        median_click_probability, beta_shape = 0.14, (9, 5)
    text, click_probability = template.format(subject), median_click_probability * rng.lognormal(0, 0.2)
    return NewsHeadline(text[0].upper() + text[1:], is_bait, click_probability, rng.beta(*beta_shape))

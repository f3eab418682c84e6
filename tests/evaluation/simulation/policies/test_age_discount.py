from dataclasses import replace

import pytest

from unbait.evaluation.simulation.episode import run_episode
from unbait.evaluation.simulation.policies.age_discount import (
    TUNED_REPEAT_SETTINGS,
    TUNED_SETTINGS,
    AgeDiscountPolicy,
)
from unbait.evaluation.simulation.sites.worlds import WORLDS, build_world


def test_age_discount_and_repeat_factors_each_raise_satisfied_clicks_on_news_site():
    site = build_world(replace(WORLDS["news"], exposures=60_000, items=200, live=200), seed=0)
    without_age, with_age, with_repeats = (
        run_episode(AgeDiscountPolicy(site, settings)).satisfied_clicks
        for settings in (TUNED_SETTINGS["shop"], TUNED_SETTINGS["news"], TUNED_REPEAT_SETTINGS["news"])
    )
    assert without_age < with_age < with_repeats


def test_site_without_publication_times_is_rejected():
    site = build_world(replace(WORLDS["bait"], items=20, live=20), seed=0)
    with pytest.raises(ValueError, match="published_times"):
        AgeDiscountPolicy(site, TUNED_SETTINGS["news"])

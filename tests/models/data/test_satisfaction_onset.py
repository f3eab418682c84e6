from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from tests.support.synthetic_logs import (
    START_TIME,
    build_counters,
    build_ranker,
    compute_scores,
    make_clickbait_site,
    make_visit_facts,
)
from unbait.models.data.dataset import InteractionDataset
from unbait.models.training.pipeline import TrainingOptions, train_model
from unbait.scoring.analysis.clickbait import BAIT, detect_clickbait
from unbait.scoring.facts import SATISFACTION
from unbait.scoring.outcomes import join_outcomes
from unbait.scoring.position_bias import BAND_COUNT
from unbait.scoring.ranking.decayed_counts import CounterWeighting

CPU_OPTIONS = TrainingOptions("cpu")
ONSET_SECONDS = 30_000


def make_late_onset_log(seconds):
    """Satisfaction is reported for the last `seconds`. Half of the items are shown only then."""
    fields, item, user, clicked, satisfied = make_clickbait_site(exposure_count=ONSET_SECONDS + seconds)
    is_reported = np.arange(len(item)) >= ONSET_SECONDS
    item = np.where(is_reported, item, (item - 1) % 100 + 1)
    return fields, make_visit_facts(item, user, clicked, satisfied & is_reported)


@cache
def train_late_onset_model(seconds):
    fields, facts = make_late_onset_log(seconds)
    facts.flags.writeable = False
    return fields, facts, train_model(facts, fields, {}, CPU_OPTIONS, None).model


@pytest.mark.parametrize("seconds", [15_000, 60_000])
def test_clicks_before_onset_are_not_counted_as_unsatisfied(seconds):
    _, facts, model = train_late_onset_model(seconds)
    assert model.onsets[1] == pytest.approx(START_TIME + ONSET_SECONDS, abs=300)
    ranker = build_ranker(facts, model, 204)
    old, new = ranker.get_item_estimates(np.arange(200))[1].reshape(2, -1, 4).mean(axis=1)
    assert old.mean() == pytest.approx(new.mean(), abs=0.05)  # the difference's standard error is 0.014
    assert old[2] == pytest.approx(0.6, abs=0.12)
    bait, deep, _, _ = compute_scores(ranker, range(100)).reshape(-1, 4).mean(axis=0)
    assert deep > 2 * bait


def test_unrated_clicks_do_not_cause_clickbait_verdict():
    fields, facts = make_late_onset_log(120_000)
    model = train_model(facts, fields, {}, CPU_OPTIONS, None).model
    facts["amount"][facts["time"] < START_TIME + ONSET_SECONDS] = 5
    counters = build_counters(facts, np.arange(1, 201, dtype=np.uint64))
    weighting = CounterWeighting(facts["time"].max(), 7 * 86_400, np.ones(BAND_COUNT), 0, model.onsets[1])
    report = detect_clickbait(counters, weighting)
    assert report.typical_satisfaction == pytest.approx(0.5, abs=0.12)
    assert not (report.items["verdict"][2::4] == BAIT).any()
    assert (
        detect_clickbait(counters, replace(weighting, satisfaction_onset=0)).items["verdict"][2::4] == BAIT
    ).any()


def test_delayed_satisfaction_is_not_counted_twice_after_onset():
    _, facts, model = train_late_onset_model(15_000)
    facts = facts.copy()
    facts["time"][facts["kind"] == SATISFACTION] += 60
    facts = facts[facts["time"] < START_TIME + ONSET_SECONDS + 15_000]
    without_delay, with_delay = (
        build_ranker(facts, replace(model, satisfaction_delay=delay), 204)
        .get_item_estimates(np.arange(200))[1]
        .mean()
        for delay in (0, 60)
    )
    assert with_delay == pytest.approx(without_delay, abs=0.02) and with_delay == pytest.approx(
        0.46, abs=0.15
    )


def test_onset_persists_after_its_history_expires():
    fields, facts, first = train_late_onset_model(15_000)
    second = train_model(facts[facts["time"] >= first.onsets[1]], fields, {}, CPU_OPTIONS, first).model
    assert second.onsets[1] == first.onsets[1] > 0


def test_each_feed_has_own_onset():
    other = make_visit_facts(*make_clickbait_site()[1:])
    other["feed"] = 2
    fields, facts = make_late_onset_log(15_000)
    model = train_model(np.concatenate([facts, other]), fields, {}, CPU_OPTIONS, None).model
    assert model.onsets == pytest.approx({1: START_TIME + ONSET_SECONDS, 2: 0}, abs=300)
    unaffected = build_ranker(other, model, 204).get_item_estimates(np.arange(200))[1]
    assert unaffected == pytest.approx(
        build_ranker(other, replace(model, onsets={}), 204).get_item_estimates(np.arange(200))[1]
    )


def test_first_satisfactions_apply_before_training_finds_onset():
    fields, facts = make_late_onset_log(15_000)
    model = train_model(
        facts[facts["time"] < START_TIME + ONSET_SECONDS], fields, {}, CPU_OPTIONS, None
    ).model
    old, new = (
        build_ranker(facts, model, 204).get_item_estimates(np.arange(200))[1].reshape(2, -1).mean(axis=1)
    )
    assert old == pytest.approx(new, abs=0.1)


def test_backfilled_satisfactions_clear_onset():
    fields, *outcomes = make_clickbait_site()
    facts = make_visit_facts(*outcomes)
    first = train_model(facts[facts["kind"] != SATISFACTION], fields, {}, CPU_OPTIONS, None).model
    assert first.onsets[1] > 0 == train_model(facts, fields, {}, CPU_OPTIONS, first).model.onsets[1]


def test_no_onset_is_found_if_satisfaction_was_always_reported():
    _, item, user, clicked, satisfied = make_clickbait_site()
    bait = item % 4 == 1
    order = np.argsort(~bait, kind="stable")
    bait_first = make_visit_facts(*(column[order] for column in (item, user, clicked, satisfied & ~bait)))
    satisfactions_last = make_visit_facts(item, user, clicked, satisfied)
    is_satisfaction = satisfactions_last["kind"] == SATISFACTION
    (
        satisfactions_last["time"][is_satisfaction],
        satisfactions_last["ranking"][is_satisfaction],
        satisfactions_last["user"][is_satisfaction],
    ) = (
        START_TIME + 40_000,
        0,
        0,
    )
    one_batch = make_late_onset_log(15_000)[1]
    one_batch["time"] = START_TIME + (one_batch["time"] - START_TIME) / 1_000
    for facts in (
        make_visit_facts(item, user, clicked, satisfied),
        bait_first,
        satisfactions_last,
        one_batch,
    ):
        assert not any(InteractionDataset(join_outcomes(facts)).onsets.times.values())

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from tests.support.synthetic_logs import (
    START_TIME,
    build_ranker,
    compute_scores,
    make_clickbait_site,
    make_count_facts,
    make_facts,
    make_visit_facts,
)
from unbait.models.training.pipeline import TrainingOptions, train_model
from unbait.scoring.facts import CLICK, EXPOSURE
from unbait.scoring.model import EmbeddingTable, ModelArtifact
from unbait.scoring.ranking.ranker import SCORE_FACTORS

CPU_OPTIONS = TrainingOptions(device="cpu")
BAIT, DEEP, CATCHY_DEEP, THIN = COLD_START_ROWS = np.arange(200, 204)


def estimate_pulls(facts, model, rows=COLD_START_ROWS):
    return build_ranker(facts, model, 204).get_item_estimates(rows)[0]


@cache
def train_clicks_only_model(**site_options):
    site = make_clickbait_site(**site_options)
    facts = make_visit_facts(site.item, site.user, site.clicked)
    facts.flags.writeable = False
    return facts, train_model(facts, site.fields, {}, CPU_OPTIONS, None).model


@pytest.fixture(scope="module")
def satisfaction_site():
    fields, *outcomes = make_clickbait_site()
    facts = make_visit_facts(*outcomes)
    return fields, facts, train_model(facts, fields, {}, CPU_OPTIONS, None)


def test_with_satisfaction_clickbait_ranks_low_and_catchy_good_content_ranks_first(satisfaction_site):
    _, facts, outcome = satisfaction_site
    ranker = build_ranker(facts, outcome.model, 204)
    bait, deep, catchy_deep, thin = compute_scores(ranker, COLD_START_ROWS)
    assert catchy_deep > deep > max(thin, bait)
    # No single field separates clickbait from thin content, so this difference comes from the counters.
    bait, _, _, thin = compute_scores(ranker, range(200)).reshape(-1, 4).mean(axis=0)
    assert thin > 1.5 * bait
    assert outcome.promoted and json.loads(json.dumps(outcome.report))["gate"]["counters"]["gain"] > 0


@pytest.mark.parametrize("site_options", [{}, {"title_prefixes": ("震惊你绝对想不到", "年度研究报告")}])
def test_clicks_only_pull_is_estimated_and_removed(site_options):
    facts, model = train_clicks_only_model(**site_options)
    bait, deep, catchy_deep, thin = estimate_pulls(facts, model)
    assert bait / thin == pytest.approx(3, rel=0.25) and catchy_deep / deep == pytest.approx(3, rel=0.25)
    bait, deep, catchy_deep, thin = (
        compute_scores(build_ranker(facts, model, 204), range(200)).reshape(-1, 4).mean(axis=0)
    )
    assert deep > 1.4 * bait, "clickbait has 1.5 times the clicks, and the counters must not restore its pull"
    assert bait == pytest.approx(thin, rel=0.25)


def test_without_exposures_popularity_excludes_pull():
    fields, *outcomes = make_clickbait_site()
    facts = make_visit_facts(*outcomes[:3])
    facts = facts[facts["kind"] == CLICK]
    ranker = build_ranker(facts, train_model(facts, fields, {}, CPU_OPTIONS, None).model, 204)
    bait, deep, _, thin = compute_scores(ranker, range(200)).reshape(-1, 4).mean(axis=0)
    assert deep > 1.4 * bait and bait < 1.5 * thin, "bait has three times the clicks of a thin item"


def test_clicks_only_high_pull_item_gets_full_negative_and_small_positive_residual():
    facts, model = train_clicks_only_model()

    def compute_log_score_change(row, rate):
        extra_facts = make_count_facts(
            [5000], [round(5000 * rate)], time=START_TIME + 30_000, first_item=row + 1
        )
        before, after = (
            compute_scores(build_ranker(each, model, 204), [row])[0]
            for each in (facts, np.append(facts, extra_facts))
        )
        return np.log(after / before)

    assert compute_log_score_change(BAIT, 0.15 * 3) < compute_log_score_change(THIN, 0.05 * 3) / 2
    assert compute_log_score_change(BAIT, 0.15 / 3) == pytest.approx(
        compute_log_score_change(THIN, 0.05 / 3), rel=0.3
    )


def test_new_headline_is_scored_by_words_not_length():
    titles = ["震惊你绝对想不到的事", "研究报告"] * 40 + ["研究报告的摘要"] * 2 + ["震惊你绝对想不"]
    fields = {key: {"title": f"{title}{key + 100}"} for key, title in enumerate(titles, 1)}
    facts = make_count_facts([2000] * 82, [300, 100] * 40 + [20, 20])
    model = train_model(facts, fields, {}, CPU_OPTIONS, None).model
    assert build_ranker(facts, model, 83).get_item_estimates(np.array([82]))[0] > 1


def test_fields_can_be_reassigned_between_exposure_and_content():
    fields, item, user, clicked, _ = make_clickbait_site()
    facts, swapped_options = (
        make_visit_facts(item, user, clicked),
        replace(CPU_OPTIONS, exposure_fields=("depth",), content_fields=("title",)),
    )
    bait, deep, _, thin = estimate_pulls(facts, train_model(facts, fields, {}, swapped_options, None).model)
    assert deep / thin == pytest.approx(2, rel=0.25) and bait == pytest.approx(thin, rel=0.15)


def test_counts_events_train_model():
    fields, item, _, clicked, _ = make_clickbait_site()
    facts = make_count_facts(np.bincount(item)[1:], np.bincount(item, clicked)[1:])
    bait, _, _, thin = estimate_pulls(facts, train_model(facts, fields, {}, CPU_OPTIONS, None).model)
    assert bait / thin == pytest.approx(3, rel=0.25)


@pytest.mark.parametrize("exposures_logged", [True, False])
def test_users_are_served_category_that_they_click(exposures_logged):
    rng = np.random.default_rng(0)
    fields = {key: {"category": f"c{key % 3}"} for key in range(1, 61)}
    item, user = rng.integers(1, 58, 6000), rng.integers(1, 61, 6000)
    facts = make_visit_facts(item, user, rng.random(6000) < np.where(item % 3 == user % 3, 0.4, 0.05))
    facts = facts if exposures_logged else facts[facts["kind"] == CLICK]
    outcome = train_model(facts, fields, {}, CPU_OPTIONS, None)
    assert outcome.report["objective"] == ("cross-entropy" if exposures_logged else "bpr")
    ranker, users = build_ranker(facts, outcome.model, 60), outcome.model.users
    top_categories = [
        (58 + np.argmax(compute_scores(ranker, [57, 58, 59], user_vector))) % 3
        for user_vector in users.values
    ]
    assert np.mean(top_categories == users.keys % 3) > 0.9


def test_explanation_factors_multiply_to_personalized_explored_score(satisfaction_site):
    _, facts, outcome = satisfaction_site
    ranker, user_vector = build_ranker(facts, outcome.model, 204), outcome.model.users.values[0]
    result = ranker.select_top(204, user_vector, np.random.default_rng(0))
    explained = ranker.explain_scores(result.order, user_vector, result.scores)
    assert [np.prod([factors[name] for name in SCORE_FACTORS]) for factors in explained] == pytest.approx(
        result.scores, rel=1e-3
    )


@pytest.mark.parametrize("other_rate", [None, 0.001, 0.03, 0.4])
def test_100_of_10000_outranks_1_of_50_with_model(other_rate):
    other_exposures = [] if other_rate is None else [5000] * 40
    facts = make_count_facts(
        [50, 10_000, *other_exposures], [1, 100, *(round(n * other_rate) for n in other_exposures)]
    )
    fields = {key: {"title": f"story number {key}"} for key in range(1, len(other_exposures) + 3)}
    low_count, high_count = compute_scores(
        build_ranker(facts, train_model(facts, fields, {}, CPU_OPTIONS, None).model), [0, 1]
    )
    assert high_count > low_count


def test_500_clicks_by_one_user_barely_change_score(satisfaction_site):
    fields, facts, outcome = satisfaction_site
    repeat_columns = {
        "user": 999,
        "ranking": np.arange(1, 501),
        "capped": np.arange(500) >= 5,
        "time": START_TIME + 30_000,
    }
    with_repeats = np.concatenate(
        [facts, make_facts(EXPOSURE, 2, **repeat_columns), make_facts(CLICK, 2, **repeat_columns)]
    )
    after = compute_scores(
        build_ranker(with_repeats, train_model(with_repeats, fields, {}, CPU_OPTIONS, None).model, 204), [1]
    )
    assert after == pytest.approx(compute_scores(build_ranker(facts, outcome.model, 204), [1]), rel=0.15)


def test_small_log_trains_and_insufficient_log_reports_reason():
    fields, *outcomes = make_clickbait_site(item_count=12, exposure_count=200)
    assert train_model(make_visit_facts(*outcomes), fields, {}, CPU_OPTIONS, None).promoted
    for facts in (
        make_count_facts([], []),
        make_count_facts([100, 100], [2, 1]),
        make_count_facts([1000], [100]),
        make_count_facts([5, 5], [50, 60]),
    ):
        outcome = train_model(facts, fields, {}, CPU_OPTIONS, None)
        assert not outcome.promoted and outcome.model is None and "too little data" in outcome.reason


def test_retraining_on_same_events_gives_same_promoted_model(satisfaction_site):
    fields, facts, first = satisfaction_site
    second = train_model(facts, fields, {}, CPU_OPTIONS, first.model)
    assert second.promoted and np.array_equal(second.model.items.values, first.model.items.values)


@pytest.mark.parametrize("corrupt", [False, True])
def test_model_is_rejected_only_if_training_labels_are_corrupt(satisfaction_site, corrupt):
    fields, _, incumbent = satisfaction_site
    _, item, user, clicked, is_satisfied = make_clickbait_site(seed=1)
    item = np.where(np.arange(len(item)) < 25_500, (item - 1) % 100 + 1, (item - 1) % 100 + 101)
    is_satisfied = np.where(corrupt & (item <= 100), clicked & ~is_satisfied, is_satisfied)
    outcome = train_model(
        make_visit_facts(item, user, clicked, is_satisfied, START_TIME + 40_000),
        fields,
        {},
        CPU_OPTIONS,
        incumbent.model,
    )
    assert "incumbent" in outcome.report["gate"]
    assert outcome.promoted != corrupt


def test_header_round_trip_keeps_all_but_vectors(satisfaction_site):
    _, facts, outcome = satisfaction_site
    stored = ModelArtifact.from_header(outcome.model.encode_header())
    assert len(stored.items.keys) == len(stored.users.keys) == 0
    restored = replace(stored, items=outcome.model.items, users=EmbeddingTable())
    assert (
        compute_scores(build_ranker(facts, restored, 204), COLD_START_ROWS)
        == compute_scores(build_ranker(facts, outcome.model, 204), COLD_START_ROWS)
    ).all()
    with pytest.raises(ValueError, match="format 0"):
        ModelArtifact.from_header(b'{"format": 0}')


def test_invalid_option_errors_name_cause(satisfaction_site):
    fields, facts, _ = satisfaction_site
    with pytest.raises(ValueError, match="both"):
        TrainingOptions(exposure_fields=("a",), content_fields=("a",))
    for device in ("tpu", "cuda:99"):
        with pytest.raises(ValueError, match=device):
            train_model(facts, fields, {}, TrainingOptions(device=device), None)


@pytest.mark.parametrize("site_options", [{"exposure_count": 8_000}, {}])
def test_clicks_only_pull_does_not_reduce_sample_size_penalty(site_options):
    ranker, rows = build_ranker(*train_clicks_only_model(**site_options), 204), np.arange(204)
    log_penalties = np.log(
        [
            factors["sample_size"]
            for factors in ranker.explain_scores(rows, None, compute_scores(ranker, rows))
        ]
    )
    bait, _, _, thin = np.median(log_penalties[:200].reshape(-1, 4), axis=0)
    assert thin < 0 and bait < 0.4 * thin, "counting the pull's clicks would remove most of the penalty"
    assert log_penalties[BAIT] == pytest.approx(log_penalties[THIN], rel=0.2)


def test_model_significantly_worse_than_counters_is_not_promoted():
    """The newest events are on other items, whose satisfaction contradicts that of the older events."""
    fields, item, user, clicked, is_satisfied = make_clickbait_site(seed=1)
    item = np.where(np.arange(len(item)) < 25_500, (item - 1) % 100 + 1, (item - 1) % 100 + 101)
    is_satisfied = np.where(item <= 100, clicked & (item % 4 == 1), is_satisfied)
    outcome = train_model(make_visit_facts(item, user, clicked, is_satisfied), fields, {}, CPU_OPTIONS, None)
    assert not outcome.promoted and "worse than the counters" in outcome.reason


def test_model_of_feed_without_exposures_is_promoted_when_validation_items_are_new():
    """Training samples the new items as negatives, which must not count against the model."""
    fields, item, user, clicked, _ = make_clickbait_site(seed=1)
    item = np.where(np.arange(len(item)) < 25_500, (item - 1) % 100 + 1, (item - 1) % 100 + 101)
    facts = make_visit_facts(item, user, clicked)
    outcome = train_model(facts[facts["kind"] == CLICK], fields, {}, CPU_OPTIONS, None)
    assert outcome.promoted and "counters" in outcome.report["gate"]

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from tests.support.synthetic_logs import START_TIME, make_count_facts, make_visit_facts
from unbait.models.training import pipeline, restart_policy
from unbait.models.training.pipeline import TrainingOptions, TrainingOutcome, train_model
from unbait.models.training.warm_start import WarmStart
from unbait.scoring import model as layout
from unbait.scoring.facts import CLICK, FLAG_SESSION, HeadlineVariant
from unbait.scoring.model import EmbeddingTable
from unbait.scoring.outcomes import join_outcomes
from unbait.scoring.ranking.score import apply_gate

OPTIONS = TrainingOptions("cpu", rank=4)
FIELDS = {key: {"category": f"c{key % 3}"} for key in range(1, 61)}
ALL_USERS, FIRST_COUNT = np.arange(1, 61), 6_000


def make_taste_facts(start, count, users=ALL_USERS, shift=0):
    """Each user prefers the category `user + shift` modulo 3. The first fact is `start` seconds in."""
    rng = np.random.default_rng(abs(start))
    item, user = rng.integers(1, 61, count), rng.choice(users, count)
    clicked = rng.random(count) < np.where(item % 3 == (user + shift) % 3, 0.4, 0.05)
    return make_visit_facts(item, user, clicked, start_time=START_TIME + start)


FIRST_FACTS = make_taste_facts(0, FIRST_COUNT)


@cache
def train_first():
    return train_model(FIRST_FACTS, FIELDS, {}, OPTIONS, None)


def train_next(previous, *parts, fields=FIELDS, users=None, options=OPTIONS, **arguments):
    """Train on the facts in `parts`, after a round trip of the state through bytes."""
    state = WarmStart.from_bytes(previous.warm_start.to_bytes(), previous.warm_start.users[::-1].tobytes())
    facts = np.concatenate(parts)
    return train_model(facts, fields, users or {}, options, previous.model, warm_start=state, **arguments)


def get_vector(table, key):
    return table.values[table.keys == key][0]


def compute_preferences(model, user):
    """Return the personal logit of `user` for each category, less their mean."""
    factors = model.items.get_rows(np.arange(3, 60, dtype=np.uint64), model.reference)[
        :, model.factor_columns
    ]
    logits = (
        (factors[:, : model.rank] @ get_vector(model.users, user)[: model.rank]).reshape(-1, 3).mean(axis=0)
    )
    return apply_gate(logits - logits.mean(), model.reference[layout.GATE_LOGIT])


@pytest.mark.parametrize("exposures_logged", [True, False])
def test_update_learns_new_users_from_new_events_alone(exposures_logged):
    parts = FIRST_FACTS, make_taste_facts(FIRST_COUNT, 1_200, np.arange(101, 113))
    parts = [part if exposures_logged else part[part["kind"] == CLICK] for part in parts]
    first = train_first() if exposures_logged else train_model(parts[0], FIELDS, {}, OPTIONS, None)
    second = train_next(first, *parts)
    assert second.report["start"] == "warm" and second.report["examples"] == len(join_outcomes(parts[1]))
    assert all(compute_preferences(second.model, user).argmax() == user % 3 for user in range(101, 113))
    assert np.array_equal(get_vector(second.model.users, 7), get_vector(first.model.users, 7))
    assert compute_preferences(second.model, 7) == pytest.approx(compute_preferences(first.model, 7), abs=0.5)


def test_updates_agree_with_cold_start_on_all_events():
    parts, outcome = [FIRST_FACTS], train_first()
    for start in range(FIRST_COUNT, 8_400, 400):
        parts.append(make_taste_facts(start, 400))
        outcome = train_next(outcome, *parts)
        assert outcome.report["start"] == "warm"
    cold = train_model(np.concatenate(parts), FIELDS, {}, OPTIONS, None).model
    actual, expected = (
        np.array([compute_preferences(model, user) for user in ALL_USERS]) for model in (outcome.model, cold)
    )
    assert np.linalg.norm(actual - expected) < 0.12 * np.linalg.norm(expected)
    assert outcome.model.items.values[:, layout.TRAINING_EXPOSURES].sum() == 8_400


def test_updates_without_new_events_do_not_drift():
    outcome = first = train_first()
    for _ in range(10):
        outcome = train_next(outcome, FIRST_FACTS)
    assert outcome.report["start"] == "warm" and outcome.report["examples"] == 0
    assert compute_preferences(outcome.model, 7) == pytest.approx(
        compute_preferences(first.model, 7), rel=0.05
    )
    assert outcome.warm_start.network.item_evidence == pytest.approx(
        first.warm_start.network.item_evidence, abs=1e-2
    )


@pytest.mark.parametrize("options", [OPTIONS, replace(OPTIONS, rank=6, seed=1)])
def test_users_keep_past_after_it_leaves_history(options):
    """User 1 is absent, and user 2 has a few events that contradict a long past."""
    recent = (
        make_taste_facts(FIRST_COUNT, 1_500, np.arange(101, 116)),
        make_taste_facts(8_000, 12, [2], shift=1),
    )
    outcome = train_next(train_first(), *recent, options=options)
    assert outcome.report["start"] == ("warm" if options is OPTIONS else "cold")
    for user in (1, 2):
        expected = compute_preferences(train_first().model, user)
        assert compute_preferences(outcome.model, user) == pytest.approx(
            expected, abs=0.4 * float(expected.max())
        )


def test_repeated_cold_starts_count_each_event_once(monkeypatch):
    """The history still holds half of the events of user 2."""
    monkeypatch.setattr(restart_policy, "MAX_UPDATES", 0)
    facts = FIRST_FACTS[(FIRST_FACTS["user"] != 2) | (FIRST_FACTS["time"] > START_TIME + FIRST_COUNT / 2)]
    outcome = first = train_first()
    for _ in range(2):
        outcome = train_next(outcome, facts)
    assert outcome.report["start"] == "cold"
    actual, expected = (np.sort(each.warm_start.users, order="user")[1:3] for each in (outcome, first))
    assert np.array_equal(actual["outcome_count"], expected["outcome_count"])
    # The scale of the factors is arbitrary, so user 2 is compared with user 1, whose events all remain.
    actual, expected = (np.linalg.norm(rows["hessian"].astype(float), axis=1) for rows in (actual, expected))
    assert actual[1] / actual[0] == pytest.approx(expected[1] / expected[0], rel=0.15)


def test_deleted_user_is_dropped_from_state():
    first = train_first()
    users = EmbeddingTable(first.model.users.keys[1:], first.model.users.values[1:])
    outcome = train_next(
        replace(first, model=replace(first.model, users=users)), FIRST_FACTS[FIRST_FACTS["user"] != 1]
    )
    assert 1 not in outcome.warm_start.users["user"] and 1 not in outcome.model.users.keys
    assert 2 in outcome.warm_start.users["user"]


def test_absent_sessions_are_dropped_before_absent_users():
    sessions = make_taste_facts(FIRST_COUNT, 300, np.arange(101, 111))
    sessions["flags"] = FLAG_SESSION
    second = train_next(train_first(), FIRST_FACTS, sessions)
    third = train_next(second, FIRST_FACTS, sessions, options=replace(OPTIONS, max_users=62))
    assert len(third.model.users.keys) == 62 and np.isin(ALL_USERS, third.model.users.keys).all()


def make_other_feed_facts():
    facts = make_taste_facts(FIRST_COUNT, 300)
    facts["feed"] = 2
    return facts


@pytest.fixture
def skip_cold_start(monkeypatch):
    """For a test of the decision alone, since a cold start is slow."""
    train_first()
    monkeypatch.setattr(
        pipeline, "_train_from_nothing", lambda *_, **__: TrainingOutcome(True, "", {"gate": {}})
    )


@pytest.mark.usefixtures("skip_cold_start")
@pytest.mark.parametrize(
    ("new_facts", "changes", "reason"),
    [
        (FIRST_FACTS[:0], {"options": replace(OPTIONS, exposure_fields=("category",))}, "settings"),
        (
            FIRST_FACTS[:0],
            {"fields": {key: {**FIELDS[key], "odd": key % 2} for key in FIELDS}},
            "items' fields",
        ),
        (FIRST_FACTS[:0], {"users": {1: {"region": "north"}}}, "users have a new field"),
        (make_taste_facts(FIRST_COUNT, 4_000), {}, "grown"),
        (make_other_feed_facts(), {}, "is new"),
        (make_taste_facts(-10_000, 300), {}, "older"),
    ],
)
def test_training_starts_from_nothing_when_update_would_be_stale(new_facts, changes, reason):
    assert reason in train_next(train_first(), FIRST_FACTS, new_facts, **changes).report["cold_start_reason"]


@pytest.mark.usefixtures("skip_cold_start")
def test_state_of_another_model_is_not_resumed():
    second = train_next(train_first(), FIRST_FACTS, make_taste_facts(FIRST_COUNT, 300))
    assert train_next(replace(second, model=train_first().model), FIRST_FACTS).report["start"] == "cold"


def test_state_is_resumed_after_item_edits_change_reference_vector():
    first = train_first()
    edited = replace(first, model=replace(first.model, reference=first.model.reference + 0.01))
    assert train_next(edited, FIRST_FACTS).report["start"] == "warm"


@pytest.mark.parametrize("corrupt", [False, True])
def test_update_is_declined_only_if_its_labels_are_corrupt(corrupt):
    """The validation events are valid, and only the incumbent's own events are older than the update's."""
    parts = (
        make_taste_facts(FIRST_COUNT, 2_380, np.arange(1, 7), shift=corrupt),
        make_taste_facts(8_380, 420, np.arange(1, 7)),
    )
    outcome = train_next(train_first(), FIRST_FACTS, *parts)
    if corrupt:
        assert "worse than the serving model" in outcome.report["cold_start_reason"] and not outcome.promoted
    else:
        assert outcome.report["start"] == "warm" and outcome.report["held_out"] == 420
        assert "incumbent" in outcome.report["gate"]


def test_update_learns_new_word_and_keeps_weights_of_known_words():
    fields = {key: {"title": f"{('report on', 'you wont believe')[key % 2]} n{key}"} for key in range(1, 81)}
    facts = make_count_facts([2_000] * 80, [300, 100] * 40)
    first = train_model(facts, fields, {}, OPTIONS, None)
    fields |= {key: {"title": f"zzz exclusive m{key}"} for key in range(81, 91)}
    new_facts = make_count_facts([1_000] * 10, [400] * 10, time=START_TIME + 60, first_item=81)
    second = train_next(first, facts, new_facts, fields=fields)
    titles = {
        key: {"title": f"{start} x"}
        for key, start in enumerate(("report on", "you wont believe", "zzz exclusive"))
    }
    before, after = (
        each.encoder.encode_items(titles).values[:, layout.HEADLINE_LOGIT] for each in (first, second)
    )
    assert second.report["start"] == "warm"
    assert after[1] - after[0] == pytest.approx(before[1] - before[0], rel=0.15)
    assert after[2] > after[1] and before[2] < before[1]


def test_headline_edit_moves_evidence_to_former_headline():
    fields = {key: {"title": f"story {key % 5} n{key}"} for key in range(1, 21)}
    facts = make_count_facts([1_000] * 20, [100] * 20)
    facts["headline"][facts["item"] == 1] = 7
    facts = np.append(facts, make_count_facts([10], [1]))
    variants = [HeadlineVariant(1, 7, 0, {"title": "story tested"})]
    first = train_model(facts, fields, {}, OPTIONS, None, variants)
    variants.append(HeadlineVariant(2, 7, START_TIME + 30, fields[2]))
    new_facts = make_count_facts([50] * 20, [5] * 20, time=START_TIME + 60)
    second = train_next(
        first, facts, new_facts, fields=fields | {2: {"title": "story edited"}}, variants=variants
    )
    exposures = [get_vector(second.model.items, key)[layout.TRAINING_EXPOSURES] for key in (1, 2, 3)]
    assert second.report["start"] == "warm" and exposures == [60, 50, 1_050]


def test_archive_is_read_whole_by_cold_start_and_only_after_incumbent_by_update():
    archived, live = join_outcomes(make_taste_facts(FIRST_COUNT, 500)), make_taste_facts(7_000, 400)
    archived = np.concatenate([join_outcomes(FIRST_FACTS), archived])

    def read_archive(since):
        return archived[archived["time"] > since]

    cold = train_model(live, FIELDS, {}, OPTIONS, None, archive=read_archive)
    warm = train_next(train_first(), live, archive=read_archive)
    assert (cold.report["examples"], warm.report["examples"]) == (6_900, 900)
    assert cold.report["held_out"] == warm.report["held_out"] == 60


def test_repeats_by_one_user_are_capped_across_updates():
    parts, outcome = [FIRST_FACTS], train_first()
    for start in range(FIRST_COUNT, FIRST_COUNT + 120, 12):
        parts.append(make_visit_facts(np.full(12, 5), 999, np.zeros(12, bool), start_time=START_TIME + start))
        outcome = train_next(outcome, *parts)
    before, after = (
        get_vector(each.model.items, 5)[layout.TRAINING_EXPOSURES] for each in (train_first(), outcome)
    )
    assert 12 < after - before < 40


@pytest.mark.parametrize("data", [b"", b"\x09", b"\x01\x80"])
def test_unknown_or_corrupt_state_raises_value_error(data):
    with pytest.raises(ValueError, match="warm-start state"):
        WarmStart.from_bytes(data, b"")

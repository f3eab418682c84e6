import numpy as np

from unbait.scoring.effects.repeats import REPEAT_LEVEL_COUNT, classify_history, classify_outcomes
from unbait.scoring.facts import CLICK, EXPOSURE
from unbait.scoring.outcomes import OUTCOME
from unbait.scoring.visits import MAX_HISTORY_EXPOSURES, VISIT_FACT


def build_history(outcomes):
    clicked, exposed = outcomes[outcomes["clicks"] > 0], outcomes[-MAX_HISTORY_EXPOSURES:]
    history = np.zeros(len(clicked) + len(exposed), VISIT_FACT)
    for name in ("time", "item", "position"):
        history[name] = np.concatenate([clicked[name], exposed[name]])
    history["kind"] = np.repeat([CLICK, EXPOSURE], [len(clicked), len(exposed)])
    return history[np.argsort(history["time"], kind="stable")]


def test_training_and_serving_give_the_same_levels():
    rng, outcomes = np.random.default_rng(0), np.zeros(900, OUTCOME)
    outcomes["time"] = rng.exponential(60, 900).cumsum()
    outcomes["user"], outcomes["item"] = rng.integers(1, 3, 900), rng.integers(1, 25, 900)
    outcomes["position"], outcomes["exposures"] = rng.integers(1, 12, 900), 1
    outcomes["clicks"] = rng.random(900) < 0.02
    levels, *_ = classify_outcomes(outcomes)
    for index, outcome in enumerate(outcomes):
        earlier = outcomes[:index][outcomes["user"][:index] == outcome["user"]]
        history = build_history(earlier)
        keys, item_index = np.unique(history["item"], return_inverse=True)
        served_levels = classify_history(history, item_index, outcome["time"])
        assert served_levels[keys == outcome["item"]].sum() == levels[index]
    assert len(set(levels.tolist())) == REPEAT_LEVEL_COUNT

"""Continues the tuning of a baseline of the closed-loop benchmark from its settings, on seeds below 100.

python -m benchmarks.quality.closed_loop_tuning WORLD age|age-and-repeats|vowpal-wabbit
"""

import argparse

import numpy as np

from benchmarks.quality.vowpal_wabbit import TUNED_VOWPAL_WABBIT_SETTINGS, VowpalWabbitPolicy
from unbait.evaluation.simulation.episode import run_episode
from unbait.evaluation.simulation.policies.age_discount import (
    TUNED_REPEAT_SETTINGS,
    TUNED_SETTINGS,
    AgeDiscountPolicy,
)
from unbait.evaluation.simulation.sites.worlds import WORLDS, build_world

GENERATION_COUNT, POPULATION_SIZE, INITIAL_STEP_SIZE = 8, 10, 0.6
REPEAT_PARAMETERS = ("opened_factor", "skip_factor")
VOWPAL_WABBIT_ALTERNATIVES = {
    "exploration": [
        *(f"--softmax --lambda {scale}" for scale in (3, 4, 8, 16)),
        "--squarecb --gamma_scale 1000",
    ],
    "learning_rate": [0.02, 0.07],
    "interactions": ["", "hc uc cg", "hc uc kc ig"],
    "options": ["--loss_function logistic", "--loss_function logistic --adaptive --invariant"],
    "text_weight": [0.1, 0.5],
    "id_weight": [1, 2.5],
    "shortlist_length": [60, 240],
}


def tune_age_discount(config, start, names):
    """Print the settings that an evolution strategy reaches from `start`, by varying the logs of `names`.

    Each generation has a seed of its own, and mirrored pairs of settings.
    """
    rng, mean = np.random.default_rng(0), np.log([getattr(start, name) for name in names])
    weights = np.maximum(np.log((POPULATION_SIZE + 1) / 2 / np.arange(1, POPULATION_SIZE + 1)), 0)

    def build_settings(logs):
        return start._replace(**dict(zip(names, np.exp(logs).round(3).tolist(), strict=True)))

    for generation in range(GENERATION_COUNT):
        site = build_world(config, generation)
        steps = rng.normal(0, INITIAL_STEP_SIZE * 0.85**generation, (POPULATION_SIZE // 2, len(names)))
        population = mean + np.concatenate([steps, -steps])
        rewards = np.array(
            [run_episode(AgeDiscountPolicy(site, build_settings(logs)))[0] for logs in population]
        )
        mean = np.average(population[np.argsort(-rewards)], axis=0, weights=weights)
        print(f"{np.median(rewards):.4f} {rewards.max():.4f} {build_settings(mean)}", flush=True)


def compare_vowpal_wabbit_settings(config, start):
    """Print the satisfied clicks per list of `start`, and of each alternative to one of its values."""
    site = build_world(config, 0)
    changes = [{name: value} for name, values in VOWPAL_WABBIT_ALTERNATIVES.items() for value in values]
    for change in [{}, *changes]:
        metrics = run_episode(VowpalWabbitPolicy(site, start._replace(**change)))
        print(f"{metrics.satisfied_clicks:.4f} {change or start}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("world", choices=list(TUNED_SETTINGS))
    parser.add_argument("baseline", choices=("age", "age-and-repeats", "vowpal-wabbit"))
    args = parser.parse_args()
    config = WORLDS[args.world]
    if args.baseline == "vowpal-wabbit":
        compare_vowpal_wabbit_settings(config, TUNED_VOWPAL_WABBIT_SETTINGS[args.world])
    elif args.baseline == "age":
        start = TUNED_SETTINGS[args.world]
        tune_age_discount(config, start, [name for name in start._fields if name not in REPEAT_PARAMETERS])
    else:
        start = TUNED_REPEAT_SETTINGS[args.world]
        tune_age_discount(config, start, start._fields)


if __name__ == "__main__":
    main()

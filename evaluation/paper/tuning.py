"""Selects each method's hyperparameter on the validation clicks.

All methods have the same rank. On a large log it changes the metrics more than the choice of method does.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from unbait.scoring.model import CAUSAL_EFFECTS

from .baselines import MethodConfig


class SearchSpace(NamedTuple):
    """The configurations of one method."""

    base: MethodConfig
    hyperparameter: str = "rank"
    values: Sequence[float] = ()
    """In ascending order. The search starts at the second. Empty if the method has nothing to tune."""


METHODS = {
    "NT": SearchSpace(MethodConfig()),
    "CFT": SearchSpace(MethodConfig(uses_exposure_features=False)),
    "IPW": SearchSpace(MethodConfig(), "propensity_power", (0.03, 0.1, 0.3, 0.6)),
    "CT": SearchSpace(MethodConfig(satisfied_only=True)),
    "NR": SearchSpace(MethodConfig(satisfied_only=True), "unliked_negatives", (0.03, 0.1, 0.25, 0.5)),
    "RR": SearchSpace(MethodConfig(), "rerank", (5, 10, 20, 40)),
    "CR": SearchSpace(MethodConfig(), "alpha", (0.01, 0.1, 1.0, 10.0)),
}
METHODS_REQUIRING_SATISFACTION = ("CT", "NR", "RR")


def tune_methods(
    compute_score: Callable[[MethodConfig], float], rank: int, has_satisfaction: bool
) -> dict[str, MethodConfig]:
    """Return by method the configuration of this `rank` that is at a local maximum of `compute_score`."""
    compute_score = cache(compute_score)
    return {
        method: _search_values(space._replace(base=replace(space.base, rank=rank)), compute_score)
        for method, space in METHODS.items()
        if has_satisfaction or method not in METHODS_REQUIRING_SATISFACTION
    }


def describe_setting(method: str, config: MethodConfig) -> str:
    """Return the tuned fields of `config`, as in "alpha=1.0, total effect"."""
    name = METHODS[method].hyperparameter
    return f"{name}={getattr(config, name)}" + ("" if config.alpha is None else f", {config.effect} effect")


def _search_values(space: SearchSpace, compute_score: Callable[[MethodConfig], float]) -> MethodConfig:
    """Hill-climb through `space.values`. For CR, each value has the score of its better causal effect."""

    def select_config(index: int) -> MethodConfig:
        changes: dict[str, Any] = {space.hyperparameter: space.values[index]}
        config = replace(space.base, **changes)
        if config.alpha is None:
            return config
        return max((replace(config, effect=effect) for effect in CAUSAL_EFFECTS), key=compute_score)

    if not space.values:
        return space.base
    index = 1
    for step in (-1, 1):
        while 0 <= index + step < len(space.values):
            if compute_score(select_config(index + step)) <= compute_score(select_config(index)):
                break
            index += step
    return select_config(index)

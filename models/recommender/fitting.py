"""Runs the daemon's training and counting on tables."""

from dataclasses import replace

import numpy as np
import torch
from scipy.sparse import csr_array

from unbait.models.device import limit_threads
from unbait.models.effects.fitting import FittedEffects, describe_circumstances, weigh_outcomes
from unbait.models.training.options import EXPOSURE_FIELDS, TrainingOptions
from unbait.models.training.pipeline import train_model
from unbait.scoring.arrays import Records
from unbait.scoring.counters import COUNTER, accumulate_facts
from unbait.scoring.model import find_key_indexes
from unbait.scoring.outcomes import join_outcomes

from .click_rates import ClickRatePredictor, fit_user_offsets
from .interactions import build_facts, read_counts
from .profiles import read_profiles
from .state import FittedState
from .table import COLUMN_ALIASES, Table, normalize_name


def fit_tables(
    interactions: Table, items: Table | None, users: Table | None, options: TrainingOptions
) -> FittedState:
    """Validate the tables, and train on them. `items` and `users` hold fields."""
    if not len(interactions):
        raise ValueError("interactions has no rows")
    _check_column_names(interactions)
    options = _resolve_exposure_fields(options, items)
    item_column = interactions.get_column(interactions.require_role("item"))
    user_name = interactions.find_role("user")
    user_column = interactions.get_column(user_name) if user_name else None
    counts = read_counts(interactions)

    item_profiles = read_profiles(items, "item", item_column)
    user_profiles = read_profiles(users, "user", user_column)
    item_ids, user_ids = item_profiles.ids, user_profiles.ids
    item_index = item_ids.require_indexes(item_column)
    user_index = user_ids.find_indexes(user_column) if user_column else np.full(len(interactions), -1)
    user_keys = user_ids.get_padded_keys()[user_index]
    facts = build_facts(interactions, counts, user_keys, item_ids.keys[item_index], options.seed)

    published = {
        key: time
        for key, time in zip(item_ids.keys.tolist(), item_profiles.published.tolist(), strict=True)
        if time
    }
    thread_count = torch.get_num_threads()
    try:
        limit_threads(len(facts))
        outcome = train_model(
            facts, item_profiles.fields, user_profiles.fields, options, None, published=published
        )
    finally:
        torch.set_num_threads(thread_count)

    counters = np.zeros(len(item_ids), COUNTER)
    accumulate_facts(counters, find_key_indexes(item_ids.keys, facts["item"]), facts, options.half_life)
    rows = np.flatnonzero((counts.clicks > 0) & (user_index >= 0))
    shape = len(user_ids), len(item_ids)
    state = FittedState(
        options=options,
        columns=dict(interactions.column_overrides),
        users=user_ids,
        items=item_ids,
        counters=counters,
        published=item_profiles.published,
        clicked=csr_array((np.ones(len(rows), bool), (user_index[rows], item_index[rows])), shape=shape),
        user_offsets=np.zeros(len(user_ids) + 1),
        report={"promoted": outcome.promoted, "reason": outcome.reason, **outcome.report},
        model=outcome.model,
        encoder=outcome.encoder,
    )
    return _add_user_offsets(state, facts, published)


def _add_user_offsets(state: FittedState, facts: Records, published: dict[int, float]) -> FittedState:
    """Fit each user's offset against the clicks that the model, the positions and the items' ages predict."""
    predictor, model = ClickRatePredictor(state), state.feed_model
    if not predictor.has_exposures:
        return state
    outcomes = join_outcomes(facts)
    effects = FittedEffects(model.feed_effects, model.position_curve)
    weights = weigh_outcomes(outcomes, describe_circumstances(outcomes, published), effects).counted
    users = find_key_indexes(state.users.keys, outcomes["user"])
    rates = weights * predictor.compute_base_rates(
        users, find_key_indexes(state.items.keys, outcomes["item"])
    )
    offsets = fit_user_offsets(users, rates, outcomes["clicks"], outcomes["exposures"], len(state.users))
    return replace(state, user_offsets=offsets)


def _check_column_names(interactions: Table) -> None:
    for role, name in interactions.column_overrides.items():
        if role not in COLUMN_ALIASES:
            raise ValueError(
                f"columns has the key {role!r}, but its keys must be among {list(COLUMN_ALIASES)}"
            )
        if name is not None and name not in interactions.column_names:
            raise ValueError(f"columns[{role!r}] is {name!r}, but interactions has no such column")


def _resolve_exposure_fields(options: TrainingOptions, items: Table | None) -> TrainingOptions:
    """Return `options` with every exposure field of `items` listed, so that `Title` counts as `title`."""
    names = items.column_names if items else []
    for parameter in ("exposure_fields", "content_fields"):
        for name in getattr(options, parameter):
            if name not in names and name.partition(".")[0] not in names:
                raise ValueError(f"{parameter} has {name!r}, but the columns of items are {names!r:.300}")
    defaults = set(map(normalize_name, EXPOSURE_FIELDS))
    found = {name for name in names if normalize_name(name) in defaults} - set(options.content_fields)
    return replace(options, exposure_fields=tuple(sorted(found.union(options.exposure_fields))))

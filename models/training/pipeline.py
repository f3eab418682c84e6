"""The training pipeline: update the incumbent or start from nothing, validate, and build the served model."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from unbait.models.data.headline_effects import (
    rename_edited_items,
    split_headline_variants,
)
from unbait.scoring.arrays import Keys, Records
from unbait.scoring.facts import Fields, HeadlineVariant
from unbait.scoring.model import ModelArtifact

from .completion import TrainingOutcome, complete_training, list_field_names
from .context import TrainingContext
from .fitting import fit_cold_start, fit_update
from .inputs import TrainingInputs
from .options import TrainingOptions
from .warm_start import WarmStart

__all__ = ["TrainingOptions", "TrainingOutcome", "train_model"]

MIN_TRAINING_CLICKS = 10


def train_model(
    facts: Records,
    items: Mapping[int, Fields],
    users: Mapping[int, Fields],
    options: TrainingOptions,
    incumbent: ModelArtifact | None,
    variants: Sequence[HeadlineVariant] = (),
    *,
    published: Mapping[int, float] | None = None,
    contexts: Mapping[int, Keys] | None = None,
    archive: Callable[[float], Records] | None = None,
    warm_start: WarmStart | None = None,
) -> TrainingOutcome:
    """Train on `facts` and the fields of `items` and `users`, which are by key.

    The model is promoted unless it is significantly worse than the `incumbent`, or than the counters alone,
    on the validation events. `variants` are the items' tested and earlier headlines. An item's age counts
    from its time in `published`, or else from its first exposure. `contexts` has each context's pair keys.
    `archive` returns the outcomes after a given time that have left `facts`.

    With the incumbent's `warm_start`, only the newer events are fitted. If restart_policy.py rules that out,
    or the result is not promoted, the training starts from nothing.
    """
    start_time = time.perf_counter()
    inputs = TrainingInputs(
        facts, items, users, options, incumbent, variants, published or {}, contexts or {}, archive
    )
    if incumbent and warm_start and warm_start.lineage.describes(incumbent):
        # A user whose vector was deleted must not return through their evidence.
        is_known = np.isin(warm_start.users["user"], np.append(incumbent.users.keys, np.uint64(0)))
        warm_start = replace(warm_start, users=warm_start.users.compress(is_known))
        outcome = _update_incumbent(inputs, incumbent, warm_start)
    else:
        warm_start, outcome = None, TrainingOutcome(False, "there is no state to resume")
    start = {"start": "warm"}
    if not outcome.promoted:
        start = {"start": "cold", "cold_start_reason": outcome.reason}
        outcome = _train_from_nothing(inputs, warm_start, follows_decline="gate" in outcome.report)
    if outcome.report:
        outcome.report.update(start, seconds=round(time.perf_counter() - start_time, 3))
    return outcome


def _train_from_nothing(
    inputs: TrainingInputs, warm_start: WarmStart | None, follows_decline: bool
) -> TrainingOutcome:
    outcomes, live_rows = inputs.load_outcomes()
    if follows_decline and inputs.incumbent:  # Validate on the events that the update failed on.
        live_rows = live_rows[outcomes["time"][live_rows] > inputs.incumbent.trained_until]
    outcomes, item_fields = split_headline_variants(outcomes, inputs.items, inputs.variants)
    if (click_count := int(outcomes["clicks"].sum())) < MIN_TRAINING_CLICKS:
        reason = f"too little data: training needs {MIN_TRAINING_CLICKS} clicks, and has {click_count}"
        return TrainingOutcome(False, reason)
    context = TrainingContext(
        outcomes, item_fields, inputs.users, inputs.options, inputs.incumbent, inputs.published
    )
    if len(context.dataset.item_keys) < 2 or not context.build_examples(slice(None)).clicks.any():
        return TrainingOutcome(
            False, "too little data: training needs two items, and clicks that follow exposures"
        )
    validated = fit_cold_start(context, live_rows, inputs.incumbent)
    return complete_training(inputs, context, validated, warm_start)


def _update_incumbent(inputs: TrainingInputs, incumbent: ModelArtifact, state: WarmStart) -> TrainingOutcome:
    outcomes, live_rows = inputs.load_outcomes(incumbent.trained_until)
    if reason := state.lineage.find_restart_reason(inputs.options, inputs.fact_times, outcomes):
        return TrainingOutcome(False, reason)
    if not len(outcomes):
        return TrainingOutcome(False, "the history is empty")
    if inputs.variants:
        state = state.rename_items(
            rename_edited_items(state.dataset.item_keys, inputs.variants, state.end_times)
        )
    outcomes, item_fields = split_headline_variants(
        outcomes, inputs.items, inputs.variants, state.dataset.item_keys
    )
    context = TrainingContext(
        outcomes, item_fields, inputs.users, inputs.options, incumbent, inputs.published, state
    )
    if context.item_vectorizer.vocabulary.keys() != state.item_vocabulary.keys():
        return TrainingOutcome(False, "the items' fields changed")
    if list_field_names(inputs.users) - state.user_field_names:
        return TrainingOutcome(False, "the users have a new field")
    assert context.past
    outcome = complete_training(
        inputs, context, fit_update(context, live_rows, incumbent, context.past), state
    )
    return outcome if outcome.promoted else replace(outcome, reason=f"the update failed: {outcome.reason}")

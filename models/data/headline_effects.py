"""Uses the several headlines of one item as direct evidence of a headline's effect.

In training, each headline is a separate item with the same content. They also share a feature that identifies
their story. It absorbs all that they have in common, so their differences are attributed to the headlines.
"""

from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np
from scipy.sparse import csr_array

from unbait.scoring.arrays import Floats, Keys, Mask, Records
from unbait.scoring.facts import Fields, HeadlineVariant
from unbait.scoring.model import (
    CLICK_RESIDUAL,
    CONTENT_LOGIT,
    GATE_LOGIT,
    ITEM_FACTORS,
    SATISFACTION_LOGIT,
    SATISFACTION_RESIDUAL,
)
from unbait.scoring.outcomes import assign_headlines, mix_key_columns
from unbait.scoring.ranking.score import apply_gate

STORY_FIELD = "\0story"


def split_headline_variants(
    outcomes: Records,
    items: Mapping[int, Fields],
    variants: Sequence[HeadlineVariant],
    past_keys: Keys | None = None,
) -> tuple[Records, Mapping[int, Fields]]:
    """Return `outcomes` and `items` with a new item key for each of `variants` that has its own fields.

    A variant is added only if it has outcomes, or if its key is in `past_keys`.
    """
    if not (separate := [variant for variant in variants if variant.fields is not None]):
        return outcomes, items
    outcomes, fields, keys = outcomes.copy(), dict(items), _compute_variant_keys(separate)
    outcome_keys = mix_key_columns(outcomes["item"], assign_headlines(outcomes, variants))
    is_variant = np.isin(outcome_keys, keys)
    outcomes["item"][is_variant] = outcome_keys[is_variant]
    is_used = np.isin(keys, outcome_keys[is_variant]) | (past_keys is not None and np.isin(keys, past_keys))
    for key, variant in compress(zip(keys.tolist(), separate, strict=True), is_used):
        story = {STORY_FIELD: [variant.item]}
        fields[key] = {**(variant.fields or {}), **story}
        fields[variant.item] = {**items[variant.item], **story}
    return outcomes, fields


def compute_end_times(variants: Sequence[HeadlineVariant]) -> dict[int, float]:
    """Return the `end_time` of each of `variants` that has one, by its item key in training."""
    ended = [variant for variant in variants if variant.end_time > 0]
    return dict(zip(_compute_variant_keys(ended).tolist(), (each.end_time for each in ended), strict=True))


def rename_edited_items(
    keys: Keys, variants: Sequence[HeadlineVariant], end_times: Mapping[int, float]
) -> Keys:
    """Return the present key for each of the item `keys` of a training whose variants had these `end_times`.

    An item's own key stands for its first headline, so an edit moves its earlier data to a variant's key.
    """
    renamed: dict[int, int] = {}
    ordered = sorted(variants, key=lambda variant: variant.end_time)
    for key, variant in zip(_compute_variant_keys(ordered).tolist(), ordered, strict=True):
        if variant.fields is None:
            renamed[key] = variant.item
        if variant.end_time != end_times.get(key, 0):
            renamed.setdefault(variant.item, variant.item if variant.fields is None else key)
    return np.array([renamed.get(key, key) for key in keys.tolist()], np.uint64) if renamed else keys


def move_story_weights_to_residuals(
    features: csr_array, is_story_column: Mask, feature_weights: Floats, residuals: Floats
) -> float:
    """Move the story weights into the items' `residuals`, in place. Return the added click variance.

    `features` is by [item, feature], `feature_weights` by [feature, column], `residuals` by [item, column].
    Left as content weights, the story weights would let a headline test count an item's pull as content.
    """
    if not is_story_column.any():
        return 0.0
    story_part = features[:, np.flatnonzero(is_story_column)] @ feature_weights[is_story_column]
    click_effect = apply_gate(story_part[:, CONTENT_LOGIT], features @ feature_weights[:, GATE_LOGIT])
    residuals[:, CLICK_RESIDUAL] += click_effect
    residuals[:, SATISFACTION_RESIDUAL] += story_part[:, SATISFACTION_LOGIT]
    residuals[:, ITEM_FACTORS] += story_part[:, ITEM_FACTORS]
    feature_weights[is_story_column] = 0
    return float(click_effect.var())


def _compute_variant_keys(variants: Sequence[HeadlineVariant]) -> Keys:
    return mix_key_columns(*np.array([variant[:2] for variant in variants], np.uint64).reshape(-1, 2).T)

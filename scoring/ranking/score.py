"""The score: the expected number of satisfied clicks per examined exposure, for one user and one item.

    score = σ(offset + Y_CR)  ×  click_correction  ×  σ(Y_sat)           ×  age  ×  session  ×  repeats
            predicted            observed over        probability that
            click rate           expected clicks      a click satisfies

    Y_CR  = (Y_ui − c_u) · σ(Y_ue)

σ is the logistic function. An exposure counts as examined in proportion to the weight of its position. Each Y
is a logit from the trained network (models/network/cr.py): a value for the average user, plus the dot
product of the user's factors with the item's.

Y_ui, the logit for user u and item i
    The user's preference for the item, from its content and its headline.
c_u
    The mean of Y_ui over all items for this user, so that Y_CR is 0 for an average item.
Y_ue, the gate logit, for user u and exposure features e (the headline)
    How much the headline alone attracts the user. σ(Y_ue) scales Y_ui.
Y_CR
    The counterfactual effect of the item on a click (Wang et al., SIGIR 2021). In a feed that reports only
    clicks, the headline's part of Y_ui and Y_ue is set to the feed's average, so clickbait gains nothing.
    The more satisfaction the feed reports, the more of the item's own headline is kept, because the last
    factor then penalizes clickbait (satisfaction_weight.py).
offset
    The logit of the average item's click rate, fitted to the feed's counters (calibration.py).
click_correction
    What the live counters add to the model: the mean of a Gamma posterior on the item's observed clicks over
    those that the model expects in the positions and at the ages where it was shown (posterior.py).
Y_sat, the satisfaction logit
    σ(Y_sat) is the mean of a Beta posterior on satisfaction per click: the network's satisfaction head is its
    prior, and the counters update it (posterior.py). It is 1 in a feed that reports no satisfaction.
age
    The feed's age curve at the item's present age (effects/age.py).
session
    What the visitor's latest responses and the request's context say of similar items (personalization/).
repeats
    The feed's factor for an item that this visitor has passed over or clicked (effects/repeats.py).

This module computes the first three factors, and item_terms.py multiplies in the others.

Before the first training the network's logits are all 0, and the score is the item's own rate shrunk towards
the feed's.

The ranker then accounts for uncertainty in one of two ways (ranker.py). By default it sorts by a random
sample from the posterior of the log score, which is Thompson sampling. With `explore=false` it sorts by a
lower bound. Editors' boosts, pins and diversity caps apply after that.

An average item in a feed with a click rate of 10%, with 1.5 times its expected clicks, half of which satisfy:

>>> logits = np.zeros((3, 1))
>>> np.exp(compute_log_score(np.log(0.1 / 0.9), logits, np.log([1.5]))).round(4)
array([0.075])
"""

from typing import Any

import numpy as np

from unbait.scoring.arrays import Floats
from unbait.scoring.statistics.logistic import reciprocal_sigmoid

ITEM_TERM, GATE_TERM, SATISFACTION_TERM = range(3)
"""The order of Y_ui − c_u, Y_ue and Y_sat in an array of logits."""
ALWAYS_SATISFIED_LOGIT = 30.0
"""Y_sat in a feed that reports no satisfaction. Its sigmoid rounds to 1."""
MIN_LOG_FACTOR = -20.0
"""The floor for the log of the predicted rate and for that of `click_correction`. It keeps scores above 0."""

type Logit = Floats | np.floating[Any] | float


def apply_gate[ArrayT](item_logit: ArrayT, gate_logit: ArrayT | Logit, *, overwrite: bool = False) -> ArrayT:
    """Return `item_logit` · σ(`gate_logit`), which is Y_CR where `item_logit` is Y_ui − c_u.

    The arguments are both numpy values or both torch tensors, with shapes that broadcast. With
    `overwrite` they must be tensors of one shape, and both are overwritten, which saves two allocations.
    """
    item: Any = item_logit
    gate: Any = gate_logit
    gated: ArrayT
    if overwrite:
        gated = item.mul_(gate.sigmoid_())
    elif hasattr(gate, "sigmoid"):
        gated = item * gate.sigmoid()
    else:
        gated = item / reciprocal_sigmoid(gate)
    return gated


def compute_click_rate(offset: Logit, item_logit: Floats, gate_logit: Logit) -> Floats:
    """Return σ(`offset` + `item_logit` · σ(`gate_logit`)), the model's clicks per examined exposure."""
    return 1 / _compute_exposures_per_click(offset, item_logit, gate_logit)


def compute_log_score(offset: Logit, logits: Floats, log_click_correction: Floats) -> Floats:
    """Return log(σ(offset + Y_CR) × click_correction × σ(Y_sat)) for n pairs of a user and an item.

    `logits` has shape [3, n] and holds Y_ui − c_u, Y_ue and Y_sat. `log_click_correction` has shape [n].
    """
    # Every request runs this. Multiplying reciprocals saves two divisions and a logarithm.
    reciprocal = _compute_exposures_per_click(offset, logits[ITEM_TERM], logits[GATE_TERM])
    reciprocal *= reciprocal_sigmoid(logits[SATISFACTION_TERM])
    log_score: Floats = log_click_correction - np.minimum(np.log(reciprocal), -MIN_LOG_FACTOR)
    return log_score


def _compute_exposures_per_click(offset: Logit, item_logit: Floats, gate_logit: Logit) -> Floats:
    reciprocal: Floats = reciprocal_sigmoid(offset + apply_gate(item_logit, gate_logit))
    return reciprocal

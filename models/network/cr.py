"""Counterfactual recommendation (Wang, Feng, He, Zhang and Chua, SIGIR 2021), with a satisfaction head.

    click ~ Y_ui · σ(Y_ue)        Y_ui uses all of an item's features, and Y_ue only its exposure features
    loss  = l(Y_ui · σ(Y_ue), click) + α · l(Y_ue, click)

l is cross-entropy around the feed's rate in that position, or BPR for pairwise examples. Each Y is a main
effect for the average user plus the dot product of the user's and the item's factors.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from unbait.models.data.dataset import TrainingExamples
from unbait.scoring.arrays import Floats, Mask
from unbait.scoring.ranking.score import apply_gate

from .branch import LogitBranch
from .effects import MainEffects
from .factors import ItemFactors, UserFactors
from .initialization import compute_initial_factors
from .layers import DesignMatrix
from .sparse import SegmentIndex, apply_blockwise, to_tensor

STEP_DECAY_SCALE = 2.4
"""With resampled negatives, epoch n has the step size STEP_DECAY_SCALE / n, to average out their noise."""


@dataclass(frozen=True)
class FeatureMatrices:
    """The features of the users and items in training."""

    users: DesignMatrix
    items: DesignMatrix
    is_exposure_column: Mask
    """Which columns of `items` are exposure features, which a user sees before the click."""
    is_constant_column: Mask
    is_profile_column: Mask
    """Which columns of `users` contribute to a user's factors."""


class CounterfactualNetwork:
    """Y_ui, Y_ue and the satisfaction head. With `alpha` None, Y_ue is 0, as in a plain click model.

    `components` are the initial factors of the item features. The default is their principal components.
    """

    def __init__(
        self,
        features: FeatureMatrices,
        alpha: float | None,
        rank: int,
        device: torch.device,
        seed: int,
        components: Floats | None = None,
    ) -> None:
        self.alpha, self.rank, self.device = alpha, rank, device
        self.epoch_count = 0
        generator = torch.Generator().manual_seed(seed)
        items, users = features.items, features.users
        self.item_count, self.user_count = items.matrix.shape[0], users.matrix.shape[0]
        self.has_factors, self.has_past_satisfaction = self.user_count > 1, False
        has_id = np.arange(self.user_count) > 0
        profiles = users.select_columns(features.is_profile_column)
        self.user_factors = UserFactors(profiles.append_id_columns(has_id), rank, device)

        def create_branch(
            design: DesignMatrix,
            scale: float,
            factor_design: DesignMatrix,
            components: Floats,
            variance: float,
        ) -> LogitBranch:
            effects = MainEffects(design, scale, device, generator)
            item_factors = ItemFactors(factor_design, components, variance, device, generator)
            return LogitBranch(effects, item_factors, self.user_factors)

        # All branches start from the same components, so a preference in clicks also predicts satisfaction.
        if components is None:
            components = compute_initial_factors(items, rank, np.random.default_rng(seed))
        items_with_ids = items.append_id_columns(np.ones(self.item_count, bool))
        padded_components = np.pad(components, ((0, self.item_count), (0, 0)))
        is_gate_column = features.is_exposure_column | features.is_constant_column
        exposure = items.select_columns(is_gate_column)
        # σ(Y_ue) is near ½, so Y_ui has twice the scale of a click logit.
        self.item_branch = create_branch(items, 2, items_with_ids, padded_components, 3.6)
        self.exposure_branch = create_branch(exposure, 1, exposure, components[is_gate_column], 0.003)
        self.satisfaction_branch = create_branch(items, 1, items_with_ids, padded_components, 0.3)
        if alpha is None:
            self.exposure_branch.item_factors.value.zero_()
        self.user_click_bias = MainEffects(users, 1, device, generator)
        self.user_satisfaction_bias = MainEffects(users, 1, device, generator)
        self.branches = self.item_branch, self.exposure_branch, self.satisfaction_branch
        self.user_biases = self.user_click_bias, self.user_satisfaction_bias

    def set_examples(self, examples: TrainingExamples) -> None:
        """Set the `examples` that the next epochs fit."""
        self._sample_negatives, self._first_epoch = examples.sample_negatives, self.epoch_count
        self.exposures, self.clicks, self.offset = (
            to_tensor(values, self.device)
            for values in (examples.exposures, examples.clicks, examples.offset)
        )
        has_satisfaction = self.has_past_satisfaction or examples.satisfied.any()
        rated = examples.select_rows((examples.settled > 0) & has_satisfaction)
        self.settled, self.satisfied, self.satisfaction_offset = (
            to_tensor(values, self.device)
            for values in (rated.settled, rated.satisfied, rated.satisfaction_offset)
        )
        for rows, branches in (
            (examples, (self.item_branch, self.exposure_branch)),
            (rated, (self.satisfaction_branch,)),
        ):
            user, item = (to_tensor(index, self.device, np.int32) for index in (rows.user, rows.item))
            self._set_indexes(user, item, branches)

    @property
    def is_pairwise(self) -> bool:
        return self._sample_negatives is not None

    @property
    def active_branches(self) -> list[LogitBranch]:
        """The branches that training updates."""
        branches = [self.item_branch]
        if self.alpha is not None:
            branches.append(self.exposure_branch)
        if len(self.settled) or self.has_past_satisfaction:
            branches.append(self.satisfaction_branch)
        return branches

    def fit(self, epochs: int) -> None:
        """Run `epochs` more epochs, each with one Newton step on every layer."""
        for _ in range(epochs):
            self._run_epoch()

    def compute_logits(self, branch: LogitBranch) -> Tensor:
        """Return the logit of `branch` for each of its examples."""
        return branch.items.gather(self._get_main_effects(branch)).add_(branch.personal_logits)

    def compute_click_logits(self) -> Tensor:
        """Return Y_ui · σ(Y_ue) for each example."""
        return apply_gate(self.compute_logits(self.item_branch), self.compute_logits(self.exposure_branch))

    def compute_loss(self) -> Tensor:
        """Return the joint loss per exposure."""
        click_loss, exposure_loss = (
            _compute_cross_entropy(
                *self._to_binomial(logits, self._compute_bias(), self.clicks, self.exposures)
            )
            for logits in (self.compute_click_logits(), self.compute_logits(self.exposure_branch))
        )
        return click_loss + (self.alpha or 0) * exposure_loss

    def compute_derivatives(self, branch: LogitBranch | None) -> tuple[Tensor, Tensor]:
        """Return the loss's gradient and Gauss-Newton Hessian in each example's logit of `branch`.

        With `branch` None, they are with respect to the click logit.
        """
        if branch is self.satisfaction_branch:
            user_bias = branch.users.gather(self.user_satisfaction_bias.value)
            logits = self.satisfaction_offset + user_bias + self.compute_logits(branch)
            return _differentiate_binomial(logits, self.satisfied, self.settled)

        def differentiate(item_logit: Tensor, gate_logit: Tensor, *columns: Tensor) -> tuple[Tensor, Tensor]:
            gate = gate_logit.sigmoid()
            gradient, hessian = self._differentiate_click_loss(item_logit * gate, *columns)
            if branch is None:
                return gradient, hessian
            jacobian = gate if branch is self.item_branch else item_logit * gate * (1 - gate)
            gradient, hessian = gradient.mul_(jacobian), hessian.mul_(jacobian.square())
            if branch is self.exposure_branch:
                direct_gradient, direct_hessian = self._differentiate_click_loss(gate_logit, *columns)
                gradient.add_(direct_gradient, alpha=self.alpha or 0)
                hessian.add_(direct_hessian, alpha=self.alpha or 0)
            return gradient, hessian

        item_logits, gate_logits = map(self.compute_logits, (self.item_branch, self.exposure_branch))
        return apply_blockwise(
            differentiate, item_logits, gate_logits, self._compute_bias(), self.clicks, self.exposures
        )

    def compute_user_derivatives(self) -> tuple[Tensor, Tensor]:
        """Return the loss's gradient and packed Hessian in each user's factors."""
        gradients, hessians = [], []
        # Y_ue does not update the user factors: it has no content features, so it would fit them to noise.
        for branch in (branch for branch in self.active_branches if branch is not self.exposure_branch):
            gradient, hessian = map(branch.users.to_csr, self.compute_derivatives(branch))
            gradients.append(gradient @ branch.item_factors.value)
            hessians.append(hessian @ branch.item_factors.compute_outer_products())
        return sum(gradients[1:], gradients[0]), sum(hessians[1:], hessians[0])

    def _set_indexes(self, user: Tensor, item: Tensor, branches: tuple[LogitBranch, ...]) -> None:
        users, items = SegmentIndex(user, item, self.user_count), SegmentIndex(item, user, self.item_count)
        for branch in branches:
            branch.set_indexes(users, items)

    def _run_epoch(self) -> None:
        step_size, epoch = 1.0, self.epoch_count - self._first_epoch
        if self._sample_negatives and epoch:
            item = self.item_branch.items.index.clone()
            item[1::2] = to_tensor(self._sample_negatives(epoch), self.device)
            self._set_indexes(self.item_branch.users.index, item, (self.item_branch, self.exposure_branch))
            step_size = min(1.0, STEP_DECAY_SCALE / (epoch + 1))
        # Pairwise epochs are slow, and Y_ue barely affects the other layers, so it skips every other one.
        skipped = self.exposure_branch if self.is_pairwise and self.epoch_count % 2 == 0 else None
        branches = [branch for branch in self.active_branches if branch is not skipped]
        for branch in branches:
            gradient, hessian = map(branch.items.segment_sum, self.compute_derivatives(branch))
            branch.effects.take_newton_step(self._get_main_effects(branch), gradient, hessian, step_size)
            if branch is self.satisfaction_branch:
                self._update_user_bias(self.user_satisfaction_bias, branch, step_size)
        if not self.is_pairwise:  # Both items of a pair have the same user, whose bias cancels.
            self._update_user_bias(self.user_click_bias, None, step_size)
        if self.has_factors:
            # The first epoch's factors are too inaccurate to estimate their priors from.
            self._update_factors(branches, step_size, learn_priors=self.epoch_count > 0)
        if skipped:
            skipped.invalidate_cache()  # User factors changed, so the cached logits are stale.
        self.epoch_count += 1

    def _update_user_bias(self, bias: MainEffects, branch: LogitBranch | None, step_size: float) -> None:
        gradient, hessian = map(
            (branch or self.item_branch).users.segment_sum, self.compute_derivatives(branch)
        )
        bias.take_newton_step(bias.value, gradient, hessian, step_size)

    def _update_factors(self, branches: list[LogitBranch], step_size: float, learn_priors: bool) -> None:
        users = self.user_factors
        users.take_newton_step(*self.compute_user_derivatives(), step_size, learn_priors)
        for branch in branches:
            branch.invalidate_cache()
        outer, covariance = users.compute_outer_products(), users.pack_covariances()
        for branch in branches:
            gradient, hessian = map(branch.items.to_csr, self.compute_derivatives(branch))
            branch.item_factors.take_newton_step(
                gradient @ users.value, hessian @ outer, hessian @ covariance, step_size, learn_priors
            )
            branch.invalidate_cache()

    def _get_main_effects(self, branch: LogitBranch) -> Tensor:
        """Y_ue leaves out its residuals. They only keep a high-traffic item from dominating the fit."""
        return branch.effects.prediction if branch is self.exposure_branch else branch.effects.value

    def _compute_bias(self) -> Tensor:
        """Return what the feed, the position and the user add to each example's click logit."""
        if self.is_pairwise:
            return self.offset
        return self.item_branch.users.gather(self.user_click_bias.value).add_(self.offset)

    def _to_binomial(
        self, logits: Tensor, bias: Tensor, clicks: Tensor, exposures: Tensor
    ) -> tuple[Tensor, ...]:
        """Return logits, successes and trials. A pair is one row, with the difference of its two logits."""
        if self.is_pairwise:
            return logits[::2] - logits[1::2], clicks[::2], exposures[::2]
        return logits + bias, clicks, exposures

    def _differentiate_click_loss(self, *columns: Tensor) -> tuple[Tensor, Tensor]:
        gradient, hessian = _differentiate_binomial(*self._to_binomial(*columns))
        if self.is_pairwise:  # A negative has the opposite gradient to its click.
            return _interleave(gradient, -gradient), _interleave(hessian, hessian)
        return gradient, hessian


def _compute_cross_entropy(logits: Tensor, successes: Tensor, trials: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits, successes / trials, trials) / trials.mean()


def _differentiate_binomial(logits: Tensor, successes: Tensor, trials: Tensor) -> tuple[Tensor, Tensor]:
    probability = logits.sigmoid()
    expected = trials * probability
    return expected - successes, expected.addcmul(expected, probability, value=-1)


def _interleave(even: Tensor, odd: Tensor) -> Tensor:
    return torch.view_as_real(torch.complex(even, odd)).flatten()  # Faster than `torch.stack`.

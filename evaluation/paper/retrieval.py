"""Exact top-k retrieval over all items, without materializing the user × item score matrix."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from unbait.models.network.cr import CounterfactualNetwork
from unbait.models.network.sparse import to_tensor
from unbait.scoring.arrays import Ints
from unbait.scoring.model import CausalEffect
from unbait.scoring.ranking.score import apply_gate

SCORES_PER_BLOCK = {"cpu": 2_000_000, "cuda": 40_000_000}
COLUMNS_PER_GROUP = 8


class TopKRetriever:
    """Ranks by Y_CR of `network`, which scoring/ranking/score.py defines.

    The natural `effect` holds the gate at its mean, and so ranks by Y_ui − c_u.
    """

    def __init__(self, network: CounterfactualNetwork, effect: CausalEffect) -> None:
        item_branch, gate_branch = network.item_branch, network.exposure_branch
        user_factors = network.user_factors.value
        # A column of ones multiplies each item's main effect.
        self._user_vectors = torch.column_stack([user_factors, torch.ones_like(user_factors[:, 0])])
        item_vectors = torch.column_stack([item_branch.item_factors.value, item_branch.effects.value])
        self._item_vectors = item_vectors - item_vectors.mean(dim=0)  # Centering subtracts c_u.
        self._gate_vectors = (
            torch.column_stack([gate_branch.item_factors.value, gate_branch.effects.prediction])
            if effect == "total"
            else None
        )

    def compute_scores(self, users: Tensor) -> Tensor:
        """Return the score of every item for the user indexes `users`, shape [user, item]."""
        user_vectors = self._user_vectors[users]
        item_logits = user_vectors @ self._item_vectors.T
        if self._gate_vectors is None:
            return item_logits
        return apply_gate(item_logits, user_vectors @ self._gate_vectors.T, overwrite=True)

    def compute_pair_scores(self, users: Tensor, items: Tensor) -> Tensor:
        """Return the score of each pair of the indexes `users` and `items`, both of shape [pair]."""
        user_vectors = self._user_vectors[users]
        item_logits = (user_vectors * self._item_vectors[items]).sum(dim=1)
        if self._gate_vectors is None:
            return item_logits
        return apply_gate(item_logits, (user_vectors * self._gate_vectors[items]).sum(dim=1))

    def retrieve_top_k(self, users: Ints, k: int, excluded: csr_array | None = None) -> Ints:
        """Return the `k` best item indexes for each of `users`, shape [user, k], best first.

        Items that are nonzero in a user's row of `excluded` rank last.
        """
        device, top_items = self._user_vectors.device, []
        block_size = SCORES_PER_BLOCK[device.type] // len(self._item_vectors) + 1
        for start in range(0, len(users), block_size):
            block_users = users[start : start + block_size]
            scores = self.compute_scores(to_tensor(block_users, device))
            if excluded is not None:
                scores[tuple(to_tensor(index, device) for index in excluded[block_users].nonzero())] = -np.inf
            top_items.append(find_top_k_indices(scores, k))
        return torch.cat(top_items).cpu().numpy()


def find_top_k_indices(scores: Tensor, k: int, is_sorted: bool = True) -> Tensor:
    """Return `scores.topk(k).indices` for `scores` of shape [row, column], faster than `topk` itself.

    The `k` largest values of a row lie in the `k` groups of columns with the largest maxima.
    """
    row_count, column_count = scores.shape
    group_count = column_count // COLUMNS_PER_GROUP
    if group_count <= 2 * k:
        return scores.topk(k, sorted=is_sorted).indices
    grouped_count = group_count * COLUMNS_PER_GROUP
    maxima = scores[:, :grouped_count].view(row_count, COLUMNS_PER_GROUP, group_count).amax(dim=1)
    top_groups = find_top_k_indices(maxima, k, is_sorted=False)
    member_offsets = torch.arange(COLUMNS_PER_GROUP, device=scores.device) * group_count
    members = (top_groups[:, None] + member_offsets[:, None]).flatten(1)
    ungrouped = torch.arange(grouped_count, column_count, device=scores.device).expand(row_count, -1)
    columns = torch.cat([members, ungrouped], dim=1)
    return columns.gather(1, scores.gather(1, columns).topk(k, sorted=is_sorted).indices)

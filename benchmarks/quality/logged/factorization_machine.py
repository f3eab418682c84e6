"""A factorisation machine (Rendle, 2010) on the item's id and fields, and the visitor's id or history."""

from functools import partial

import numpy as np
import torch
from scipy import sparse
from torch.nn import functional

STEPS_PER_EPOCH, EPOCH_COUNTS, RANK = 16, (1, 2, 3, 4, 6, 8), 16
GRID = [
    {"linear_penalty": linear_penalty, "factor_penalty": factor_penalty}
    for linear_penalty, factor_penalty in ((3, 30), (10, 30), (10, 60), (10, 120), (30, 30))
]


def build_item_matrix(log):
    """Return the features by [item, feature]: the id, each categorical field, and each number's bin."""
    fields = [sparse.eye_array(len(log.item_ids)), *log.categorical_fields.values()]
    fields += [log.bin_numeric_field(name, 10) for name in log.numeric_fields]
    scaled = [each.multiply(np.maximum(each.sum(axis=1), 1)[:, None] ** -0.5) for each in fields]
    return sparse.hstack(scaled, format="csr", dtype=np.float32)


def prepare_factorization_machine(log):
    """Return a function from an entry of GRID to the test scores after each of EPOCH_COUNTS."""
    history = _build_history_matrix(log) if log.is_sequential else None
    return partial(_fit_and_predict, log, build_item_matrix(log), history)


def _build_history_matrix(log):
    """Return by [list, item] the visitor's earlier rewards less the mean, scaled by their count."""
    columns = ["visitor", "list", "time"]
    pairs = log.exposures.select(columns).unique().join(log.exposures, on="visitor", suffix="_past")
    pairs = pairs.filter(pairs["time_past"] < pairs["time"]).sort("list", "list_past", "item")
    lists, rewards = pairs["list"].to_numpy(), pairs["reward"].to_numpy()
    counts = np.bincount(lists)[lists]
    weights = (rewards - np.bincount(lists, rewards)[lists] / counts) / np.sqrt(counts + 24) * 2
    shape = log["list"].max() + 1, len(log.item_ids)
    return sparse.csr_array((weights.astype(np.float32), (lists, pairs["item"].to_numpy())), shape)


class _SparseProduct(torch.autograd.Function):
    """Multiplies a scipy matrix by a tensor. On a CPU, torch's sparse gradients are several times as slow."""

    @staticmethod
    def forward(context, matrix, dense):
        context.matrix = matrix
        return torch.from_numpy(matrix @ dense.detach().numpy())

    @staticmethod
    def backward(context, gradient):
        return None, torch.from_numpy(context.matrix.T @ gradient.numpy())


_multiply_sparse = _SparseProduct.apply


def _fit_and_predict(log, item_matrix, history, settings):
    generator, squared_matrix = torch.Generator().manual_seed(0), item_matrix.power(2)
    items, visitors, lists, positions = (
        torch.tensor(log[name], dtype=torch.long) for name in ("item", "visitor", "list", "position")
    )
    rewards, is_test = torch.tensor(log["reward"], dtype=torch.float32), torch.tensor(log["is_test"])
    feature_count, visitor_count = item_matrix.shape[1], len(log.visitor_ids)
    item_weights, visitor_weights = torch.zeros(feature_count, 1), torch.zeros(visitor_count)
    position_weights = rewards[~is_test].mean().logit().repeat(int(positions.max()) + 1)
    # A visitor's factors come from their id, or in a sequential log from the features of their history.
    item_factors, visitor_factors = (
        0.03 * torch.randn(size, RANK, generator=generator)
        for size in (feature_count, visitor_count if history is None else feature_count)
    )
    parameters = [item_weights, visitor_weights, position_weights, item_factors, visitor_factors]
    optimizer = torch.optim.Adam([each.requires_grad_() for each in parameters], lr=0.03, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.05, STEPS_PER_EPOCH * EPOCH_COUNTS[-1])

    def compute_logits(rows):
        factors = _multiply_sparse(item_matrix, item_factors)
        own_terms = _multiply_sparse(squared_matrix, item_factors.square().sum(1, keepdim=True))
        item_logits = _multiply_sparse(item_matrix, item_weights) - own_terms / 2
        item_logits = item_logits[:, 0] + factors.square().sum(1) / 2
        if history is None:
            tastes = visitor_factors.index_select(0, visitors[rows])
        else:
            by_list = _multiply_sparse(history, _multiply_sparse(item_matrix, visitor_factors))
            tastes = by_list.index_select(0, lists[rows])
        return item_logits[items[rows]] + (tastes * factors.index_select(0, items[rows])).sum(1)

    training_rows, predictions = (~is_test).nonzero()[:, 0], {}
    for epoch in range(1, EPOCH_COUNTS[-1] + 1):
        shuffled = training_rows[torch.randperm(len(training_rows), generator=generator)]
        for rows in shuffled.chunk(STEPS_PER_EPOCH):
            logits = (
                compute_logits(rows) + visitor_weights[visitors[rows]] + position_weights[positions[rows]]
            )
            penalty = settings["linear_penalty"] * (
                item_weights.square().sum() + visitor_weights.square().sum()
            )
            penalty += settings["factor_penalty"] * (
                item_factors.square().sum() + visitor_factors.square().sum()
            )
            loss = functional.binary_cross_entropy_with_logits(logits, rewards[rows])
            optimizer.zero_grad()
            (loss + penalty / 2 / len(training_rows)).backward()
            optimizer.step()
            schedule.step()
        if epoch in EPOCH_COUNTS:
            predictions[f"{epoch} epochs"] = compute_logits(is_test).detach().numpy()
    return predictions

"""CR's training and its top 100 for all users, against plain PyTorch, at the size of the paper's Tiktok data.

The clicks are generated. Quality is the AUC of held-out clicks against random items. Both trainers are timed
to the best quality that both reach, without the time spent measuring it, and the plain loop at the best of
its settings. The part `warm-start` compares a periodic training with one from nothing (warm_start.py).

python -m benchmarks.training [PART…] [--device cpu|cuda] [--scale 0.1] [--repeats 3]
"""

import argparse
import time
from functools import partial
from itertools import islice, product

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import nn
from torch.nn.functional import softplus
from torch.profiler import profile

from benchmarks.warm_start import benchmark_warm_start
from unbait.evaluation.paper.retrieval import TopKRetriever
from unbait.models.data.dataset import TrainingExamples
from unbait.models.data.negative_sampling import build_bpr_pairs
from unbait.models.device import choose_device
from unbait.models.network.cr import CounterfactualNetwork, FeatureMatrices
from unbait.models.network.layers import DesignMatrix
from unbait.service.file_formats.output import print_rows

USERS, ITEMS, CLICKS = 18_855, 34_756, 1_493_532
RANK, ALPHA, EMBEDDING_WIDTH, LATENT_DIMENSION = 12, 0.1, 32, 8
UNBAIT_EPOCHS, BASELINE_EPOCHS = 18, 12
TOLERANCE = 0.002
SETTINGS = {
    "cpu": list(product((8192, 32_768), (0.01, 0.03), (1e-3,))),
    "cuda": list(product((8192, 65_536), (0.01, 0.03, 0.1), (1e-4, 1e-3, 1e-2))),
}
"""The plain loop's batch size, learning rate and L2 penalty."""


class SyntheticClicks:
    """Clicks depend on affinity, a headline effect and popularity. Items have two noisy embeddings."""

    def __init__(self, scale):
        rng = np.random.default_rng(0)
        self.user_count, self.item_count = int(USERS * scale), int(ITEMS * scale)
        user_factors, item_factors = (
            rng.normal(size=(self.user_count, LATENT_DIMENSION)),
            rng.normal(size=(self.item_count, LATENT_DIMENSION)),
        )
        headline_effect, popularity = rng.normal(size=(2, self.item_count))
        modalities = (np.column_stack([headline_effect, item_factors[:, :2]]), item_factors)
        embeddings = [
            x @ rng.normal(size=(x.shape[1], EMBEDDING_WIDTH)) / x.shape[1] ** 0.5 for x in modalities
        ]
        noise = rng.normal(size=(self.item_count, 2 * EMBEDDING_WIDTH))
        self.features = ((np.hstack(embeddings) + noise) / (2 * EMBEDDING_WIDTH) ** 0.5).astype(np.float32)
        clicked_items = []
        for user_batch in np.array_split(user_factors, self.user_count // 200 + 1):
            odds = np.exp(
                0.5 * user_batch @ item_factors.T + 0.6 * headline_effect + 0.6 * popularity
            ).cumsum(axis=1)
            clicked_items += [np.searchsorted(row, rng.random(CLICKS // USERS) * row[-1]) for row in odds]
        user, item = np.arange(self.user_count).repeat(CLICKS // USERS) + 1, np.concatenate(clicked_items)
        is_held_out = rng.random(len(user)) < 0.1
        self.user, self.item = user[~is_held_out], item[~is_held_out]
        self.validation = (
            user[is_held_out],
            item[is_held_out],
            rng.integers(self.item_count, size=is_held_out.sum()),
        )

    def compute_auc(self, compute_logits, device):
        user, clicked, other = (torch.as_tensor(values, device=device) for values in self.validation)
        with torch.no_grad():
            return float((compute_logits(user, clicked) > compute_logits(user, other)).float().mean())


class BaselineNetwork(nn.Module):
    """The same model: for each branch, an item's effect and factors are linear in its features."""

    def __init__(self, data, device):
        super().__init__()
        self.features = torch.as_tensor(data.features, device=device)
        self.user_factors = nn.Parameter(0.1 * torch.randn(data.user_count + 1, RANK))
        self.residuals = nn.Parameter(torch.zeros(data.item_count, RANK + 1))
        self.item_layer, self.exposure_layer = (
            nn.Linear(2 * EMBEDDING_WIDTH, RANK + 1),
            nn.Linear(EMBEDDING_WIDTH, RANK + 1),
        )
        self.to(device)

    def forward(self, user, item):
        """The click logit, Y_ue, and the squared length of the vectors used."""
        user_factors, residual = self.user_factors.index_select(0, user), self.residuals.index_select(0, item)
        features = self.features.index_select(0, item)
        item_logit, exposure_logit = (
            vector[:, 0] + (vector[:, 1:] * user_factors).sum(dim=1)
            for vector in (
                self.item_layer(features) + residual,
                self.exposure_layer(features[:, :EMBEDDING_WIDTH]),
            )
        )
        return (
            item_logit * exposure_logit.sigmoid(),
            exposure_logit,
            user_factors.square().sum() + residual.square().sum(),
        )


def train_baseline(data, device, batch, learning_rate, penalty):
    """Adam on BPR with fresh negatives. Yield a function for the click logits after each half epoch."""
    torch.manual_seed(0)
    model = BaselineNetwork(data, device)
    optimiser = torch.optim.Adam(model.parameters(), learning_rate, fused=True)
    users, items = (torch.as_tensor(values, device=device) for values in (data.user, data.item))
    for _ in range(BASELINE_EPOCHS):
        for half in torch.randperm(len(users), device=device).chunk(2):
            for rows in half.split(batch):
                negatives = torch.randint(data.item_count, rows.shape, device=device)
                click, exposure_logit, squares = model(
                    users[rows].repeat(2), torch.cat([items[rows], negatives])
                )
                click, exposure_logit = (
                    softplus(logits.view(2, -1).diff(dim=0)).sum() for logits in (click, exposure_logit)
                )
                optimiser.zero_grad()
                ((click + ALPHA * exposure_logit + penalty * squares) / batch).backward()
                optimiser.step()
            yield lambda user, item: model(user, item)[0]


def build_network(data, device):
    groups = np.repeat([0, 1, 2], [1, EMBEDDING_WIDTH, EMBEDDING_WIDTH])
    items = DesignMatrix(csr_array(np.pad(data.features, ((0, 0), (1, 0)), constant_values=1)), groups)
    users = DesignMatrix(csr_array(np.ones((data.user_count + 1, 1), np.float32)), np.zeros(1, int))
    network = CounterfactualNetwork(
        FeatureMatrices(users, items, groups == 1, groups == 0, np.zeros(1, bool)), ALPHA, RANK, device, 0
    )
    ones, zeros = np.ones(len(data.user)), np.zeros(len(data.user))
    clicks = TrainingExamples(data.user, data.item, ones, ones, zeros, zeros, zeros, zeros)
    network.set_examples(build_bpr_pairs(clicks, data.item_count, 0))
    return network


def train_unbait(data, device):
    """Yield a function for the click logits after each epoch."""
    trained = build_network(data, device)

    def compute_logits(user, item):
        item_logit, exposure_logit = (
            (trained.user_factors.value[user] * b.item_factors.value[item]).sum(dim=1)
            for b in trained.active_branches
        )
        return (item_logit + trained.item_branch.effects.value[item]) * (
            exposure_logit + trained.exposure_branch.effects.prediction[item]
        ).sigmoid()

    for _ in range(UNBAIT_EPOCHS):
        trained.fit(1)
        yield compute_logits


def measure_call(function, device):
    start = time.perf_counter()
    result = function()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start, result


def trace_learning_curve(trainer, data, device):
    """Yield the cumulative training seconds and the AUC after each step."""
    steps, seconds = trainer(data, device), 0
    while (step := measure_call(lambda: next(steps, None), device))[1]:
        seconds += step[0]
        yield seconds, data.compute_auc(step[1], device)


def find_seconds_to_auc(points, target):
    return next((seconds for seconds, auc in points if auc >= target), np.inf)


def summarize_seconds(seconds):
    return {"seconds": float(np.median(seconds)), "min": min(seconds), "max": max(seconds)}


def benchmark_training(data, device, repeats):
    baselines = {
        f"plain, batch {batch}, rate {learning_rate}, L2 {penalty}": partial(
            train_baseline, batch=batch, learning_rate=learning_rate, penalty=penalty
        )
        for batch, learning_rate, penalty in SETTINGS[device.type]
    }
    trainers = {"unbait": train_unbait, **baselines}
    for trainer in islice(trainers.values(), 2):  # warm-up
        next(trainer(data, device))
    curves = {name: list(trace_learning_curve(trainer, data, device)) for name, trainer in trainers.items()}
    best = {name: max(auc for _, auc in points) for name, points in curves.items()}
    target = min(best["unbait"], max(best[name] for name in baselines)) - TOLERANCE
    names = "unbait", min(baselines, key=lambda name: find_seconds_to_auc(curves[name], target))
    repetitions = [
        [find_seconds_to_auc(trace_learning_curve(trainers[name], data, device), target) for name in names]
        for _ in range(repeats)
    ]
    for name, seconds in zip(names, zip(*repetitions, strict=True), strict=True):
        yield {"trainer": name, "best_auc": best[name], "timed_to": target, **summarize_seconds(seconds)}


def measure_peak_megabytes(function):
    """The peak tensor memory during `function`, on either device."""
    with profile(profile_memory=True) as profiler:
        function()
    changes = [event for event in profiler.profiler.kineto_results.events() if event.name() == "[memory]"]
    return np.cumsum([event.nbytes() for event in sorted(changes, key=lambda e: e.start_ns())]).max() / 1e6


def benchmark_retrieval(data, device, repeats):
    trained = build_network(data, device)
    trained.fit(3)
    retriever, users = TopKRetriever(trained, "total"), np.arange(data.user_count) + 1
    user_tensor = torch.as_tensor(users, device=device)
    methods = {
        "unbait": lambda: retriever.retrieve_top_k(users, 100),
        "dense matrix": lambda: retriever.compute_scores(user_tensor).topk(100).indices.cpu().numpy(),
    }
    actual, expected = (torch.as_tensor(method(), device=device) for method in methods.values())
    scores = retriever.compute_scores(user_tensor)
    torch.testing.assert_close(scores.gather(1, actual), scores.gather(1, expected))
    del scores
    for name, method in methods.items():
        seconds = [measure_call(method, device)[0] for _ in range(repeats)]
        yield {"top 100": name, **summarize_seconds(seconds), "peak_mb": measure_peak_megabytes(method)}


PARTS = {"training": benchmark_training, "retrieval": benchmark_retrieval}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--scale", type=float, default=1, help="a share of the users and items")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("parts", nargs="*", choices=[*PARTS, "warm-start"], help="default: all")
    args = parser.parse_args()
    device, parts = choose_device(args.device), args.parts or [*PARTS, "warm-start"]
    print(f"{device}, {torch.get_num_threads()} threads")
    if click_parts := [PARTS[name] for name in parts if name in PARTS]:
        data = SyntheticClicks(args.scale)
        print(f"{len(data.user):,} clicks to train on")
        for part in click_parts:
            print_rows(list(part(data, device, args.repeats)), "table")
    if "warm-start" in parts:
        print_rows(list(benchmark_warm_start(device, args.scale)), "table")


if __name__ == "__main__":
    main()

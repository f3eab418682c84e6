"""Runs the CR paper's protocol (Wang et al., SIGIR 2021) at full size, with paired intervals over seeds.

Every method is tuned on the validation clicks of the first seed, and tested at that setting on all seeds. A
seed determines the split and the initialization, and for `simulated` also the site. Each result is appended
to the file `--results`, and an interrupted run continues from it.

python -m benchmarks.quality.paper simulated|kuairand [--seeds 0 1 2] [--rank 12] [--results FILE]
"""

import argparse
import json
import time
from dataclasses import asdict, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import torch
from scipy import stats

from benchmarks.quality.paper_kuairand import KuaiRandClicks
from benchmarks.quality.paper_simulated import SimulatedClicks
from unbait.evaluation.paper.protocol import TUNING_METRIC, PaperProtocol
from unbait.evaluation.paper.tuning import describe_setting, tune_methods
from unbait.models.training.context import TrainingContext, TrainingOptions
from unbait.scoring.outcomes import OUTCOME
from unbait.service.file_formats.output import print_rows

DATASETS = {"simulated": SimulatedClicks, "kuairand": lambda seed: KuaiRandClicks()}
REPORTED_METRICS = ("recall@10", "ndcg@10", "ndcg@20", "bait@10", "satisfaction@10", "random auc")


@lru_cache(maxsize=1)
def prepare_seed(dataset_name, seed):
    """Return the data, its training context and its protocol. A key is an id plus 1, since 0 is anonymous."""
    data = DATASETS[dataset_name](seed)
    outcomes = np.zeros(len(data.users), OUTCOME)
    outcomes["user"], outcomes["item"] = data.users + 1, data.items + 1
    outcomes["clicks"], outcomes["satisfied"] = 1, data.is_satisfied
    options = TrainingOptions(exposure_fields=data.exposure_fields, seed=seed)
    context = TrainingContext(outcomes, dict(enumerate(data.item_fields, 1)), {}, options)
    return data, context, PaperProtocol(context)


def measure_config(dataset_name, seed, split_name, config):
    """Return the metrics of `config` on the split `split_name`: validation or test."""
    data, context, protocol = prepare_seed(dataset_name, seed)
    user_ids, item_ids = (
        keys.astype(int) - 1 for keys in (context.dataset.user_keys, context.dataset.item_keys)
    )
    split = getattr(protocol, split_name)
    top_items = protocol.rank_items(config, split)

    def score_pairs(users, items):
        user_indexes = torch.as_tensor(np.searchsorted(user_ids, users), device=context.device)
        item_indexes = torch.as_tensor(np.searchsorted(item_ids, items), device=context.device)
        return protocol.get_retriever(config).compute_pair_scores(user_indexes, item_indexes).cpu().numpy()

    # Re-ranking reorders a list, and gives no score to the other items.
    extra = data.measure_lists(
        user_ids[split.users], item_ids[top_items], None if config.rerank else score_pairs
    )
    return split.compute_metrics(top_items) | extra


class ResultCache:
    """The results of `measure_config`, kept in the JSON Lines file `path` unless that is None."""

    def __init__(self, path):
        self._path = path
        lines = path.read_text().splitlines() if path and path.exists() else []
        self._metrics = {json.dumps(entry["key"]): entry["metrics"] for entry in map(json.loads, lines)}

    def get_metrics(self, dataset_name, seed, split_name, config):
        key = [dataset_name, seed, split_name, asdict(config)]
        if json.dumps(key) not in self._metrics:
            start_time = time.process_time()
            metrics = self._metrics[json.dumps(key)] = measure_config(dataset_name, seed, split_name, config)
            entry = {"key": key, "metrics": metrics, "cpu_seconds": time.process_time() - start_time}
            if self._path:
                with self._path.open("a") as file:
                    print(json.dumps(entry), file=file)
        return self._metrics[json.dumps(key)]


def select_configs(get_metrics, seed, rank):
    """Return the configurations to test by row label: the tuned methods, and variants of NT and CR."""
    tuned = tune_methods(lambda config: get_metrics(seed, "validation", config)[TUNING_METRIC], rank, True)
    other_effect = "total" if tuned["CR"].effect == "natural" else "natural"
    return tuned | {
        "CR with the other effect": replace(tuned["CR"], effect=other_effect),
        "NT with neighbors": replace(tuned["NT"], uses_neighbor_features=True),
        "CR with neighbors": replace(tuned["CR"], uses_neighbor_features=True),
    }


def format_interval(differences):
    """Return the mean of the paired `differences`, one for each seed, with its 95% t interval."""
    if len(differences) < 2:
        return f"{differences.mean():+.4f}"
    margin = stats.t.ppf(0.975, len(differences) - 1) * stats.sem(differences)
    return f"{differences.mean():+.4f} ± {margin:.4f}"


def print_metric(metric, configs, results):
    """Print each method's mean of `metric` and its paired differences. `results` is by seed and label."""
    values = {
        label: np.array([result[label][metric] for result in results])
        for label in configs
        if metric in results[0][label]
    }
    rows = [
        {
            "method": label,
            "setting": describe_setting(label.split()[0], configs[label]),
            metric: by_seed.mean(),
            "CR minus this": format_interval(values["CR"] - by_seed),
            "this minus NT": format_interval(by_seed - values["NT"]),
        }
        for label, by_seed in values.items()
    ]
    if rows:
        print_rows(rows, "table")
        print()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", choices=DATASETS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--rank", type=int, default=TrainingOptions.rank, help="of every method")
    parser.add_argument("--results", type=Path, help="a JSON Lines file to resume from and append to")
    args = parser.parse_args()
    get_metrics = partial(ResultCache(args.results).get_metrics, args.dataset)
    configs = select_configs(get_metrics, args.seeds[0], args.rank)
    results = [
        {label: get_metrics(seed, "test", config) for label, config in configs.items()} for seed in args.seeds
    ]
    for metric in REPORTED_METRICS:
        print_metric(metric, configs, results)


if __name__ == "__main__":
    main()

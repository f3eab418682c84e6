"""Tunes each peer on validation data, and compares it with unbait on test data, with paired intervals."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unbait.evaluation.metrics import estimate_mean
from unbait.service.file_formats.output import print_rows

from .exposure_log import ExposureLog
from .peers import PEERS
from .unbait_scores import score_with_unbait


class Split(NamedTuple):
    log: ExposureLog
    compute_metric: Callable
    """Takes the scores of the test exposures. Returns the metric's values, and the visitor of each."""


def compare_methods(description, metric_name, load_splits, peer_names):
    """Run the command. `load_splits(is_validation)` returns the validation splits or the test splits."""
    all_methods = (*peer_names, "unbait")
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "methods", nargs="*", metavar="METHOD", help=f"of {', '.join(all_methods)}; default: all"
    )
    parser.add_argument("--validation", action="store_true", help="report on the data that tunes the peers")
    parser.add_argument("--cache", type=Path, metavar="DIRECTORY", help="keeps the peers' predictions")
    args = parser.parse_args()
    if unknown := set(args.methods) - {*all_methods}:
        parser.error(f"unknown METHOD {min(unknown)!r}; choose from {', '.join(all_methods)}")
    methods, validation_splits = args.methods or all_methods, load_splits(True)
    splits = validation_splits if args.validation else load_splits(False)

    results = {}
    with tempfile.TemporaryDirectory() as temporary_directory:
        (cache_directory := args.cache or Path(temporary_directory)).mkdir(parents=True, exist_ok=True)
        for peer in (PEERS[method] for method in methods if method in PEERS):
            settings, stop = _tune_peer(peer, validation_splits, cache_directory)
            predictions = (peer.predict(split.log, [settings], cache_directory) for split in splits)
            scores = [next(each[2] for each in by_stop if each[1] == stop) for by_stop in predictions]
            results[peer.name] = _compute_metric(splits, scores)
            print(f"{peer.name}: {settings}, {stop}")
    if "unbait" in methods:
        results["unbait"] = _compute_metric(splits, [score_with_unbait(split.log) for split in splits])
    _print_results(results, metric_name)


def _tune_peer(peer, splits, cache_directory):
    """Return the settings and the stopping point with the highest mean metric on `splits`."""
    candidates = []
    for by_split in zip(
        *(peer.predict(split.log, peer.grid, cache_directory) for split in splits), strict=True
    ):
        values, _ = _compute_metric(splits, [scores for _, _, scores in by_split])
        candidates.append((values.mean(), by_split[0][:2]))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _compute_metric(splits, scores):
    by_split = [split.compute_metric(each) for split, each in zip(splits, scores, strict=True)]
    return [np.concatenate(column) for column in zip(*by_split, strict=True)]


def _print_results(results, metric_name):
    rows = []
    for method, (values, visitors) in results.items():
        rows.append({"method": method, metric_name: float(values.mean())})
        if "unbait" in results and method != "unbait":
            lead = estimate_mean(results["unbait"][0] - values, visitors)
            rows[-1] |= {"unbait_lead": lead.mean, "±": lead.upper - lead.mean}
    print_rows(rows, "table")
    print(f"{len(values):,} values, of {len(np.unique(visitors)):,} visitors")

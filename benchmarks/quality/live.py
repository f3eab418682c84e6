"""Compares a real `unbait serve`, reached only over HTTP, with the baselines on the simulated magazine.

Metrics are per visit. With `--clock real`, events have no timestamp, so an episode spans minutes of event
time. With `--clock days`, their timestamps span two weeks.

python -m benchmarks.quality.live [CASE…] [--clock real|days] [--seed N] [--seeds N] [--exposures N]
"""

import argparse
import tempfile
from dataclasses import replace
from functools import partial

from benchmarks.quality.magazine_cases import parse_case_arguments, run_cases
from tests.support.daemon import Daemon
from unbait.client.transport import HttpTransport
from unbait.evaluation.simulation.comparison import run_with_baselines
from unbait.evaluation.simulation.policies.http import HttpPolicy
from unbait.evaluation.simulation.policies.in_process import TRAINING_INTERVAL
from unbait.evaluation.simulation.sites.magazine import build_dwell_tracking, build_magazine

REQUEST_TIMEOUT_SECONDS = 200


def run_seed(config, seed, has_timestamps):
    site = replace(build_magazine(config, seed), tracking=build_dwell_tracking(config, has_timestamps))
    with (
        tempfile.TemporaryDirectory() as directory,
        Daemon(directory) as daemon,
        HttpTransport(daemon.url, None, REQUEST_TIMEOUT_SECONDS, trust_env=False) as transport,
    ):
        policy = HttpPolicy(site, transport, wait_for_counts=True, training_interval=TRAINING_INTERVAL)
        return run_with_baselines(site, {"unbait": policy})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clock", choices=("real", "days"), default="real")
    args = parse_case_arguments(parser, default_seed=100, default_seed_count=1)
    run_cases(args, partial(run_seed, has_timestamps=args.clock == "days"))


if __name__ == "__main__":
    main()

"""`make chaos`. It passes if every count is exact, and if the same check fails without the offset guard."""

import random
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections import Counter
from pathlib import Path

from tests.support.servers import KafkaBroker

from .run import KAFKA_CLIENTS, plan_faults, run_chaos

CONTROL_SIZE_DIVISOR = 20

parser = ArgumentParser(prog="make chaos ARGS=", description=__doc__)
parser.add_argument("--events", type=int, default=1_000_000)
parser.add_argument("--faults", type=int, default=200)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument(
    "--client", choices=KAFKA_CLIENTS, action="append", help="default: both, among the workers"
)
args = parser.parse_args()

with tempfile.TemporaryDirectory() as directory, KafkaBroker(Path(directory, "kafka")) as broker:
    passed = True
    for has_offset_guard, divisor in ((True, 1), (False, CONTROL_SIZE_DIVISOR)):
        faults, start_time = plan_faults(args.faults // divisor, random.Random(args.seed)), time.monotonic()
        result = run_chaos(
            Path(directory, f"guard-{has_offset_guard}"),
            broker,
            args.events // divisor,
            faults,
            args.seed,
            args.client or KAFKA_CLIENTS,
            has_offset_guard,
            lambda line: print(line, file=sys.stderr),
        )
        guard_state = "enabled" if has_offset_guard else "disabled"
        print(f"Offset guard {guard_state}, {time.monotonic() - start_time:.0f} s: {result}")
        print(f"  {len(faults)} faults: {dict(Counter(faults))}", flush=True)
        is_exact = result.mismatch_count == 0 and result.processed_count == result.event_count
        passed &= is_exact == has_offset_guard
sys.exit(0 if passed else "FAILED")

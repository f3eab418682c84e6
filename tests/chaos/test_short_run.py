import random

from tests.chaos.rig import FAULT_WEIGHTS
from tests.chaos.run import plan_faults, run_chaos


def test_counts_stay_exact_through_every_kind_of_fault(tmp_path, broker):
    result = run_chaos(tmp_path, broker, 40_000, plan_faults(len(FAULT_WEIGHTS), random.Random(1)), seed=1)
    assert (result.mismatch_count, result.processed_count) == (0, 40_000)
    assert result.truncated_count > 0


def test_events_are_counted_twice_without_offset_guard(tmp_path, broker):
    result = run_chaos(tmp_path, broker, 5000, ["drop_commit_reply"] * 5, seed=1, has_offset_guard=False)
    assert result.mismatch_count > 0
    assert result.processed_count > result.event_count

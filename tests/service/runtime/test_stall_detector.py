"""Detection of partitions that have lag and do not advance."""

import pytest

from unbait.service.runtime.stall_detector import StallDetector


@pytest.mark.parametrize(
    ("get_offsets", "commits_paused", "expected_detection_time"),
    [
        (lambda now: {"a": now, "b": now // 100}, False, None),
        (lambda now: {"a": now // 25, "b": now // 25}, False, None),
        (lambda now: {"a": 1000, "b": 1000}, False, None),
        (lambda now: {"a": 5, "b": 5}, True, None),
        (lambda now: {"a": 5, "b": 1000}, False, 31),
        (lambda now: {"a": now, "b": 5}, True, 121),
    ],
    ids=["backlog", "rebalances", "idle", "backup", "stalled", "one_partition_stalled"],
)
def test_stall_detection(get_offsets, commits_paused, expected_detection_time):
    detector = StallDetector()

    def has_problem(now):
        detector.observe_offsets(now, get_offsets(now), {"a": 1000, "b": 1000}, commits_paused)
        return detector.problem

    assert next(filter(has_problem, range(300)), None) == expected_detection_time

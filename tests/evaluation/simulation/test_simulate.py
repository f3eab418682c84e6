import csv
import json

import pytest

from tests.support.daemon import run_unbait


def to_set_flags(**values):
    return [argument for name, value in values.items() for argument in ("--set", f"{name}={value}")]


TINY_WORLD = to_set_flags(exposures=1000, items=30, live=20)


def test_seeded_results_match_across_formats_and_processes(run_cli):
    arguments = ["simulate", "bait", "no-bait", *TINY_WORLD, "--trainings", 1, "--seeds", 2]
    rows = json.loads(run_cli(*arguments, "--format", "json"))
    csv_rows = list(csv.DictReader(run_cli(*arguments, "--format", "csv").splitlines()))
    assert [float(row["satisfied"]) for row in csv_rows] == [row["satisfied"] for row in rows]
    assert {row["world"] for row in rows} == {"bait", "no-bait"}
    assert rows[1]["lowest_ratio"] < rows[1]["unbait_ratio"] < rows[1]["highest_ratio"]
    header, first_line, *_ = run_unbait(*arguments).stdout.splitlines()
    assert header.split() == list(rows[0])
    assert float(first_line.split()[2]) == pytest.approx(rows[0]["satisfied"], abs=1e-4)


def test_events_file_contains_first_seed_with_propensities(run_cli, tmp_path):
    run_cli("simulate", *TINY_WORLD, "--trainings", 1, "--seeds", 2, "--events", tmp_path / "events.jsonl")
    events = [json.loads(line) for line in (tmp_path / "events.jsonl").read_text().splitlines()]
    entries = [entry for event in events if event["event"] == "ranking" for entry in event["items"]]
    assert len(entries) == 1000
    assert all(0 < entry["propensity"] <= 1 for entry in entries)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["mars"], "no world `mars`"),
        (to_set_flags(gravity=1), "gravity"),
        (to_set_flags(bait=2), "bait must be between 0 and 1, got 2"),
        (to_set_flags(slots="many"), "slots"),
        (to_set_flags(live=5000), "live=5000, items=750"),
        (["--seeds", 0], "--seeds"),
        (["all", "--events", "events.jsonl"], "single world"),
        (["--device", "tpu"], "tpu"),
    ],
)
def test_invalid_input_error_names_cause(run_cli, arguments, expected_message):
    assert expected_message in run_cli("simulate", *arguments, status=1)

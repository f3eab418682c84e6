import json

import pytest

from tests.support.events import make_counts, make_impression, make_interaction, make_ranking

START_TIME = 1_767_225_600
ITEM_IDS = ["a", "b", "c", "d"]


@pytest.fixture
def run_replay(run_cli, tmp_path):
    def run(events, *arguments):
        (path := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, events)))
        return run_cli("evaluate", path, "--only", "replay", *arguments)

    return run


def make_lists(count, get_time, get_clicked_item=lambda index: "a"):
    """Return `count` anonymous lists, in rotating order, with one click each."""
    events = []
    for index in range(count):
        items, timestamp = ITEM_IDS[index % 4 :] + ITEM_IDS[: index % 4], get_time(index)
        events.append(make_ranking(f"r{index}", items, timestamp=timestamp))
        events.append(make_interaction(get_clicked_item(index), ranking=f"r{index}", timestamp=timestamp))
    return events


def test_short_half_life_is_chosen_where_best_item_changes(run_replay):
    events = make_lists(40, lambda index: START_TIME + 3600 * index, lambda index: "a" if index < 30 else "b")
    baseline, unbait = json.loads(run_replay(events[::-1], "--format", "json"))["replay"]
    assert baseline["setting"].startswith("half-life 0.25 h")
    assert (baseline["ndcg@10"], unbait["lists"]) == (1, 8)


def test_note_names_missing_visitors_and_model(run_replay):
    output = run_replay(make_lists(8, lambda index: START_TIME + index))
    assert "no `user` or `session`" in output and "no model for this log (too little data" in output


def test_rankings_without_id_are_replayed(run_replay):
    events = []
    for index in range(8):
        visit = {"session": f"s{index}", "timestamp": START_TIME + index}
        events += [make_ranking(None, ITEM_IDS, **visit), make_interaction("c", **visit)]
    output = run_replay(events)
    assert "on 2 of the newest lists" in output and "no `user` or `session`" not in output


@pytest.mark.parametrize(
    ("events", "expected_reason"),
    [
        ([make_counts("a", 900, 90, timestamp=START_TIME), make_counts("b", 900, 9)], "only totals"),
        ([make_impression("a", user="u"), make_impression("b", user="u"), make_interaction("a")], "no lists"),
        (make_lists(20, lambda index: None), "no timestamps"),
        (make_lists(3, lambda index: START_TIME + index), "fewer than two"),
    ],
)
def test_skipped_replay_names_reason(run_replay, events, expected_reason):
    output = run_replay(events)
    assert "Skipped" in output and expected_reason in output

import base64
import csv
import json
import re
from xml.etree import ElementTree

import msgspec
import pytest

from tests.support.events import make_counts, make_impression, make_interaction, make_item
from unbait.evaluation.in_memory import service
from unbait.evaluation.simulation.episode import run_episode
from unbait.evaluation.simulation.policies.in_process import InProcessPolicy
from unbait.evaluation.simulation.sites.worlds import WorldConfig, build_world
from unbait.models.training.pipeline import TrainingOptions
from unbait.scoring.facts import EXPOSURE
from unbait.scoring.ranking.ranker import RankingOptions

WORLD = WorldConfig(exposures=12_000, items=90, live=60, users=60, slots=3)


def write_json_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read_json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture(scope="module")
def log_path(tmp_path_factory):
    """A simulated log with propensities. Its file name needs escaping in HTML."""
    events = []
    site = build_world(WORLD, seed=0)
    run_episode(InProcessPolicy(site, TrainingOptions(), RankingOptions(), event_sink=events.extend))
    return write_json_lines(tmp_path_factory.mktemp("log") / "<log>.jsonl", msgspec.to_builtins(events))


@pytest.fixture
def training_calls(monkeypatch):
    """The facts and the outcome of each offline training."""
    train_model, calls = service.train_model, []

    def record_training(facts, *arguments, **options):
        calls.append((facts, outcome := train_model(facts, *arguments, **options)))
        return outcome

    monkeypatch.setattr(service, "train_model", record_training)
    return calls


def test_all_parts_appear_in_json_and_html_report(run_cli, log_path, tmp_path):
    parts = json.loads(run_cli("evaluate", log_path, "--format", "json", "--html", tmp_path / "report.html"))
    paper = {row["method"]: row for row in parts["paper"]}
    assert list(paper) == ["NT", "CFT", "IPW", "CT", "NR", "RR", "CR"]
    random_recall = 10 / WORLD.items
    assert all(2 * random_recall < row["recall@10"] < row["recall@100"] == 1 for row in paper.values())
    aucs = {row["method"]: row["auc"] for row in parts["time"]}
    assert list(aucs) == ["click rate", "Wilson on clicks", "Wilson on satisfied", "unbait"]
    assert aucs["unbait"] > 0.58
    served_row, *_, unbait_row = parts["off-policy"]
    assert served_row["reliable"]
    assert 0 < unbait_row["lower"] < unbait_row["value"] < unbait_row["upper"] <= 1
    click_row, satisfaction_row, unbait_row = parts["replay"]
    assert click_row["method"] == "decayed click rate" and "prior" in click_row["setting"]
    assert satisfaction_row["lead"] == pytest.approx(unbait_row["ndcg@10"] - satisfaction_row["ndcg@10"])
    assert click_row["lead_lower"] < click_row["lead"] < click_row["lead_upper"]

    html = (tmp_path / "report.html").read_text()
    assert "&lt;log&gt;.jsonl" in html and "<log>" not in html
    assert f"<td>{aucs['unbait']:.4f}</td>" in html
    plots = [base64.b64decode(plot) for plot in re.findall(r'src="data:image/svg\+xml;base64,(.*?)"', html)]
    assert len(plots) == html.count("src=") == 4
    for plot, method in zip(
        plots, (b"CFT", b"Wilson on clicks", b"as served", b"decayed click rate"), strict=True
    ):
        assert ElementTree.fromstring(plot).tag.endswith("svg") and method in plot


def test_table_and_csv_contain_same_values(run_cli, log_path):
    arguments = "evaluate", log_path, "--only", "time"
    *_, row = csv.DictReader(run_cli(*arguments, "--format", "csv").splitlines())
    assert (row["part"], row["method"]) == ("time", "unbait")
    assert re.search(rf"^unbait +{float(row['auc']):.4f}", run_cli(*arguments), re.M)


def test_served_lists_give_same_estimate_as_logged_propensities(run_cli, log_path, tmp_path):
    events, only_off_policy = read_json_lines(log_path), ["--only", "off-policy"]
    rankings = [event for event in events if event["event"] == "ranking"]
    served_lists = [{"ranking": ranking["id"], "items": ranking["items"]} for ranking in rankings]
    served_path = write_json_lines(tmp_path / "served.jsonl", served_lists)
    for ranking in rankings:
        ranking["items"] = [entry["id"] for entry in ranking["items"]]
    stripped_path = write_json_lines(tmp_path / "stripped.jsonl", events)
    assert "Skipped" in run_cli("evaluate", stripped_path, *only_off_policy)
    expected = run_cli("evaluate", log_path, *only_off_policy)
    assert "as served" in expected
    assert run_cli("evaluate", stripped_path, "--served", served_path, *only_off_policy) == expected

    for ranking in rankings:
        ranking["items"].append(ranking["items"].pop(0))
    rotated_path = write_json_lines(tmp_path / "rotated.jsonl", events)
    assert "matches an exposure" in run_cli("evaluate", rotated_path, "--served", served_path, status=1)


def test_time_split_trains_on_older_facts_and_each_headline(run_cli, log_path, tmp_path, training_calls):
    headlines = ["One way", "Another way"]
    headline_test = [make_item("tested", headlines=headlines)] + [
        make_impression("tested", headline=headline, timestamp=1_767_225_700_000) for headline in headlines
    ]
    extended_path = write_json_lines(tmp_path / "extended.jsonl", read_json_lines(log_path) + headline_test)
    run_cli("evaluate", log_path, "--only", "time")
    run_cli("evaluate", extended_path, "--only", "time")
    (facts, outcome), (_, extended_outcome) = training_calls
    assert (facts["kind"] == EXPOSURE).sum() == 0.8 * WORLD.exposures
    assert extended_outcome.report["items"] == outcome.report["items"] + 2


def test_clicks_only_log_omits_methods_that_require_satisfaction(run_cli, log_path, tmp_path):
    events = [
        event
        for event in read_json_lines(log_path)
        if event["event"] == "item" or event.get("type") == "click"
    ]
    clicks_path = write_json_lines(tmp_path / "clicks.jsonl", events)
    parts = json.loads(run_cli("evaluate", clicks_path, "--format", "json"))
    assert [row["method"] for row in parts["paper"]] == ["NT", "CFT", "IPW", "CR"]
    assert parts["time"] == parts["off-policy"] == parts["replay"] == []
    assert "no `ranking` or `impression`" in run_cli("evaluate", clicks_path, "--only", "time")


@pytest.mark.parametrize(
    "events", [[make_counts("a", 900, 90), make_counts("b", 900, 9)], [make_interaction("a")]]
)
def test_insufficient_log_skips_every_part(run_cli, tmp_path, events):
    path = write_json_lines(tmp_path / "log.jsonl", events)
    assert run_cli("evaluate", path, "--html", tmp_path / "report.html").count("Skipped") == 4


@pytest.mark.parametrize(
    ("events", "arguments", "expected_message"),
    [
        ([make_impression("a")], [], "no clicks"),
        ([make_interaction("a"), {"event": "impression"}], [], "event 2"),
        ([make_interaction("a")], ["--held-out", 1], "--held-out"),
        ([make_interaction("a")], ["--feed", "sport"], "no feed `sport`"),
        ([make_interaction("a")], ["--html", "missing/report.html"], "--html"),
        ([make_interaction("a")], ["--served", "missing.jsonl"], "missing.jsonl"),
        ([make_interaction("a")], ["--served", "log.jsonl"], "list 1 of log.jsonl"),
    ],
)
def test_invalid_input_error_names_cause(run_cli, tmp_path, monkeypatch, events, arguments, expected_message):
    monkeypatch.chdir(tmp_path)
    path = write_json_lines(tmp_path / "log.jsonl", events)
    assert expected_message in run_cli("evaluate", path, *arguments, status=1)

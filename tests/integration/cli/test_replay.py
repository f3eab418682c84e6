"""`unbait replay`, and exported files sent to a running service."""

import gzip
import json

from tests.support.daemon import run_unbait
from tests.support.events import encode_events, make_impression, make_interaction, make_item, make_ranking
from tests.support.ports import reserve_port


def test_replay_sends_each_file_format_and_reports_rejects(shared_daemon, feed, tmp_path):
    event = json.dumps(make_impression("p", feed=feed))
    files = {
        "a.jsonl.gz": gzip.compress(f"{event}\n{{broken\n{event}".encode()),
        "b.json": f"[\n{event}\n]".encode(),
        "c.csv": f"event;item;type;feed\ninteraction;p;click;{feed}\n".encode(),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    result = run_unbait("replay", *files, "--url", shared_daemon.url, "--format", "json", cwd=tmp_path)
    assert json.loads(result.stdout) == {"accepted": 4, "rejected": 1}
    assert (
        "a.jsonl.gz, event 2" in result.stderr and "100%" not in result.stderr
    )  # no progress bar without a terminal
    assert [shared_daemon.get_item("p", feed)[name] for name in ("exposures", "clicks")] == [3, 1]


def test_replay_sends_nothing_if_a_file_is_missing_or_ambiguous(shared_daemon, feed, tmp_path):
    (tmp_path / "a.csv").write_text(f"item,exposures,clicks,feed\na,1,1,{feed}\n")
    (tmp_path / "b.csv").write_text("item,exposures,clicks\nb,1.234,1\n")
    for second_file in ("b.csv", "missing.csv"):
        result = run_unbait("replay", "a.csv", second_file, "--url", shared_daemon.url, cwd=tmp_path)
        assert (result.returncode, second_file in result.stderr) == (1, True)
    assert feed not in shared_daemon.wait_until_drained()["feeds"]
    assert "unbait serve" in run_unbait("replay", "a.csv", "--port", reserve_port(), cwd=tmp_path).stderr


def test_feedback_counts_concatenated_metarank_events(shared_daemon, feed):
    envelope = {"feed": feed, "session": "s1", "timestamp": "2026-06-01T12:00:00+02:00[Europe/Paris]"}
    a, b = f"{feed}-a", f"{feed}-b"
    events = [
        make_item(a, title="Tides", feeds=feed) | {"event": "metadata"},
        make_ranking("r1", [{"id": a, "propensity": 0}, {"id": b}]),
        make_interaction(a, id="q1", ranking="r1", position=0),
        make_interaction(b, "Click", id="q1", ranking="r1"),
        make_interaction(a, "dwell", id="q2", ranking="r1", fields=[{"name": "seconds", "value": 45}]),
        make_impression("undefined"),
    ]
    records = encode_events([event | envelope for event in events])
    body = b"".join(records[:3]) + b"\n" + b"".join(records[3:])
    reply = shared_daemon.http.post("/feedback?wait=true", content=body).json()
    assert (reply["accepted"], [entry["index"] for entry in reply["rejected"]]) == (5, [5])
    totals = [
        [shared_daemon.get_item(id, feed)[name] for name in ("exposures", "clicks", "satisfied")]
        for id in (a, b)
    ]
    assert totals == [[1, 1, 1], [1, 1, 0]]
    assert sorted(
        name for name in shared_daemon.get_feed_order(feed, n=1000) if name in (a, b, "undefined")
    ) == [a, b]


def test_replay_takes_the_column_option(shared_daemon, feed, run_cli, tmp_path):
    table = f"Artikel,Kanal,impressions,clicks\nTotal,{feed},30,3\n7.0,{feed},10,1\n7,{feed},20,2\n"
    (path := tmp_path / "report.csv").write_text(table)
    options = ("--column", "item=Artikel", "--column", "feed=Kanal", "--url", shared_daemon.url)
    assert json.loads(run_cli("replay", path, "--format", "json", *options))["accepted"] == 2
    assert shared_daemon.get_item("7", feed)["exposures"] == 30

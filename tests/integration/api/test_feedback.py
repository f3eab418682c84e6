"""POST /feedback: framing, status codes and limits."""

import gzip
import json
import zlib

import psutil
import pytest

from tests.support.events import make_counts, make_impression, make_interaction, make_ranking
from unbait.service.api.protocol.bodies import MAX_BODY_BYTES


def post_feedback(daemon, body, **options):
    return daemon.http.post("/feedback?wait=true", content=body, **options)


@pytest.mark.parametrize("encode", [str.encode, lambda text: gzip.compress(text.encode("utf-16"))])
def test_accepts_single_event_array_and_json_lines(shared_daemon, feed, encode):
    event = make_impression("a", feed=feed)
    bodies = [json.dumps(event, indent=2), json.dumps([event] * 2), f"{json.dumps(event)}\r\n" * 3]
    for accepted, body in enumerate(bodies, 1):
        expected = {"status": "ok", "accepted": accepted, "rejected": []}
        assert expected.items() <= post_feedback(shared_daemon, encode(body)).json().items()
    assert shared_daemon.get_item("a", feed)["exposures"] == 6


def test_status_code_reflects_share_of_valid_events(shared_daemon, feed):
    valid, invalid = json.dumps(make_impression("a", id="once", feed=feed)), json.dumps(make_impression(""))
    before = shared_daemon.get_json("/status")["events"]
    partial_response = post_feedback(shared_daemon, f"{valid}\n{invalid}\n{{broken\n{valid}")
    assert (partial_response.status_code, partial_response.json()["accepted"]) == (207, 2)
    assert [reject["index"] for reject in partial_response.json()["rejected"]] == [1, 2]
    error_response = post_feedback(shared_daemon, invalid)
    assert (error_response.status_code, "$.item" in error_response.json()["message"]) == (400, True)

    after = shared_daemon.get_json("/status")["events"]
    assert [after[name] - before[name] for name in ("counted", "duplicate", "rejected")] == [1, 1, 3]
    newest = shared_daemon.get_json("/rejects", n=3)["rejects"]
    assert [reject["record"] for reject in newest] == [invalid, "{broken", invalid]
    assert newest[1]["offset"] == newest[2]["offset"] + 1
    assert (
        f'unbait_events_total{{outcome="rejected"}} {after["rejected"]}'
        in shared_daemon.http.get("/metrics").text
    )


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (b" \n", {}, 400, "empty"),
        (b"\x1f\x8bnot gzip", {}, 400, "gzip"),
        (b"{}", {"Content-Encoding": "br"}, 415, "gzip"),
        (b"{}\n" * 500_001, {}, 413, "500,000"),
    ],
    ids=["empty", "corrupt", "brotli", "too many"],
)
def test_unreadable_body_is_rejected_with_cause(shared_daemon, body, headers, status, cause):
    response = post_feedback(shared_daemon, body, headers=headers)
    assert (response.status_code, cause in response.json()["message"]) == (status, True)


def test_oversized_body_is_rejected_in_bounded_memory(shared_daemon):
    compressor, megabyte = zlib.compressobj(1, wbits=31), b" " * (1 << 20)
    compressed = b"".join(compressor.compress(megabyte) for _ in range(600)) + compressor.flush()
    assert post_feedback(shared_daemon, compressed).status_code == 413
    assert (
        post_feedback(shared_daemon, (megabyte for _ in range((MAX_BODY_BYTES >> 20) + 1))).status_code == 413
    )
    assert psutil.Process(shared_daemon.process.pid).memory_info().rss < 500 << 20


def test_accepts_metarank_events_unchanged(shared_daemon, feed):
    common = {"timestamp": "1599391467000", "user": "u", "session": "s", "fields": [], "feed": feed}
    items = [{"id": "m1", "relevancy": 2.0}, {"id": "m2", "fields": [{"name": "relevancy", "value": 1.0}]}]
    shared_daemon.send_events(
        make_ranking("r", items, **common), make_interaction("m2", "purchase", id="p", ranking="r", **common)
    )
    reply = shared_daemon.get_item("m2", feed)
    assert (reply["exposures_by_position"], reply["clicks"], reply["satisfied"]) == ({"2": 1}, 0, 1)


def test_rejected_records_can_be_saved_corrected_and_replayed(start_daemon, run_cli, tmp_path):
    daemon, rejects_path = start_daemon(), tmp_path / "rejects.jsonl"
    events = [make_counts("a", -5, 1), make_counts("b", 7, 1), make_counts("标题", -9, 2, note="x" * 1000)]
    assert post_feedback(daemon, json.dumps(events, indent=1)).status_code == 207
    assert "exposures" in run_cli("rejects", "--url", daemon.url)
    run_cli("rejects", "--url", daemon.url, "--save", rejects_path)
    rejects_path.write_text(rejects_path.read_text().replace("-", ""))
    run_cli("rejects", "--url", daemon.url, "--save", rejects_path, status=1)  # It does not overwrite a file.
    run_cli("replay", rejects_path, "--url", daemon.url)
    assert [daemon.get_item(name)["exposures"] for name in ("a", "b", "标题")] == [5, 7, 9]


def test_backlog_returns_429_and_loses_no_accepted_event(start_daemon):
    daemon, accepted = start_daemon(log_keep_mb=0, log_backlog_mb=1), 0
    consumer = daemon.find_worker("consumer")
    consumer.suspend()
    while (response := daemon.http.post("/feedback", json=[make_impression("a")] * 5000)).is_success:
        accepted += 5000
        assert accepted < 100_000
    assert (response.status_code, response.headers["Retry-After"]) == (429, "1")
    assert daemon.get_json("/status")["lag"] == accepted
    consumer.resume()
    assert daemon.wait_until_drained()["totals"]["exposures"] == accepted

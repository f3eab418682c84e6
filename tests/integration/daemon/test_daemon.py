"""The daemon's startup, shutdown, supervision of children, metrics and separate roles."""

import json
import os
import signal
import socket
from functools import partial

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.daemon import is_alive, run_unbait
from tests.support.events import generate_events, make_counts, make_impression, recount_totals
from tests.support.ports import reserve_port
from tests.support.servers import RedisServer
from tests.support.waiting import wait_until

EMPTY_PATH_ENVIRONMENT = os.environ | {"PATH": "/nowhere"}


def parse_logs(output):
    return [json.loads(line) for line in output.splitlines()]


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGKILL], ids=["SIGTERM", "SIGKILL"])
def test_exit_stops_all_children_and_keeps_accepted_events(start_daemon, stop_signal):
    daemon, events, is_graceful = start_daemon(), generate_events(300), stop_signal == signal.SIGTERM
    daemon.http.post("/feedback", json=events).raise_for_status()
    children = daemon.list_children()
    assert len(children) >= 3
    with daemon.http.stream("GET", "/feeds/default/stream"):
        daemon.process.send_signal(stop_signal)
        assert daemon.process.wait(20) == (0 if is_graceful else -signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, children)), 0.5 if is_graceful else 20)

    first_output = daemon.read_output()
    errors = [log for log in parse_logs(first_output) if log["level"] != "info"]
    if not is_graceful:  # The children then stop concurrently, so a worker may outlive Redis.
        errors = [
            log for log in errors if not log.get("reason", "").startswith("Redis: ") or "exception" in log
        ]
    assert errors == []

    daemon.start()
    assert daemon.wait_until_drained()["totals"] == recount_totals(events)
    assert daemon.get_json("/readyz") == {"status": "ok"}
    assert {log["level"] for log in parse_logs(daemon.read_output().removeprefix(first_output))} == {"info"}


def test_managed_redis_is_private_and_fsyncs_each_write(shared_daemon):
    config = shared_daemon.open_store().redis.config_get("*")
    assert [config[name] for name in ("port", "appendonly", "appendfsync")] == ["0", "yes", "always"]
    assert (shared_daemon.directory / "unbait-data").stat().st_mode & 0o077 == 0


def test_killed_consumer_and_redis_are_restarted(start_daemon):
    daemon = start_daemon()
    for exposures, name in enumerate(("consumer", "redis"), 1):
        daemon.find_worker(name).kill()
        post_event = partial(daemon.http.post, "/feedback?wait=true", json=make_impression("a", id=name))
        wait_until(lambda post_event=post_event: post_event().status_code == 200)
        assert daemon.get_item("a")["exposures"] == exposures
    wait_until(lambda: daemon.http.get("/readyz").is_success)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ([], "apt-get install redis-server"),
        (["--host", "0.0.0.0"], "keys"),
        (["--role", "api"], "--redis"),
        (["--redis", "localhost:6379"], "URL"),
    ],
)
def test_invalid_configuration_fails_with_one_line_error(tmp_path, arguments, expected_message):
    result = run_unbait(
        "serve", "--port", reserve_port(), *arguments, env=EMPTY_PATH_ENVIRONMENT, cwd=tmp_path, timeout=60
    )
    assert (result.returncode, result.stderr.count("\n"), expected_message in result.stderr) == (1, 1, True)


def test_port_in_use_is_reported(tmp_path):
    with socket.create_server(("127.0.0.1", port := reserve_port())):
        result = run_unbait("serve", "--port", port, cwd=tmp_path, timeout=60)
    assert result.returncode == 1
    assert f"cannot listen on 127.0.0.1:{port}" in result.stderr


def test_metrics_count_traffic_and_contain_no_ids(start_daemon):
    daemon = start_daemon()
    daemon.send_events(*[make_impression("secret-item", id="x", user="secret-user")] * 2)
    daemon.get_item("secret-item")
    text = daemon.http.get("/metrics").text
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    expected = {
        ("unbait_events_total", "counted"): 1,
        ("unbait_events_total", "duplicate"): 1,
        ("unbait_lag_records",): 0,
        ("unbait_event_to_feed_seconds_count",): 1,
        ("unbait_request_seconds_count", "/feeds/{feed}/items/{id}"): 1,
        ("unbait_duplicate_window_seconds",): 86_400,
    }
    assert {key: samples.get(key) for key in expected} == expected
    assert "secret" not in text


def test_replicated_roles_serve_one_ranking_and_survive_redis_outage(start_server, start_daemon, broker):
    server, topic, events = start_server(RedisServer), broker.create_topic(), generate_events(600)
    settings = {"redis": server.url, "kafka": broker.address, "topic": topic, "group": topic}
    roles = ("api", "api", "consumer", "consumer", "trainer", "trainer")
    *apis, consumer, _, _, _ = (start_daemon(role=role, **settings) for role in roles)
    assert (apis[0].list_children(), consumer.http.get("/feeds/default").status_code) == ([], 404)
    assert consumer.http.get("/readyz").is_success
    for index, api in enumerate(apis):
        api.send_events(*events[index::2])
    assert apis[1].wait_until_drained()["totals"] == recount_totals(events)
    assert apis[0].train_model()["reason"] == "the first model"
    assert len(apis[0].get_json("/models")["trainings"]) == 1

    def get_ranking(api, user="u1"):
        return api.get_json("/feeds/default", user=user, explore=False)["items"]

    wait_until(lambda: get_ranking(apis[0]) == get_ranking(apis[1]), 10)
    apis[0].stop()  # If it held the publisher lease, the other API takes over.
    apis[1].send_events(make_counts("best", 5000, 4900, satisfied=4800))
    wait_until(lambda: server.client.zrevrange("unbait:feed:default", 0, 0) == [b"best"])
    last_ranking = get_ranking(apis[1], "")
    server.kill()
    wait_until(lambda: apis[1].http.get("/readyz").status_code == 503)
    assert get_ranking(apis[1], "") == last_ranking
    assert get_ranking(apis[1])[0]["item"] == "best"  # A user is served too, without their history.
    assert apis[1].get_json("/status")["totals"]["exposures"] > 5000


@pytest.mark.parametrize("environment", [os.environ, EMPTY_PATH_ENVIRONMENT], ids=["redis", "fakeredis"])
def test_demo_runs_and_reports_fakeredis_fallback(environment, tmp_path):
    result = run_unbait(
        "demo", "--port", reserve_port(), "--seconds", 2, env=environment, cwd=tmp_path, timeout=120
    )
    assert result.returncode == 0, result.stderr
    assert "http://127.0.0.1" in result.stdout and "By unbait" in result.stdout
    assert ("fakeredis" in result.stderr, list(tmp_path.iterdir())) == (
        environment is EMPTY_PATH_ENVIRONMENT,
        [],
    )

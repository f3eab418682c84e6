"""`/readyz` is 200 only while events are being counted."""

import itertools

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.daemon import Daemon
from tests.support.events import make_counts
from tests.support.servers import RedisServer
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis"), "--appendonly", "yes") as server:
        yield server


@pytest.fixture(scope="module")
def daemons(server, tmp_path_factory):
    with (
        Daemon(tmp_path_factory.mktemp("api"), role="api", redis=server.url) as api,
        Daemon(tmp_path_factory.mktemp("consumer"), role="consumer", redis=server.url) as consumer,
    ):
        api.send_events(make_counts("a", 1, 0))
        yield api, consumer


@pytest.fixture
def api(daemons):
    yield daemons[0]
    wait_until(lambda: not any(map(get_problem, daemons)))
    daemons[0].wait_until_drained()


@pytest.fixture
def consumer(daemons):
    return daemons[1]


def get_problem(daemon):
    reply = daemon.http.get("/readyz")
    return "" if reply.status_code == 200 else reply.json()["message"]


def get_counted_events_metric(daemon):
    families = text_string_to_metric_families(daemon.http.get("/metrics").text)
    [family] = [family for family in families if family.name == "unbait_events"]
    return next(sample.value for sample in family.samples if sample.labels["outcome"] == "counted")


def test_failing_commit_is_reported_by_both_roles(server, api, consumer):
    server.client.execute_command("ACL SETUSER default -watch")
    try:
        api.http.post("/feedback", json=make_counts("a", 1, 0)).raise_for_status()
        wait_until(lambda: all("'watch' command" in get_problem(daemon) for daemon in (api, consumer)))
    finally:
        server.client.execute_command("ACL SETUSER default +watch")


def test_paused_consumer_fails_its_own_probe_and_the_api_probe_once_there_is_lag(api, consumer):
    (process := consumer.find_worker("consumer")).suspend()
    try:
        wait_until(lambda: "paused or hung" in get_problem(consumer))
        assert not get_problem(api)
        api.http.post("/feedback", json=make_counts("a", 1, 0)).raise_for_status()
        wait_until(lambda: "no consumer is running" in get_problem(api))
    finally:
        process.resume()


def test_full_disk_is_reported_with_a_hint(server, api):
    with server.fill_disk():
        wait_until(lambda: "cannot write to its disk: free some space" in get_problem(api))


def test_eviction_policy_that_changes_while_running_is_reported(server, api):
    server.client.config_set("maxmemory-policy", "allkeys-lru")
    try:
        assert "allkeys-lru" in get_problem(api)
    finally:
        server.client.config_set("maxmemory-policy", "noeviction")


def test_metric_counters_increase_only_by_new_events_across_a_restore(start_server, start_daemon):
    server = start_server(RedisServer)
    daemon = start_daemon(redis=server.url)
    daemon.send_events(*[make_counts("a", 1, 0)] * 100)
    server.client.save()
    daemon.send_events(*[make_counts("a", 1, 0)] * 20)
    samples = [get_counted_events_metric(daemon)]
    server.kill()
    server.start()
    wait_until(lambda: daemon.get_json("/status")["events"]["counted"] == 100)
    samples.append(get_counted_events_metric(daemon))
    daemon.send_events(*[make_counts("a", 1, 0)] * 5)
    samples.append(get_counted_events_metric(daemon))
    daemon.stop()
    samples.append(get_counted_events_metric(daemon.start()))
    # Prometheus treats a decrease as a counter reset, and the whole next value as the increase.
    assert [new - old if new >= old else new for old, new in itertools.pairwise(samples)] == [0, 5, 0]

"""The daemon on Redis Cluster, Sentinel, Valkey, and Redis behind TLS and an ACL, all as real processes."""

import subprocess
from functools import partial

import pytest
import redis
from redis.crc import key_slot

from tests.support.daemon import run_unbait, to_cli_flags
from tests.support.events import generate_events, recount_totals
from tests.support.ports import reserve_port
from tests.support.servers import RedisServer, ServerProcess
from tests.support.waiting import wait_until
from unbait.stream.storage.store import Store

EVENTS = generate_events(600)
SLOT_COUNT, SLOTS_PER_SHARD = 16_384, 5462


class SentinelServer(ServerProcess):
    def __init__(self, directory, primary):
        super().__init__(directory)
        self.primary, self.client = primary, redis.Redis("127.0.0.1", self.port)

    def start(self):
        config_path = self.directory / "sentinel.conf"
        config_path.write_text(
            f"sentinel monitor main 127.0.0.1 {self.primary.port} 1\n"
            "sentinel down-after-milliseconds main 1000\n"
        )
        self.spawn_process(
            [self.primary.executable, config_path, "--sentinel", "--port", self.port, "--bind", "127.0.0.1"]
        )
        return self.wait_until_ready(lambda: self.client.sentinel_slaves("main"), redis.ConnectionError)


@pytest.fixture
def kafka_settings(broker):
    topic = broker.create_topic()
    return {"kafka": broker.address, "topic": topic, "group": topic}


@pytest.fixture
def tls_files(require_program, tmp_path):
    """The paths of a self-signed certificate for 127.0.0.1 and of its key."""
    certificate_path, key_path = tmp_path / "tls.crt", tmp_path / "tls.key"
    arguments = "req -x509 -newkey rsa:2048 -nodes -subj /CN=redis -addext subjectAltName=IP:127.0.0.1"
    command = [require_program("openssl"), *arguments.split(), "-keyout", key_path, "-out", certificate_path]
    subprocess.run(command, check=True, capture_output=True)
    return certificate_path, key_path


def make_tls_options(port, certificate_path, key_path):
    files = "--tls-cert-file", certificate_path, "--tls-key-file", key_path
    return "--tls-port", port, *files, "--tls-auth-clients", "no"


def assert_counts_trains_and_verifies(daemon, remaining_events=EVENTS):
    """Send `remaining_events`, then check that all of EVENTS are counted, trained on and verified."""
    daemon.http.post("/feedback", json=remaining_events).raise_for_status()
    wait_until(lambda: daemon.http.get("/readyz").is_success)
    wait_until(lambda: daemon.wait_until_drained()["totals"] == recount_totals(EVENTS))
    assert daemon.train_model()["promoted"]
    result = run_unbait("verify", *to_cli_flags(**daemon.settings), cwd=daemon.directory, timeout=60)
    assert result.returncode == 0, result.stderr


def start_cluster(start_server):
    """Three shards with one replica each. Returns the primaries and the replicas."""
    bus_ports = [reserve_port() for _ in range(6)]
    options = "--cluster-enabled", "yes", "--cluster-node-timeout", 1000, "--repl-diskless-sync-delay", 0
    nodes = [start_server(RedisServer, *options, "--cluster-port", port) for port in bus_ports]
    for node in nodes[1:]:
        node.client.execute_command("CLUSTER", "MEET", "127.0.0.1", nodes[0].port, bus_ports[0])
    primaries, replicas = nodes[:3], nodes[3:]
    for shard, (primary, replica) in enumerate(zip(primaries, replicas, strict=True)):
        slots = range(SLOT_COUNT)[shard * SLOTS_PER_SHARD : (shard + 1) * SLOTS_PER_SHARD]
        primary.client.execute_command("CLUSTER", "ADDSLOTSRANGE", slots[0], slots[-1])
        primary_id = primary.client.execute_command("CLUSTER", "MYID")
        replicate = partial(replica.client.execute_command, "CLUSTER REPLICATE", primary_id)
        wait_until(replicate, ignored_errors=redis.ResponseError)  # until the replica knows the primary
    wait_until(
        lambda: all(b"cluster_state:ok" in node.client.execute_command("CLUSTER", "INFO") for node in nodes)
    )
    return primaries, replicas


def test_daemon_follows_cluster_failover(start_server, start_daemon, kafka_settings):
    primaries, replicas = start_cluster(start_server)
    shard = key_slot(b"unbait") // SLOTS_PER_SHARD
    daemon = start_daemon(redis=primaries[shard - 1].url, **kafka_settings)  # a node of another shard
    daemon.send_events(*EVENTS[:800])
    wait_until(lambda: replicas[shard].client.dbsize() > 3)
    primaries[shard].kill()
    assert_counts_trains_and_verifies(daemon, EVENTS[800:])
    wait_until(lambda: replicas[shard].client.zcard("{unbait}:feed:default") == 50)


def test_daemon_follows_sentinel_failover(start_server, start_daemon, kafka_settings):
    primary = start_server(RedisServer, "--repl-diskless-sync-delay", 0)
    replica = start_server(RedisServer, "--replicaof", "127.0.0.1", primary.port)
    wait_until(lambda: replica.client.info("replication")["master_link_status"] == "up")
    sentinel = start_server(SentinelServer, primary)
    url = f"redis+sentinel://127.0.0.1:{reserve_port()},127.0.0.1:{sentinel.port}/main"  # The first is down.
    daemon = start_daemon(redis=url, **kafka_settings)
    daemon.send_events(*EVENTS[:800])
    primary.kill()
    assert_counts_trains_and_verifies(daemon, EVENTS[800:])


def test_daemon_runs_on_valkey(start_server, start_daemon, require_program):
    server = start_server(RedisServer, executable=require_program("valkey-server"))
    assert_counts_trains_and_verifies(start_daemon(redis=server.url))


def test_daemon_uses_tls_and_acl_and_reports_wrong_password(start_server, start_daemon, tls_files):
    server = start_server(RedisServer, *make_tls_options(tls_port := reserve_port(), *tls_files))
    server.client.execute_command("ACL SETUSER unbait on >pass/word ~unbait:* +@all -@dangerous +info")
    url = f"rediss://unbait:pass%2Fword@127.0.0.1:{tls_port}?ssl_ca_certs={tls_files[0]}"
    assert_counts_trains_and_verifies(start_daemon(redis=url))
    assert server.client.acl_log() == []

    wrong_url = url.replace("pass%2Fword", "incorrect%2Fword")
    result = run_unbait("serve", "--port", reserve_port(), "--redis", wrong_url, timeout=60)
    assert (result.returncode, "password" in result.stderr, "incorrect" in result.stderr) == (1, True, False)


def test_cluster_is_reached_over_tls(start_server, tls_files):
    options = "--cluster-enabled", "yes", "--cluster-port", reserve_port(), "--tls-cluster", "yes"
    tls_options = make_tls_options(tls_port := reserve_port(), *tls_files)
    node = start_server(RedisServer, *options, *tls_options, "--tls-ca-cert-file", tls_files[0])
    node.client.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, SLOT_COUNT - 1)
    url = f"rediss+cluster://127.0.0.1:{tls_port}?ssl_ca_certs={tls_files[0]}"
    assert Store.from_url(url, "unbait").redis.ping()

"""The connections to a real Redis Cluster, without a daemon."""

import pytest
import redis

from tests.support.ports import reserve_port
from tests.support.servers import RedisServer
from tests.support.waiting import wait_until
from unbait.stream.storage.server import ping_server
from unbait.stream.storage.store import Store


@pytest.fixture
def start_node(start_server):
    def start_cluster_node(*options):
        bus_port = reserve_port()
        node = start_server(RedisServer, "--cluster-enabled", "yes", "--cluster-port", bus_port, *options)
        node.bus_port = bus_port
        return node

    return start_cluster_node


def assign_all_slots(node):
    node.client.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16_383)


def wait_until_cluster_is_up(node):
    wait_until(lambda: b"cluster_state:ok" in node.client.execute_command("CLUSTER", "INFO"))


def open_store(*ports, credentials=""):
    hosts = ",".join(f"127.0.0.1:{port}" for port in ports)
    return Store.from_url(f"redis+cluster://{credentials}{hosts}", "unbait")


def add_click(transaction):
    transaction.checkpoint.totals.clicks += 1


@pytest.mark.parametrize("endpoint_type", ["unknown-endpoint", "hostname"])
def test_node_without_endpoint_is_reached_at_configured_host(start_node, endpoint_type):
    assign_all_slots(node := start_node("--cluster-preferred-endpoint-type", endpoint_type))
    assert open_store(node.port).redis.ping()


def test_store_recovers_once_cluster_is_ready(start_node):
    node = start_node()
    store = open_store(reserve_port(), node.port)  # The first seed is down.
    with pytest.raises(redis.ConnectionError, match="no node of the cluster serves"):
        ping_server(store)
    assign_all_slots(node)
    assert store.redis.ping()


def test_wrong_password_is_an_authentication_error(start_node):
    assign_all_slots(node := start_node())
    node.client.execute_command("ACL SETUSER unbait on >secret ~{unbait}:* +@all -@dangerous +info")
    assert open_store(node.port, credentials="unbait:secret@").redis.ping()
    assert node.client.acl_log() == []
    with pytest.raises(redis.AuthenticationError):
        ping_server(open_store(node.port, credentials="unbait:wrong@"))


def test_open_connections_follow_manual_failover(start_node):
    primary, replica = start_node("--repl-diskless-sync-delay", 0), start_node()
    assign_all_slots(primary)
    replica.client.execute_command("CLUSTER", "MEET", "127.0.0.1", primary.port, primary.bus_port)
    primary_id = primary.client.execute_command("CLUSTER", "MYID")
    wait_until(lambda: primary_id in replica.client.execute_command("CLUSTER", "NODES"))
    replica.client.execute_command("CLUSTER", "REPLICATE", primary_id)
    wait_until(lambda: replica.client.info("replication").get("master_link_status") == "up")
    wait_until(lambda: b"slave" in primary.client.execute_command("CLUSTER", "NODES"))
    wait_until_cluster_is_up(primary)
    store = open_store(primary.port)
    store.run_transaction(add_click)

    replica.client.execute_command("CLUSTER", "FAILOVER")
    wait_until(lambda: primary.client.info("replication")["role"] == "slave")
    wait_until_cluster_is_up(replica)
    with pytest.raises(redis.ConnectionError, match="the slot has moved"):
        store.read_checkpoint()
    store.run_transaction(add_click)
    assert Store(replica.client, store.prefix).read_checkpoint().totals.clicks == 2

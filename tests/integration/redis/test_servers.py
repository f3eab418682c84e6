"""Real servers that fail over behind one address, are too old, or deny INFO and CONFIG."""

import re

import pytest
import redis

from tests.support.daemon import run_unbait
from tests.support.events import make_counts
from tests.support.ports import reserve_port
from tests.support.proxy import TcpProxy
from tests.support.servers import RedisServer
from tests.support.waiting import wait_until
from unbait.service.config.settings import Settings, reveal_secret
from unbait.service.errors import UserError
from unbait.service.runtime.redis_access import ensure_redis
from unbait.stream.storage.store import Store

CREATE_RESTRICTED_USER = "ACL SETUSER limited on >secret ~* +@all -@dangerous"


def check_startup(url, **settings):
    with ensure_redis(Settings(redis=url, **settings), reuse_running=False) as checked_settings:
        return reveal_secret(checked_settings.redis)


def test_counting_follows_a_failover_behind_one_address(start_server, start_daemon):
    old_primary = start_server(RedisServer, "--repl-diskless-sync-delay", 0)
    new_primary = start_server(RedisServer, "--replicaof", "127.0.0.1", old_primary.port)
    with TcpProxy(old_primary.port) as proxy:
        daemon = start_daemon(redis=f"redis://127.0.0.1:{proxy.port}")
        daemon.send_events(make_counts("a", 1, 0))
        wait_until(lambda: Store(new_primary.client).read_checkpoint().totals.exposures)
        new_primary.client.replicaof("NO", "ONE")
        old_primary.client.replicaof("127.0.0.1", reserve_port())  # Its primary does not exist.
        wait_until(lambda: "read only replica" in daemon.http.get("/readyz").json().get("message", ""))
        proxy.target_port = new_primary.port
        wait_until(lambda: daemon.http.get("/readyz").is_success)
        wait_until(
            lambda: (
                daemon.http.post("/feedback?wait=true", json=make_counts("a", 1, 0, id="2")).status_code
                == 200
            )
        )
        assert (
            daemon.get_item("a")["exposures"]
            == Store(new_primary.client).read_checkpoint().totals.exposures
            == 2
        )


@pytest.mark.parametrize("credentials", ["", "limited:secret@"], ids=["info", "no_info"])
def test_no_connection_keeps_reading_the_old_primary(start_server, credentials):
    old_primary, new_primary = start_server(RedisServer), start_server(RedisServer)
    for server, name in ((old_primary, "old"), (new_primary, "new")):
        server.client.execute_command(CREATE_RESTRICTED_USER)
        server.client.set("name", name)
    with TcpProxy(old_primary.port) as proxy:
        client = Store.from_url(f"redis://{credentials}127.0.0.1:{proxy.port}", "unbait").redis
        pool = client.connection_pool
        connections = [pool.get_connection() for _ in range(3)]
        proxy.target_port = new_primary.port
        if not credentials:
            connections.insert(0, pool.get_connection())  # Reaches the new primary before a write fails.
        for connection in connections:
            pool.release(connection)
        if credentials:
            old_primary.client.replicaof("127.0.0.1", reserve_port())
            with pytest.raises(redis.ReadOnlyError):
                client.set("name", "written")
        for _ in connections:
            assert client.get("name") == b"new"
            pool.get_connection()  # The next read must use another connection.


@pytest.mark.parametrize("credentials", ["", "limited:secret@"], ids=["info", "no_info"])
def test_redis_6_is_refused_by_version(start_server, credentials):
    server = start_server(RedisServer)
    server.client.execute_command(CREATE_RESTRICTED_USER)
    actual_version = server.client.info("server")["redis_version"]
    old_version = "6.0." + "9" * (len(actual_version) - 4)  # The reply must keep its length.
    with (
        TcpProxy(server.port) as proxy,
        pytest.raises(UserError, match=re.escape(f"Redis {old_version} is too old")),
    ):
        proxy.rewrite_reply = lambda data: data.replace(actual_version.encode(), old_version.encode())
        check_startup(f"redis://{credentials}127.0.0.1:{proxy.port}")
    assert server.client.dbsize() == 0


def test_hidden_eviction_policy_must_be_declared(start_server):
    server = start_server(RedisServer, "--maxmemory-policy", "allkeys-lru")
    server.client.execute_command(CREATE_RESTRICTED_USER)
    url = f"redis://limited:secret@127.0.0.1:{server.port}"
    with pytest.raises(UserError, match="redis_maxmemory_policy"):
        check_startup(url)
    result = run_unbait("doctor", "--redis", url, "--port", reserve_port(), timeout=60)
    assert (result.returncode, "hides its maxmemory-policy" in result.stdout) == (1, True)
    assert check_startup(url, redis_maxmemory_policy="noeviction") == url

    server.client.execute_command("ACL SETUSER limited +config|get")
    with pytest.raises(UserError, match="allkeys-lru"):  # The reported policy overrides the setting.
        check_startup(url, redis_maxmemory_policy="noeviction")

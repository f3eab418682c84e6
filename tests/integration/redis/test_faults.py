"""Counting on a real Redis that loses replies, runs out of memory, loses writes or is shared."""

import pytest
import redis

from tests.support.daemon import run_unbait
from tests.support.events import (
    encode_events,
    generate_events,
    make_impression,
    recount_events,
    recount_totals,
)
from tests.support.ports import reserve_port
from tests.support.proxy import TcpProxy
from tests.support.servers import RedisServer
from tests.support.state import drain_log, make_consumer, read_stored_counts
from tests.support.waiting import wait_until
from unbait.stream.log.interface import LogUnavailable
from unbait.stream.log.redis_log import RedisLog
from unbait.stream.storage.connection import connect_redis
from unbait.stream.storage.lease import Lease
from unbait.stream.storage.store import Store


def make_embedded_log(store):
    return RedisLog(store, 1 << 26, 3600, 1 << 28)


def test_commit_with_lost_reply_is_counted_once(redis_server, real_store):
    with TcpProxy(redis_server.port) as proxy:
        store = Store(connect_redis(f"redis://127.0.0.1:{proxy.port}"), real_store.prefix)
        log = make_embedded_log(store)
        consumer = make_consumer(log, store)
        for _ in range(5):
            log.append(encode_events([make_impression("a")] * 10))
            proxy.drop_reply_to(b"EXEC")
            drain_log(log, store, consumer)
        assert proxy.dropped_reply_count == 5
    assert read_stored_counts(real_store) == {("default", "a"): (50, 0, 0)}


def test_flushed_scripts_are_reloaded(real_store):
    log = make_embedded_log(real_store)
    lease = Lease(real_store, "job")
    log.append([b"{}"])
    assert lease.acquire_or_renew()
    real_store.redis.script_flush()
    assert lease.acquire_or_renew()
    assert log.append([b"{}"]) == {"embedded": 2}


def test_full_memory_applies_no_partial_batch_and_counting_resumes(start_server):
    server, events = start_server(RedisServer), generate_events(2000)
    store = Store(server.client)
    log = make_embedded_log(store)
    consumer = make_consumer(log, store)
    log.append(encode_events(events))
    server.client.config_set("maxmemory", 1)
    with pytest.raises(redis.ResponseError, match="maxmemory"):
        consumer.process_batch()
    with pytest.raises(LogUnavailable, match="memory"):
        log.append([b"{}"])
    assert sorted(server.client.scan_iter()) == [b"unbait:log", b"unbait:log:end"]
    server.client.config_set("maxmemory", 0)
    drain_log(log, store, consumer)
    assert read_stored_counts(store) == recount_events(events)


def test_feedback_is_refused_while_commits_still_have_memory(start_server):
    store = Store(start_server(RedisServer, "--maxmemory", "16mb").client)
    log, records, sent_count = (
        make_embedded_log(store),
        encode_events([make_impression("a", note="x" * 500)] * 100),
        0,
    )
    with pytest.raises(LogUnavailable, match="memory"):
        while sent_count < 10**6:
            log.append(records)
            sent_count += len(records)
    checkpoint = drain_log(log, store)
    log.acknowledge(checkpoint.log.offsets)
    assert checkpoint.totals.exposures == sent_count
    assert log.append(records)


def test_counts_catch_up_from_kafka_after_restart_from_older_snapshot(start_server, start_daemon, broker):
    server, topic, events = start_server(RedisServer), broker.create_topic(), generate_events(400)
    daemon = start_daemon(redis=server.url, kafka=broker.address, topic=topic, group=topic)
    daemon.send_events(*events[:300])
    server.client.save()
    daemon.send_events(*events[300:])
    order = daemon.get_feed_order(by="wilson")

    server.kill()
    wait_until(lambda: "Redis" in daemon.http.get("/readyz").json().get("message", ""))
    assert daemon.get_feed_order(by="wilson") == order
    server.start()
    daemon.send_events(make_impression("last"))
    wait_until(
        lambda: daemon.wait_until_drained()["totals"] == recount_totals([*events, make_impression("last")])
    )
    assert read_stored_counts(Store(server.client)) == recount_events([*events, make_impression("last")])


def test_daemon_needs_only_documented_acl_and_leaves_other_keys_unchanged(start_server, start_daemon):
    server = start_server(RedisServer)
    server.client.set("foreign", "value")
    server.client.execute_command("ACL SETUSER limited on >secret ~mine:* +@all -@dangerous +info")
    daemon = start_daemon(redis=f"redis://limited:secret@127.0.0.1:{server.port}", prefix="mine")
    daemon.send_events(*generate_events(300))
    assert daemon.train_model()["promoted"]
    wait_until(lambda: server.client.exists("mine:feed:default"))
    assert [key for key in server.client.scan_iter() if not key.startswith(b"mine:")] == [b"foreign"]
    assert server.client.acl_log() == []
    assert (
        "secret"
        not in daemon.read_output() + daemon.http.get("/status").text + daemon.http.get("/metrics").text
    )


def test_evicting_policy_is_refused_at_startup(start_server):
    server = start_server(RedisServer, "--maxmemory-policy", "allkeys-lru")
    result = run_unbait("serve", "--redis", server.url, "--port", reserve_port(), timeout=60)
    assert (result.returncode, "maxmemory-policy allkeys-lru" in result.stderr) == (1, True)

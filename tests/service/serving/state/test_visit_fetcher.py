import asyncio
import signal
from contextlib import asynccontextmanager

import pytest

from tests.support.certificates import CertificateAuthority
from tests.support.events import make_interaction, make_ranking
from tests.support.ports import reserve_port
from tests.support.proxy import TcpProxy
from tests.support.servers import RedisServer
from tests.support.state import commit_events, make_committer
from unbait.service.serving.state.visit_fetcher import VisitFetcher
from unbait.stream.events.hashing import hash_id
from unbait.stream.storage.store import Store


@pytest.fixture
def server(start_server):
    return start_server(RedisServer)


@pytest.fixture
def own_store(server):
    store = Store(server.client)
    commit_events(make_committer(store), [make_interaction(f"i{n}", session=f"s{n}") for n in range(50)])
    return store


@asynccontextmanager
async def run_fetcher(store, timeout_seconds=10):
    fetcher = VisitFetcher(store, timeout_seconds)
    task = asyncio.create_task(fetcher.run())
    try:
        async with asyncio.timeout(20):
            yield fetcher
    finally:
        task.cancel()


async def fetch_clicks(fetcher, session):
    return (await fetcher.fetch_visitor("", session, with_clicks=True)).clicked_keys.tolist()


async def wait_for_clicks(fetcher, session):
    while not (clicks := await fetch_clicks(fetcher, session)):
        await asyncio.sleep(0.01)
    return clicks


def test_concurrent_requests_share_one_command_and_get_their_own_histories(own_store):
    # The reply is larger than the socket's buffers.
    rankings = [make_ranking(n, list(range(700)), session=f"s{n}") for n in range(50)]
    commit_events(make_committer(own_store), rankings)

    async def fetch_all():
        async with run_fetcher(own_store) as fetcher:
            await fetch_clicks(fetcher, "s0")
            own_store.redis.config_resetstat()
            tasks = [asyncio.create_task(fetch_clicks(fetcher, f"s{n}")) for n in range(50)]
            await asyncio.sleep(0)
            tasks[0].cancel()
            return await asyncio.gather(*tasks[1:])

    assert asyncio.run(fetch_all()) == [[hash_id(f"i{n}")] for n in range(1, 50)]
    assert own_store.redis.info("commandstats")["cmdstat_mget"]["calls"] == 1


def test_hung_redis_gives_no_history_until_it_resumes(server, own_store):
    async def fetch_during_hang():
        async with run_fetcher(own_store, timeout_seconds=0.1) as fetcher:
            await wait_for_clicks(fetcher, "s1")
            server.process.send_signal(signal.SIGSTOP)
            try:
                assert await fetch_clicks(fetcher, "s1") == []
                # A later request completes without suspending.
                with pytest.raises(StopIteration):
                    fetch_clicks(fetcher, "s1").send(None)
            finally:
                server.process.send_signal(signal.SIGCONT)
            assert await wait_for_clicks(fetcher, "s2") == [hash_id("i2")]

    asyncio.run(fetch_during_hang())


def test_connection_closed_while_idle_loses_no_request(own_store):
    async def fetch_after_close():
        async with run_fetcher(own_store) as fetcher:
            await fetch_clicks(fetcher, "s1")
            own_store.redis.client_kill_filter(_type="normal")
            await asyncio.sleep(0.01)  # lets the event loop poll the socket
            return await fetch_clicks(fetcher, "s1")

    assert asyncio.run(fetch_after_close()) == [hash_id("i1")]


def test_stopped_redis_gives_no_history(server, own_store):
    async def fetch_after_stop():
        async with run_fetcher(own_store) as fetcher:
            await fetch_clicks(fetcher, "s1")
            server.kill()
            return [await fetch_clicks(fetcher, "s1") for _ in range(3)]

    assert asyncio.run(fetch_after_stop()) == [[], [], []]


def test_reply_of_many_tls_records_is_read_whole(start_server, tmp_path):
    certificate_file, key_file = CertificateAuthority(tmp_path).issue_certificate("redis")
    files = "--tls-cert-file", certificate_file, "--tls-key-file", key_file
    start_server(RedisServer, "--tls-port", port := reserve_port(), *files, "--tls-auth-clients", "no")
    store = Store.from_url(f"rediss://127.0.0.1:{port}?ssl_cert_reqs=none", "unbait")
    events = [make_ranking("r", list(range(700)), session="s"), make_interaction("a", session="s")]
    commit_events(make_committer(store), events)

    async def fetch_repeatedly():
        async with run_fetcher(store) as fetcher:
            return await asyncio.gather(*(fetch_clicks(fetcher, "s") for _ in range(50)))

    assert asyncio.run(fetch_repeatedly()) == [[hash_id("a")]] * 50


def test_reads_follow_a_failover_behind_one_address(start_server, server, own_store):
    old_primary = start_server(RedisServer)

    async def fetch_across_failover(proxy):
        store = Store.from_url(f"redis://127.0.0.1:{proxy.port}", own_store.prefix)
        async with run_fetcher(store) as fetcher:
            assert await fetch_clicks(fetcher, "s1") == []
            proxy.target_port = server.port
            store.read_checkpoint()  # Another connection reaches the new primary.
            return await fetch_clicks(fetcher, "s1")

    with TcpProxy(old_primary.port) as proxy:
        assert asyncio.run(fetch_across_failover(proxy)) == [hash_id("i1")]

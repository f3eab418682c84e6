"""`unbait.client.Client` against a running daemon."""

import json
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.daemon import Daemon
from tests.support.events import make_impression
from tests.support.ports import reserve_port
from tests.support.servers import REPOSITORY_ROOT
from tests.support.waiting import wait_until
from unbait.client import BufferFull, Client, Refused, Unavailable, UnbaitError, Undelivered

KEY = "the-key-of-this-test"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("client"), admin_keys=KEY) as daemon:
        yield daemon


@pytest.fixture
def proxy(daemon):
    """Forwards batches to the daemon. Each of `faults` replaces or drops a response, after the write."""

    class FaultyProxyHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.batches.append((time.monotonic(), body.count(b"\n") + 1))
            reply = daemon.http.post(self.path, content=body)
            if (status := server.faults.pop(0) if server.faults else reply.status_code) != "dropped":
                self.send_response(status)
                self.send_header("Retry-After", "1")
                self.end_headers()
                self.wfile.write(reply.content)

    with HTTPServer(("127.0.0.1", 0), FaultyProxyHandler) as server:
        server.faults, server.batches, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def get_counts(daemon, item):
    daemon.wait_until_drained()
    return tuple(daemon.get_item(item)[total] for total in ("exposures", "clicks", "satisfied"))


def test_docs_example_runs_without_heavy_imports(daemon):
    [example] = re.findall(
        r"```python\n(.*?)```", (REPOSITORY_ROOT / "docs/client.md").read_text(), re.DOTALL
    )
    example = example.replace('"http://127.0.0.1:8080"', f"{daemon.url!r}, {KEY!r}")
    import_check = (
        "import sys; assert not {'torch', 'kafka', 'confluent_kafka', 'redis'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-P", "-c", example + import_check], check=True)
    assert (get_counts(daemon, "a1"), get_counts(daemon, "a2")) == ((1, 1, 1), (1, 0, 0))
    with Client(daemon.url, KEY) as client:
        assert [entry.item for entry in client.feed(n=100, explore=False).items] == daemon.get_feed_order(
            n=100
        )
        with pytest.raises(Refused, match="no feed 'a/b'"):
            client.feed("a/b")


def test_threads_share_batches(daemon, proxy):
    with Client(proxy.url, batch_size=100, linger=60) as client, ThreadPoolExecutor(4) as pool:
        list(pool.map(client.send, [make_impression("batched")] * 250))
    assert [size for _, size in proxy.batches] == [100, 100, 50]
    assert get_counts(daemon, "batched") == (250, 0, 0)


def test_partial_batch_is_sent_after_linger(proxy):
    with Client(proxy.url, linger=0.01) as client:
        client.send(make_impression("lingering"))
        assert wait_until(lambda: proxy.batches, 10)


def test_retries_count_once_and_honour_retry_after(daemon, proxy):
    proxy.faults += ["dropped", 429, 503]
    with Client(proxy.url, linger=60, timeout=60) as client:
        client.send(make_impression("resent", id=None))
        client.send(make_impression("resent", id=""))
    times = [arrival_time for arrival_time, _ in proxy.batches]
    assert len(times) == 4 and times[2] - times[1] >= 1 and times[3] - times[2] >= 1
    assert get_counts(daemon, "resent") == (2, 0, 0)


def test_invalid_event_is_reported_once_and_valid_events_count(daemon):
    with Client(daemon.url, KEY) as client:
        for event in (
            make_impression("valid"),
            make_impression("bad", timestamp="yesterday"),
            make_impression("valid"),
        ):
            client.send(event)
        with pytest.raises(Undelivered, match="not a time") as error:
            client.flush()
    assert [failure.event["item"] for failure in error.value.failures] == ["bad"]
    assert get_counts(daemon, "valid") == (2, 0, 0)


def test_invalid_key_raises_undelivered(daemon):
    with pytest.raises(Undelivered, match="401: send a valid API key"), Client(daemon.url, "wrong") as client:
        client.send(make_impression("a"))


def test_outage_fills_buffer_and_loses_no_event(daemon):
    client, queued_count = Client(f"http://127.0.0.1:{reserve_port()}", buffer_bytes=1000, timeout=0.1), 0
    with pytest.raises(BufferFull):
        while queued_count < 100:
            client.send(make_impression("buffered"))
            queued_count += 1
    with pytest.raises(Unavailable, match="still pending"):
        client.flush()
    with pytest.raises(Undelivered) as error:
        client.close()
    with pytest.raises(UnbaitError, match="closed"):
        client.send(make_impression("buffered"))
    with Client(daemon.url, KEY) as client:
        for failure in [*error.value.failures] * 2:
            client.send(failure.event)
    assert get_counts(daemon, "buffered") == (queued_count, 0, 0)


def test_events_are_flushed_at_exit(daemon):
    event = json.dumps(make_impression("unflushed"))
    program = f"from unbait.client import Client; Client({daemon.url!r}, {KEY!r}, linger=60).send({event})"
    subprocess.run([sys.executable, "-P", "-c", program], check=True)
    assert get_counts(daemon, "unflushed") == (1, 0, 0)

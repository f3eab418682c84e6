"""Clients that stall while they upload, or while they read a stream."""

import socket
import threading
from contextlib import ExitStack

import httpx

from tests.support.events import make_impression
from tests.support.waiting import wait_until


def open_request(stack, daemon, request_head):
    connection = stack.enter_context(socket.create_connection(("127.0.0.1", daemon.port), timeout=30))
    connection.sendall(f"{request_head}\r\nHost: localhost\r\n\r\n".encode())
    return connection


def read_status(connection):
    return int(connection.recv(12).split()[1])


def test_stalled_uploads_time_out_and_an_idle_stream_gets_keep_alives(daemon):
    """Both take ten seconds, so they share the wait."""
    daemon.send_events(make_impression("a", feed="idle"), make_impression("a", feed="busy"))
    with ExitStack() as stack:
        stream = stack.enter_context(daemon.http.stream("GET", "/feeds/idle/stream", timeout=30))
        stalled = [
            open_request(stack, daemon, f"POST {path} HTTP/1.1\r\nContent-Length: {length}")
            for path, length in [("/feedback", 64 << 20)] * 4 + [("/rank/idle", 100)]
        ]
        stop, statuses = threading.Event(), set()

        def send_traffic():
            while not stop.wait(0.2):
                statuses.add(
                    daemon.http.post("/feedback", json=make_impression("a", feed="busy")).status_code
                )

        (sender := threading.Thread(target=send_traffic)).start()
        stack.callback(sender.join)
        stack.callback(stop.set)
        assert any(line.startswith(":") for line in stream.iter_lines())
        assert [read_status(connection) for connection in stalled] == [408] * 5
    assert statuses == {200}


def test_stalled_uploads_are_evicted_when_other_uploads_need_memory(daemon):
    with ExitStack() as stack:
        for _ in range(4):
            connection = open_request(stack, daemon, f"POST /feedback HTTP/1.1\r\nContent-Length: {64 << 20}")
            connection.sendall(b" " * ((64 << 20) - 1))
        assert daemon.http.post("/feedback", json=make_impression("a")).status_code == 200
        events = [make_impression("a", note="x" * 500_000)] * 2
        wait_until(lambda: daemon.http.post("/feedback", json=events).is_success, 8, httpx.TransportError)


def test_large_streams_are_limited_and_small_ones_are_still_served(daemon):
    request_head = "GET /feeds/default/stream?n=10000&explain=true HTTP/1.1"
    with ExitStack() as stack:
        assert [read_status(open_request(stack, daemon, request_head)) for _ in range(6)] == [200] * 5 + [429]
        assert "500,000" in daemon.http.get("/feeds/default/stream?n=2000").json()["message"]
        assert read_status(open_request(stack, daemon, "GET /feeds/default/stream HTTP/1.1")) == 200
    with ExitStack() as stack:
        wait_until(lambda: read_status(open_request(stack, daemon, request_head)) == 200, 10)

"""An HTTP load generator on bare sockets, whose overhead is low enough that the server is the bottleneck."""

import gc
import re
import select
import socket
import time
from itertools import cycle

import numpy as np

_HEADER_PATTERN = re.compile(rb"content-length: (\d+)\r\n(?:.*\r\n)*?\r\n")


def build_request(path, body=None):
    request_line = f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nHost: localhost\r\n"
    return f"{request_line}Content-Length: {len(body or b'')}\r\n\r\n".encode() + (body or b"")


def _parse_body(reply):
    """Return the body of `reply`, or None while it is incomplete."""
    if (header := _HEADER_PATTERN.search(reply)) and len(reply) == header.end() + int(header[1]):
        assert reply.startswith(b"HTTP/1.1 200"), reply
        return reply[header.end() :]
    return None


def send_request(connection, request):
    connection.sendall(request)
    reply = bytearray()
    while (body := _parse_body(reply)) is None:
        reply += connection.recv(1 << 16)
    return body


def generate_load(port, requests, seconds, rate=None, connection_count=16):
    """Return each request's latency in seconds. At a fixed `rate`, latency starts at the due time."""
    sockets = [socket.create_connection(("127.0.0.1", port)) for _ in range(connection_count)]
    idle, in_flight, delays, request_cycle = list(sockets), {}, [], cycle(requests)
    gc.freeze()  # Otherwise garbage collection in this process would count as server latency.
    start_time, sent_count = time.perf_counter(), 0
    while (now := time.perf_counter()) < start_time + seconds:
        while idle and (due_time := start_time + sent_count / rate if rate else now) <= now:
            idle[-1].sendall(next(request_cycle))
            in_flight[idle.pop()], sent_count = (due_time, bytearray()), sent_count + 1
        for ready in select.select(in_flight, (), (), max(due_time - time.perf_counter(), 0) if idle else 1)[
            0
        ]:
            request_time, reply = in_flight[ready]
            reply += ready.recv(1 << 16)
            if _parse_body(reply) is not None:
                delays.append(time.perf_counter() - request_time)
                del in_flight[ready]
                idle.append(ready)
    for connection in sockets:
        connection.close()
    return np.array(delays)

"""`HttpTransport` against a server with scripted responses."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from unbait.client import Refused, Unavailable
from unbait.client.transport import HttpReply, HttpTransport, RetryPolicy


@pytest.fixture
def responses():
    """Each is a status code, a body and a `Retry-After` value. A status code of None drops the connection."""
    return []


@pytest.fixture
def transport(responses):
    class ScriptedHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            status_code, body, retry_after = responses.pop(0)
            if status_code:
                self.send_response_only(status_code)
                self.send_header("Retry-After", retry_after)
                self.end_headers()
                self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), ScriptedHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        with HttpTransport(f"http://127.0.0.1:{server.server_port}", None, 10, trust_env=False) as transport:
            yield transport
        server.shutdown()


def test_retry_policy_repeats_only_its_statuses(transport, responses):
    responses += [(429, b"{}", 0), (429, b"{}", 0), (503, b'{"message":"down"}', 0), (200, b"{}", 0)]
    assert transport.request("GET", "/", retry=RetryPolicy((429,))) == HttpReply(503, {"message": "down"}, 0)


def test_retry_policy_waits_for_retry_after_and_returns_last_reply_at_timeout(transport, responses):
    responses += [(429, b'{"attempt":%d}' % attempt, 1) for attempt in range(1, 4)]
    assert transport.request("GET", "/", retry=RetryPolicy((429,), timeout=0.9)).body == {"attempt": 2}


@pytest.mark.parametrize(
    ("response", "required_key", "error_type", "message"),
    [
        ((None, b"", 0), None, Unavailable, "no response"),
        ((408, b'{"message":"stalled"}', 0), None, Unavailable, "408: stalled"),
        ((502, b"<html>", 0), None, Unavailable, "502: the reply is not from unbait"),
        ((404, b'{"message":"no feed"}', 0), None, Refused, "404: no feed"),
        ((200, b"[]", 0), None, Refused, "200: the reply is not from unbait"),
        ((200, b"{}", 0), "items", Refused, "200: the reply is not from unbait"),
    ],
)
def test_failure_is_transient_or_permanent(transport, responses, response, required_key, error_type, message):
    responses.append(response)
    with pytest.raises(error_type, match=message):
        transport.request_json("GET", "/", required_key=required_key)


def test_error_reply_with_required_key_is_returned(transport, responses):
    responses.append((400, b'{"rejected":[]}', 0))
    assert transport.request_json("GET", "/", required_key="rejected") == {"rejected": []}


@pytest.mark.parametrize("url", ["localhost:8080", "http://localhost:port"])
def test_invalid_url_raises_value_error(url):
    with pytest.raises(ValueError, match="the URL"):
        HttpTransport(url, None, 1)

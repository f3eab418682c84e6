"""API keys, origins and hosts on a running daemon. tests/service/api checks the scope of every route."""

import httpx
import pytest

from tests.support.daemon import Daemon
from tests.support.events import make_impression

KEYS = {"read": "reader-key", "write": "writer-key", "admin": "admin-key"}


@pytest.fixture(scope="module")
def keyed_daemon(tmp_path_factory):
    keys = {f"{scope}_keys": key for scope, key in KEYS.items()}
    directory = tmp_path_factory.mktemp("keyed")
    with Daemon(directory, allow_origins="https://ours.example", log_level="debug", **keys) as daemon:
        yield daemon


@pytest.mark.parametrize(
    ("method", "path", "scope"),
    [
        ("GET", "/feeds/default", "read"),
        ("POST", "/rank/default", "read"),
        ("GET", "/status", "read"),
        ("GET", "/metrics", "read"),
        ("POST", "/feedback", "write"),
        ("GET", "/rejects", "admin"),
        ("GET", "/served", "admin"),
        ("POST", "/rollback", "admin"),
        ("DELETE", "/users/u", "admin"),
    ],
)
def test_route_requires_its_scope(keyed_daemon, method, path, scope):
    def get_status(key):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return httpx.request(method, keyed_daemon.url + path, headers=headers, trust_env=False).status_code

    assert (get_status(None), get_status("wrong")) == (401, 401)
    assert {name for name, key in KEYS.items() if get_status(key) != 403} == {scope, "admin"}


def test_readiness_needs_no_key_and_keys_are_never_exposed(keyed_daemon, run_cli, tmp_path):
    assert httpx.get(f"{keyed_daemon.url}/readyz", trust_env=False).status_code == 200
    (tmp_path / "a.csv").write_text("item,exposures,clicks\na,2,1\n")
    arguments = "replay", tmp_path / "a.csv", "--url", keyed_daemon.url
    assert "401" in run_cli(*arguments, status=1)
    run_cli(*arguments, "--api-key", KEYS["write"])
    output = (
        keyed_daemon.read_output()
        + keyed_daemon.http.get("/status").text
        + keyed_daemon.http.get("/metrics").text
    )
    assert "-key" not in output


def test_cross_origin_reads_and_writes_are_denied(shared_daemon, feed):
    for origin in ("https://elsewhere.example", "null", "http://127.0.0.1:1"):
        headers = {"Origin": origin}
        assert (
            shared_daemon.http.post(
                "/feedback", json=make_impression("a", feed=feed), headers=headers
            ).status_code
            == 403
        )
        assert shared_daemon.http.get("/status", headers=headers).status_code == 403
    assert shared_daemon.http.get("/status", headers={"Origin": shared_daemon.url}).status_code == 200
    assert feed not in shared_daemon.wait_until_drained()["feeds"]


def test_unknown_host_is_denied_without_keys(shared_daemon):
    statuses = [
        shared_daemon.http.get("/status", headers={"Host": host}).status_code
        for host in ("a.example", "localhost")
    ]
    assert statuses == [403, 200]


def test_allowed_origin_gets_preflight_and_cors_header(keyed_daemon):
    origin = {"Origin": "https://ours.example"}
    preflight_headers = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    assert (
        httpx.options(
            f"{keyed_daemon.url}/feedback", headers=origin | preflight_headers, trust_env=False
        ).status_code
        == 200
    )
    response = keyed_daemon.http.get("/feeds/default", headers=origin)
    assert (response.status_code, response.headers["Access-Control-Allow-Origin"]) == (200, origin["Origin"])


def test_origin_check_uses_headers_that_survive_a_proxy(shared_daemon):
    def get_status(path, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return shared_daemon.http.get(path, headers={"Origin": "https://news.example"} | headers).status_code

    assert get_status("/status", Sec_Fetch_Site="same-origin") == 200
    assert get_status("/status", X_Forwarded_Host="news.example") == 200
    assert get_status("/status", X_Forwarded_Host="other.example") == 403
    assert get_status("/status", Sec_Fetch_Site="same-site", X_Requested_With="unbait") == 403
    assert get_status("/static/app.js", Sec_Fetch_Site="cross-site") == 403
    assert get_status("/status", Sec_Fetch_Site="same-origin", Host="news.example") == 403

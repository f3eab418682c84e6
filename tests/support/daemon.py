"""Runs `unbait serve` as a child process, with an HTTP client for it."""

import subprocess
import sys
from urllib.parse import quote

import httpx
import psutil

from unbait.service.runtime.managed_redis import find_managed_redis_url
from unbait.stream.storage.connection import connect_redis
from unbait.stream.storage.store import Store

from .servers import ServerProcess
from .waiting import wait_until

UNBAIT_COMMAND = [sys.executable, "-P", "-m", "unbait.service"]


def run_unbait(*arguments, **options):
    """Run a command to completion, and capture its output. `options` go to `subprocess.run`."""
    return subprocess.run([*UNBAIT_COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)


def to_cli_flags(**settings):
    return [
        argument for name, value in settings.items() for argument in (f"--{name.replace('_', '-')}", value)
    ]


class Daemon(ServerProcess):
    def __init__(self, directory, **settings):
        super().__init__(directory)
        self.settings, self.environment = {"train_every": 0, **settings}, {}
        self.url = f"http://127.0.0.1:{self.port}"
        admin_key = str(settings.get("admin_keys", "")).partition(",")[0]
        headers = {"Authorization": f"Bearer {admin_key}"} if admin_key else {}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=200, trust_env=False)

    def start_without_waiting(self):
        self.spawn_process(
            [*UNBAIT_COMMAND, "serve", *to_cli_flags(port=self.port, **self.settings)], **self.environment
        )

    def start(self):
        self.start_without_waiting()
        return self.wait_until_ready(lambda: self.http.get("/healthz").is_success, httpx.TransportError)

    def __exit__(self, *_):
        children = self.list_children()
        self.kill()
        wait_until(lambda: not any(map(is_alive, children)))
        self.http.close()

    def list_children(self):
        is_running = self.process.poll() is None
        return psutil.Process(self.process.pid).children(recursive=True) if is_running else []

    def find_worker(self, name):
        """Wait for the descendant process `name`: consumer, reader, trainer or redis."""

        def has_name(child):
            return child.name().startswith((name, "valkey")) if name == "redis" else name in child.cmdline()

        return wait_until(
            lambda: next(filter(has_name, self.list_children()), None), ignored_errors=psutil.Error
        )

    def open_store(self):
        """Connect to the daemon's managed Redis."""
        data_directory = self.directory / self.settings.get("data_dir", "unbait-data")
        return Store(connect_redis(find_managed_redis_url(data_directory)))

    def get_json(self, path, **params):
        return self.http.get(path, params=params).raise_for_status().json()

    def send_events(self, *events):
        """Returns once `events` are counted and visible in every route."""
        response = self.http.post("/feedback", params={"wait": True}, json=events)
        assert response.status_code == 200, response.text

    def get_item(self, id, feed="default"):
        return self.get_json(f"/feeds/{quote(feed, safe='')}/items/{quote(id, safe='')}")

    def get_feed_order(self, feed="default", **params):
        reply = self.get_json(f"/feeds/{quote(feed, safe='')}", explore=False, **params)
        return [entry["item"] for entry in reply["items"]]

    def train_model(self):
        return self.http.post("/train").raise_for_status().json()

    def wait_until_drained(self, timeout=120):
        """Return `/status` once the lag is 0."""
        return wait_until(lambda: (status := self.get_json("/status"))["lag"] == 0 and status, timeout)


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False

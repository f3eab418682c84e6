"""A shared installation with two API processes, and capacity for two feeds besides `default`."""

import secrets

import pytest

from tests.support.daemon import Daemon, run_unbait, to_cli_flags
from tests.support.waiting import wait_until

MAX_FEEDS = 3


@pytest.fixture(scope="package")
def installation(tmp_path_factory, redis_server):
    store_settings = {"redis": redis_server.url, "prefix": f"intake-{secrets.token_hex(4)}"}
    with (
        Daemon(tmp_path_factory.mktemp("primary"), max_feeds=MAX_FEEDS, **store_settings) as primary,
        Daemon(
            tmp_path_factory.mktemp("secondary"), max_feeds=MAX_FEEDS, role="api", **store_settings
        ) as secondary,
    ):
        yield primary, secondary


@pytest.fixture
def daemon(installation):
    yield installation[0]
    delete_named_feeds(installation[0])
    wait_until(lambda: installation[1].get_json("/feeds")["feeds"] == ["default"], 10)


@pytest.fixture
def secondary(installation, daemon):
    return installation[1]


@pytest.fixture
def paused_consumer(daemon):
    """The consumer's process, suspended until the test resumes it."""
    consumer = daemon.find_worker("consumer")
    consumer.suspend()
    yield consumer
    consumer.resume()


def delete_named_feeds(daemon):
    for feed in set(daemon.wait_until_drained()["feeds"]) - {"default"}:
        daemon.http.delete(f"/feeds/{feed}").raise_for_status()


def run_command(daemon, *arguments):
    """Run a command with the settings that locate the daemon's state and log."""
    names = {"redis", "prefix", "kafka", "topic"} & daemon.settings.keys()
    return run_unbait(
        *arguments, *to_cli_flags(**{name: daemon.settings[name] for name in names}), cwd=daemon.directory
    )


def get_totals(daemon, item, feed):
    response = daemon.get_item(item, feed)
    return response["exposures"], response["clicks"], response["satisfied"]


def make_fields(prefix, count):
    return {f"{prefix}{index}": index for index in range(count)}

import os
import secrets
import shutil
from contextlib import ExitStack, closing
from pathlib import Path

import fakeredis
import pytest
from hypothesis import HealthCheck, settings

from tests.support.daemon import Daemon
from tests.support.servers import KafkaBroker, RedisServer
from unbait.service.cli.main import main
from unbait.stream.log.kafka.log import KafkaLog
from unbait.stream.log.kafka.topic import KafkaTopic
from unbait.stream.log.redis_log import RedisLog
from unbait.stream.storage.store import Store

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

if "PYTEST_XDIST_WORKER" in os.environ:
    # A trainer lowers its own priority, so another worker's test could starve it until its lease expires.
    # At the lowest priority, all test processes get an equal share of the CPU.
    os.nice(19)


@pytest.fixture(scope="session")
def require_program():
    """A function that returns the first program found on PATH. With none it skips, or in CI fails."""

    def find_program(*programs):
        if result := next(filter(None, map(shutil.which, programs)), None):
            return result
        return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{programs[0]} is not installed")

    return find_program


@pytest.fixture(scope="session")
def public_data_directory():
    """The directory of public data sets."""
    if not (directory := os.environ.get("UNBAIT_TEST_DATA")):
        pytest.skip("set UNBAIT_TEST_DATA to the directory of public data sets")
    return Path(directory).absolute()


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    """Shared by the tests, each under its own prefix. A test that disrupts Redis starts its own."""
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def broker(tmp_path_factory, require_program):
    require_program("java")
    with KafkaBroker(tmp_path_factory.mktemp("kafka")) as server:
        yield server


@pytest.fixture
def real_store(redis_server):
    return Store(redis_server.client, f"test-{secrets.token_hex(4)}")


@pytest.fixture
def fake_store():
    return Store(fakeredis.FakeRedis(server=fakeredis.FakeServer(), protocol=2))


@pytest.fixture(params=["real_store", "fake_store"])
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def start_server(tmp_path):
    """A function that starts a server of the given class, which is stopped after the test."""
    with ExitStack() as stack:
        yield lambda server_class, *args, **options: stack.enter_context(
            server_class(tmp_path / secrets.token_hex(2), *args, **options)
        )


@pytest.fixture
def start_daemon(start_server):
    """Starts `unbait serve` with the given settings."""
    return lambda **settings: start_server(Daemon, **settings)


@pytest.fixture(params=["embedded", "kafka"])
def log_settings(request):
    """The settings that select each log back end."""
    if request.param == "embedded":
        return {}
    broker = request.getfixturevalue("broker")
    topic = broker.create_topic()
    return {"kafka": broker.address, "topic": topic, "group": topic, "ranking_topic": f"{topic}-rankings"}


@pytest.fixture(scope="session")
def shared_daemon(tmp_path_factory):
    """One daemon for the tests that use only their own feed and train no model."""
    with Daemon(tmp_path_factory.mktemp("shared"), max_feeds=1000) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def module_daemon(tmp_path_factory):
    """A daemon for tests that check whole lists. An item without `feeds` is in every feed of its daemon."""
    with Daemon(tmp_path_factory.mktemp("module")) as daemon:
        yield daemon


@pytest.fixture
def feed():
    return f"feed-{secrets.token_hex(4)}"


@pytest.fixture
def embedded_log(store):
    return RedisLog(store, retention_bytes=1 << 20, retention_seconds=3600, max_backlog_bytes=1 << 20)


@pytest.fixture
def topic(broker):
    return broker.create_topic()


@pytest.fixture
def kafka_log(broker, topic, client):
    with closing(KafkaLog(KafkaTopic(topic, {"bootstrap_servers": broker.address}), topic, client)) as log:
        yield log


@pytest.fixture
def run_cli(capsys, monkeypatch):
    """Runs a command in this process, which loads torch only once, and returns its stdout or stderr."""
    for name in [name for name in os.environ if name.startswith("UNBAIT_")]:
        monkeypatch.delenv(name)

    def run(*arguments, status=0):
        result = main(list(map(str, arguments)))
        output = capsys.readouterr()
        assert result == status, output.err
        return output.err if status else output.out

    return run

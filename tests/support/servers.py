"""Runs Redis and Kafka as child processes, on reserved ports."""

import os
import secrets
import struct
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil
import redis
from kafka import KafkaAdminClient, KafkaProducer
from kafka.errors import KafkaError

from unbait.service.runtime.managed_redis import find_redis_executable
from unbait.stream.storage.connection import connect_redis

from .ports import reserve_port
from .waiting import wait_until

REPOSITORY_ROOT = Path(__file__).parents[2]


class ServerProcess:
    """A process that can be stopped, killed and restarted with the same `directory` and port."""

    def __init__(self, directory):
        self.directory, self.port, self.process = Path(directory), reserve_port(), None
        self.directory.mkdir(parents=True, exist_ok=True)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()

    def spawn_process(self, command, **extra_environment):
        """The process inherits Python's ignored SIGXFSZ, so a write past RLIMIT_FSIZE does not kill it."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith("UNBAIT_")}
        with (self.directory / "output.log").open("a") as output_file:
            self.process = subprocess.Popen(
                list(map(str, command)),
                stdout=output_file,
                stderr=output_file,
                cwd=self.directory,
                env=environment | extra_environment,
                restore_signals=False,
            )

    def wait_until_ready(self, condition, ignored_errors):
        """Fails with the process's output if it exits before `condition` is true."""

        def is_ready():
            assert self.process.poll() is None, self.read_output()
            return condition()

        wait_until(is_ready, 120, ignored_errors)
        return self

    def read_output(self):
        return (self.directory / "output.log").read_text()

    def stop(self):
        """Send SIGTERM, and return the exit status."""
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


class RedisServer(ServerProcess):
    def __init__(self, directory, *options, executable=None):
        super().__init__(directory)
        self.options, self.executable = options, executable or find_redis_executable()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = connect_redis(self.url)

    def start(self):
        self.spawn_process(
            [self.executable, "--port", self.port, "--bind", "127.0.0.1", "--save", "", *self.options]
        )
        return self.wait_until_ready(self.client.ping, redis.ConnectionError)

    @contextmanager
    def fill_disk(self):
        """Writes to its files fail as on a full disk. Unlike a mount, this needs no privileges."""
        process = psutil.Process(self.process.pid)
        limits = process.rlimit(psutil.RLIMIT_FSIZE)
        process.rlimit(psutil.RLIMIT_FSIZE, (0, limits[1]))
        try:
            yield
        finally:
            process.rlimit(psutil.RLIMIT_FSIZE, limits)


class KafkaBroker(ServerProcess):
    def __init__(self, directory, *properties, **environment):
        super().__init__(directory)
        self.address = f"127.0.0.1:{self.port}"
        # A killed broker cannot register again until its session has expired.
        self.properties = ("broker.session.timeout.ms=4000", "broker.heartbeat.interval.ms=500", *properties)
        self.environment = {"CONTROLLER_PORT": str(reserve_port()), **environment}
        if "PYTEST_VERSION" in os.environ:
            # A test's broker exits before the optimizing compiler repays its CPU time. A benchmark needs it.
            self.environment.setdefault("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")

    def start(self):
        self.spawn_process(
            [REPOSITORY_ROOT / "deploy/kafka/broker.sh", self.port, self.directory, *self.properties],
            **self.environment,
        )

        def list_brokers():
            with self.create_admin_client() as admin:
                return admin.describe_cluster()["brokers"]

        return self.wait_until_ready(list_brokers, KafkaError)

    def truncate_partition(self, topic, partition, offset):
        """While the broker is down, drop the batch that holds `offset` and all later ones."""
        directory = self.directory / "data" / f"{topic}-{partition}"
        segment = max(directory.glob("*.log"))
        data, size = segment.read_bytes(), 0
        while size < len(data):
            base_offset, length, last_delta = struct.unpack_from(">qi11xi", data, size)
            if base_offset + last_delta >= offset:
                break
            size += 12 + length
        segment.write_bytes(data[:size])
        for derived_file in (*directory.glob("*index"), *directory.glob("*.snapshot")):
            derived_file.unlink()

    def create_admin_client(self):
        return KafkaAdminClient(bootstrap_servers=self.address, bootstrap_timeout_ms=2000)

    def create_producer(self, **options):
        return KafkaProducer(bootstrap_servers=self.address, **options)

    def create_topic(self, partitions=3, name=None, **configs):
        name = name or f"events-{secrets.token_hex(4)}"
        with self.create_admin_client() as admin:
            admin.create_topics(
                {name: {"num_partitions": partitions, "configs": configs}}, wait_for_metadata=True
            )
        return name

"""The servers and workers of a chaos run, and the faults to inject into them."""

import threading
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil
import redis

from tests.support.daemon import Daemon
from tests.support.proxy import TcpProxy
from tests.support.servers import RedisServer
from tests.support.waiting import wait_until
from unbait.service.runtime.retry import TRANSIENT_ERRORS
from unbait.stream.log.kafka.log import KafkaLog
from unbait.stream.log.kafka.topic import KafkaTopic
from unbait.stream.storage.store import Store

PAUSE_SECONDS = 8
"""Longer than the consumer group's session timeout."""
FAULT_WEIGHTS = {
    "kill_worker": 5,
    "kill_reader": 3,
    "pause_worker": 3,
    "restart_worker": 3,
    "restart_broker": 1,
    "restart_redis": 3,
    "fail_over_redis": 3,
    "close_connections": 6,
    "drop_commit_reply": 6,
    "fill_memory": 3,
    "truncate_partition": 1,
    "demote_primary": 3,
    "fill_disk": 2,
}
"""By name of a ChaosRig method, the relative frequency of that fault."""

_NEGATIVE_CONTROL_DIRECTORY = Path(__file__).with_name("without_offset_guard")


class ChaosRig(ExitStack):
    """Workers reach Redis through a proxy, which follows a failover as a load balancer would."""

    def __init__(self, directory, broker, rng, kafka_clients, has_offset_guard):
        super().__init__()
        self.directory, self.broker, self.rng = directory, broker, rng
        self.kafka_clients, self.has_offset_guard = kafka_clients, has_offset_guard
        self.resume_timers = []

    def start(self):
        self.topic = self.broker.create_topic(partitions=6)
        topic = KafkaTopic(self.topic, {"bootstrap_servers": self.broker.address})
        self.log = self.enter_context(closing(KafkaLog(topic, None)))
        self.primary, self.replica = (
            self.enter_context(
                RedisServer(self.directory / name, "--appendonly", "yes", "--repl-diskless-sync-delay", 0)
            )
            for name in ("first", "second")
        )
        self._start_replication()
        self.proxy = self.enter_context(TcpProxy(self.primary.port))
        self.workers = [self.enter_context(self._create_worker(index)) for index in range(3)]

    @property
    def store(self):
        return Store(self.primary.client)

    def wait_until_drained(self):
        wait_until(
            lambda: self.log.get_lag(self.store.read_checkpoint().log.offsets) == 0,
            180,
            ignored_errors=TRANSIENT_ERRORS,
        )

    def kill_worker(self):
        with suppress(psutil.NoSuchProcess):
            self.rng.choice(self.workers).find_worker("consumer").kill()

    def kill_reader(self):
        with suppress(psutil.NoSuchProcess):
            reader = self.rng.choice(self.workers).find_worker("reader")
            self.rng.choice([reader, *reader.children()]).kill()  # or one of its decoders

    def pause_worker(self):
        """Other faults are injected while it is suspended."""
        process = self.rng.choice(self.workers).find_worker("consumer")

        def resume_process():
            with suppress(psutil.NoSuchProcess):
                process.resume()

        with suppress(psutil.NoSuchProcess):
            process.suspend()
        (timer := threading.Timer(PAUSE_SECONDS, resume_process)).start()
        self.resume_timers.append(timer)

    def restart_worker(self):
        """Causes two rebalances."""
        worker = self.rng.choice(self.workers)
        worker.stop()
        worker.start()

    def restart_broker(self):
        self.broker.kill()
        self.broker.start()

    def restart_redis(self):
        self.primary.kill()
        self.primary.start()

    def fail_over_redis(self):
        """The replica is promoted before the primary is killed, so the latest commits are lost."""
        wait_until(self._is_replica_connected, ignored_errors=redis.RedisError)
        self.replica.client.replicaof("NO", "ONE")
        time.sleep(self.rng.uniform(0.1, 0.5))
        self.primary.kill()
        self.primary, self.replica = self.replica, self.primary
        self.proxy.target_port = self.primary.port
        self.replica.start()
        self._start_replication()

    def demote_primary(self):
        """A failover behind one address: the old primary keeps its connections, as a read-only replica."""
        wait_until(self._is_replica_connected, ignored_errors=redis.RedisError)
        self.replica.client.replicaof("NO", "ONE")
        time.sleep(self.rng.uniform(0.1, 0.5))
        self.primary, self.replica = self.replica, self.primary
        self.proxy.target_port = self.primary.port
        self._start_replication()

    def truncate_partition(self):
        """Only records whose counts have been replicated are lost, so the expected counts do not change."""
        self.wait_until_drained()
        primary_offset = self.primary.client.info("replication")["master_repl_offset"]
        wait_until(
            lambda: (
                self._is_replica_connected()
                and self.replica.client.info("replication")["master_repl_offset"] >= primary_offset
            )
        )
        end_offsets = self.log.get_end_offsets()
        partition = self.rng.choice(sorted(name for name, offset in end_offsets.items() if offset))
        self.broker.kill()
        self.broker.truncate_partition(
            self.topic,
            int(partition.rpartition("/")[2]),
            max(end_offsets[partition] - self.rng.randint(1, 500), 0),
        )
        self.broker.start()

    def fill_disk(self):
        with self.primary.fill_disk():
            wait_until(lambda: self.primary.client.info("persistence")["aof_last_write_status"] == "err")
            time.sleep(self.rng.uniform(0.2, 1))

    def close_connections(self):
        self.proxy.close_connections()

    def drop_commit_reply(self):
        self.proxy.drop_reply_to(b"EXEC")

    def fill_memory(self):
        self.primary.client.config_set("maxmemory", 1)
        time.sleep(self.rng.uniform(0.2, 1))
        self.primary.client.config_set("maxmemory", 0)

    def wait_until_workers_resume(self):
        for timer in self.resume_timers:
            timer.join()

    def _start_replication(self):
        self.replica.client.replicaof("127.0.0.1", self.primary.port)

    def _is_replica_connected(self):
        return self.replica.client.info("replication")["master_link_status"] == "up"

    def _create_worker(self, index):
        worker = Daemon(
            self.directory / f"worker{index}",
            role="consumer",
            redis=f"redis://127.0.0.1:{self.proxy.port}",
            kafka=self.broker.address,
            topic=self.topic,
            group=self.topic,
            kafka_client=self.kafka_clients[index % len(self.kafka_clients)],
            history_facts=100_000,
        )
        if not self.has_offset_guard:
            worker.environment = {"PYTHONPATH": str(_NEGATIVE_CONTROL_DIRECTORY)}
        return worker

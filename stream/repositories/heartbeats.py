"""Consumer heartbeats: expiring keys that tell `/readyz` which consumers are alive, and why one fails."""

import socket
from typing import NamedTuple

from unbait.stream.storage import keys
from unbait.stream.storage.store import Store

HEARTBEAT_INTERVAL_SECONDS = 1
HEARTBEAT_TIMEOUT_SECONDS = 8
_PROBLEM_TTL_SECONDS = 3 * HEARTBEAT_INTERVAL_SECONDS


class ConsumerReports(NamedTuple):
    local_problem: str | None
    """The problem of this daemon's consumer: empty if it is healthy, None if its heartbeat has expired."""
    any_alive: bool
    """Whether any consumer of the installation has a heartbeat."""
    problem: str | None
    """The latest problem that any consumer still reports."""


def write_heartbeat(store: Store, daemon_pid: int, problem: str) -> None:
    """Renew the heartbeat of the consumer whose parent is `daemon_pid`. An empty `problem` means healthy."""
    with store.redis.pipeline(transaction=False) as pipeline:
        pipeline.set(store.make_key(_make_local_key(daemon_pid)), problem, ex=HEARTBEAT_TIMEOUT_SECONDS)
        pipeline.set(store.make_key(keys.ANY_CONSUMER_HEARTBEAT), "", ex=HEARTBEAT_TIMEOUT_SECONDS)
        if problem:
            pipeline.set(store.make_key(keys.LAST_CONSUMER_PROBLEM), problem, ex=_PROBLEM_TTL_SECONDS)
        pipeline.execute()


def read_consumer_reports(store: Store, daemon_pid: int) -> ConsumerReports:
    """`daemon_pid` identifies the daemon on this host whose consumer is the local one."""
    names = _make_local_key(daemon_pid), keys.ANY_CONSUMER_HEARTBEAT, keys.LAST_CONSUMER_PROBLEM
    values = store.redis.mget([store.make_key(name) for name in names])
    local_problem, any_heartbeat, problem = (None if value is None else value.decode() for value in values)
    return ConsumerReports(local_problem, any_heartbeat is not None, problem)


def _make_local_key(daemon_pid: int) -> str:
    return keys.make_heartbeat_key(socket.gethostname(), daemon_pid)

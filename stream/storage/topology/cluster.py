"""Redis Cluster. All keys share one hash tag, so a client only has to follow the primary of one slot.

`redis.RedisCluster` finds that primary, and commands go over plain connections to it. Sending them through
RedisCluster takes 1.7 times the CPU for a commit, and its pipelines reject MGET and EVAL.
"""

import threading
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode
from redis.exceptions import MovedError, RedisClusterException
from redis.retry import Retry

from .failover import FailoverConnection

type NodeAddress = tuple[str, int]

_UNKNOWN_HOSTNAME = "?"
"""The endpoint of a node that should announce a host name and has none."""


class SlotLocator:
    """Finds the primary that serves the slot of `key`. It connects at the first lookup, not before."""

    def __init__(self, seeds: list[NodeAddress], key: str, client_options: dict[str, Any]) -> None:
        self._seeds, self._key = seeds, key
        # A retry lets RedisCluster start while the primary of another slot is down.
        self._client_options: dict[str, Any] = client_options | {"retry": Retry(NoBackoff(), 2)}
        self._cluster: redis.RedisCluster | None = None
        self._lock = threading.Lock()

    def find_primary(self) -> NodeAddress:
        """Query the cluster's current slot map."""
        try:
            node = self._refresh_topology().get_node_from_key(self._key)  # type: ignore[no-untyped-call]
        except (RedisClusterException, IndexError) as error:  # IndexError: no slot is assigned yet
            if isinstance(error.__cause__, redis.AuthenticationError):
                raise error.__cause__ from None
            raise redis.ConnectionError(f"no node of the cluster serves {self._key}: {error}") from error
        return node.host, node.port

    def _refresh_topology(self) -> redis.RedisCluster:
        with self._lock:
            if self._cluster is None:
                self._cluster = redis.RedisCluster(
                    startup_nodes=[ClusterNode(*seed) for seed in self._seeds],  # type: ignore[no-untyped-call]
                    dynamic_startup_nodes=False,  # The seeds stay valid if every node changes its address.
                    require_full_coverage=False,
                    address_remap=self._resolve_address,
                    **self._client_options,
                )
                return self._cluster
        self._cluster.nodes_manager.initialize()
        return self._cluster

    def _resolve_address(self, address: NodeAddress) -> NodeAddress:
        host, port = address
        return (self._seeds[0][0] if host == _UNKNOWN_HOSTNAME else host), port


class ClusterConnection(FailoverConnection):
    def __init__(self, locator: SlotLocator, **options: Any) -> None:
        super().__init__(**options)
        self._locator = locator

    def connect_check_health(self, check_health: bool = True, retry_socket_connect: bool = True) -> None:
        """Locate the slot's primary before each new connection. The parameters are redis-py's."""
        if not self.is_connected:
            self.host, self.port = self._locator.find_primary()
        super().connect_check_health(check_health, retry_socket_connect)

    def read_response(self, *args: Any, **options: Any) -> Any:
        try:
            return super().read_response(*args, **options)
        except MovedError as error:
            self._invalidate_pool()
            self.disconnect()  # type: ignore[no-untyped-call]
            raise redis.ConnectionError(f"the slot has moved: {error}") from None


class SecureClusterConnection(ClusterConnection, redis.SSLConnection):
    pass

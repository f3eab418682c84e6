"""Creates the Redis client for a URL: one server, Sentinel or Cluster."""

from typing import Any, cast
from urllib.parse import unquote, urlsplit

import hiredis
import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.exceptions import NoPermissionError, RedisClusterException
from redis.retry import Retry
from redis.sentinel import Sentinel, SentinelConnectionPool

from .client_types import RedisClient
from .topology.cluster import ClusterConnection, NodeAddress, SecureClusterConnection, SlotLocator
from .topology.failover import ServerGeneration, follow_failovers

REDIS_ERRORS = (redis.RedisError, RedisClusterException)
ACCESS_DENIED_ERRORS = (redis.AuthenticationError, NoPermissionError)
"""The REDIS_ERRORS that a retry cannot fix."""
LOADING_ERRORS = (redis.BusyLoadingError,)
"""The REDIS_ERRORS of a server that is loading its data from disk."""

_CLIENT_OPTIONS: dict[str, Any] = {
    "protocol": 2,
    "socket_timeout": 30,
    "socket_connect_timeout": 2,
    "retry": Retry(NoBackoff(), 0),
}
_DISCOVERY_TIMEOUT_SECONDS = 1
_DEFAULT_PORT, _DEFAULT_SENTINEL_PORT = 6379, 26379


class _HiredisPacker:
    """redis-py's packer runs Python code for each argument, and a commit has tens of thousands."""

    def pack(self, command: str, *arguments: Any) -> list[bytes]:
        return [hiredis.pack_command((*command.split(), *arguments))]  # type: ignore[arg-type]


def connect_redis(url: str, prefix: str = "") -> RedisClient:
    """Return a client that never resends a command, because only its caller knows whether that is safe.

    `url` is a redis-py URL, `redis+sentinel://HOST:PORT,…/NAME` or `redis+cluster://HOST:PORT,…`, each also
    with `rediss`. In a cluster, the client follows the primary that holds the keys under `prefix`.
    """
    parts = urlsplit(url)
    scheme, _, topology = parts.scheme.partition("+")
    if not topology:
        client = redis.Redis.from_url(url, command_packer=_HiredisPacker(), **_CLIENT_OPTIONS)
        follow_failovers(client.connection_pool)
        return cast(RedisClient, client)

    credentials, separator, hosts = parts.netloc.rpartition("@")
    options = _CLIENT_OPTIONS | parse_url(f"{scheme}://{credentials}{separator}?{parts.query}")  # type: ignore[no-untyped-call]
    use_tls = options.pop("connection_class", None) is not None
    if topology == "cluster":
        pool = _create_cluster_pool(hosts, prefix, use_tls, options)
    elif topology == "sentinel" and (service_name := unquote(parts.path.strip("/"))):
        pool = _create_sentinel_pool(hosts, service_name, use_tls, options)
    else:
        raise ValueError(f"the URL's scheme `{parts.scheme}` is unknown, or needs a service name as its path")
    return cast(RedisClient, redis.Redis.from_pool(pool))


def is_redis_answering(url: str) -> bool:
    """Whether the server at `url` answers PING. False while it is down or still loading its data."""
    try:
        with connect_redis(url) as client:
            return bool(client.ping())
    except redis.ConnectionError:
        return False


def add_hash_tag(url: str, prefix: str) -> str:
    """If `url` is a cluster's, make `prefix` a hash tag, so that one transaction can include every key."""
    return f"{{{prefix}}}" if urlsplit(url).scheme.endswith("+cluster") and "{" not in prefix else prefix


def _create_cluster_pool(
    hosts: str, prefix: str, use_tls: bool, options: dict[str, Any]
) -> redis.ConnectionPool:
    locator = SlotLocator(
        _parse_addresses(hosts, _DEFAULT_PORT), prefix, _get_discovery_options(options, use_tls)
    )
    return redis.ConnectionPool(
        connection_class=SecureClusterConnection if use_tls else ClusterConnection,
        command_packer=_HiredisPacker(),
        locator=locator,
        generation=ServerGeneration(),
        **options,
    )


def _create_sentinel_pool(
    hosts: str, service_name: str, use_tls: bool, options: dict[str, Any]
) -> redis.ConnectionPool:
    credentials = {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
    sentinel = Sentinel(
        _parse_addresses(hosts, _DEFAULT_SENTINEL_PORT),
        sentinel_kwargs=_get_discovery_options(options, use_tls) | credentials,
    )
    return SentinelConnectionPool(  # type: ignore[no-untyped-call]
        service_name, sentinel, ssl=use_tls, command_packer=_HiredisPacker(), **options
    )


def _get_discovery_options(options: dict[str, Any], use_tls: bool) -> dict[str, Any]:
    """The options of the client that queries a sentinel or a cluster node for the primary's address."""
    shared_options = {name: value for name, value in options.items() if name != "db"}
    return shared_options | {"ssl": use_tls, "socket_timeout": _DISCOVERY_TIMEOUT_SECONDS}


def _parse_addresses(hosts: str, default_port: int) -> list[NodeAddress]:
    urls = [urlsplit(f"//{host}") for host in hosts.split(",")]
    return [(url.hostname or "localhost", url.port or default_port) for url in urls]

"""Queries about the Redis server itself, and the requirements that it must meet before unbait writes to it.

An ACL or a hosted service can deny INFO and CONFIG, so each function states what it does without them.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from redis import ResponseError

from . import keys
from .checkpoint import IncompatibleStateError
from .store import Store

MIN_MAJOR_VERSION = 7
_PROBE_TTL_SECONDS = 2


@dataclass(frozen=True)
class RedisIdentity:
    product: str
    """Redis or Valkey."""
    version: str
    clock_time: float | None
    """The server's Unix time."""


@dataclass(frozen=True)
class RedisMemory:
    used_bytes: int
    used_human: str
    """`used_bytes` as Redis formats it, such as 1.05M."""
    max_bytes: int
    """`maxmemory`; 0 if there is no limit."""


@dataclass(frozen=True)
class RedisPersistence:
    last_write_failed: bool
    is_append_only: bool
    saves_snapshots: bool
    appendfsync: str | None
    """None if CONFIG GET is denied."""


def ping_server(store: Store) -> None:
    """Raise one of REDIS_ERRORS unless this user can read under the store's prefix."""
    store.redis.get(store.make_key(keys.CHECKPOINT))


def probe_write(store: Store) -> None:
    """Raise one of REDIS_ERRORS on a replica, a full disk or full memory.

    After a failover, the rejected write also makes the connection pool reconnect.
    """
    store.redis.set(store.make_key(keys.WRITE_PROBE), "", ex=_PROBE_TTL_SECONDS)


def read_identity(store: Store) -> RedisIdentity | None:
    """None if INFO is denied."""
    if not (info := _read_info(store, "server")):
        return None
    product = "valkey" if "valkey_version" in info else "redis"
    clock_time = info["server_time_usec"] / 1e6 if "server_time_usec" in info else None
    return RedisIdentity(product.title(), str(info[f"{product}_version"]), clock_time)


def read_memory(store: Store) -> RedisMemory | None:
    """None if INFO is denied."""
    if not (info := _read_info(store, "memory")):
        return None
    return RedisMemory(info["used_memory"], str(info["used_memory_human"]), info.get("maxmemory", 0))


def read_persistence(store: Store) -> RedisPersistence:
    """A flag that the server does not disclose is False."""
    info, config = _read_info(store, "persistence"), _read_config(store, "save", "appendfsync")
    return RedisPersistence(
        last_write_failed="err" in (info.get("aof_last_write_status"), info.get("rdb_last_bgsave_status")),
        is_append_only=bool(info.get("aof_enabled")),
        saves_snapshots=bool(config.get("save")),
        appendfsync=config.get("appendfsync"),
    )


def get_free_memory_ratio(store: Store, additional_bytes: int = 0) -> float:
    """The fraction of `maxmemory` that is free after storing `additional_bytes`.

    It is 1 if there is no limit or INFO is denied.
    """
    info = _read_info(store, "memory")
    if not info.get("maxmemory"):
        return 1.0
    used_bytes = info["used_memory"] - info.get("mem_not_counted_for_evict", 0)
    return float(1 - (used_bytes + additional_bytes) / info["maxmemory"])


def is_replica(store: Store) -> bool:
    """Whether the server of `store` is a replica. Falls back to HELLO if INFO is denied."""
    if role := _read_info(store, "replication").get("role"):
        return bool(role == "slave")
    return _read_hello_reply(store).get(b"role") == b"replica"


def is_cluster_node(store: Store) -> bool:
    """Whether the server of `store` is in cluster mode. Falls back to HELLO if INFO is denied."""
    if info := _read_info(store, "cluster"):
        return bool(info.get("cluster_enabled"))
    return _read_hello_reply(store).get(b"mode") == b"cluster"


def check_version(store: Store) -> None:
    """Raise IncompatibleStateError if the server is older than MIN_MAJOR_VERSION.

    Such a server would fail some commands of a commit and apply the others.
    """
    version = str(
        _read_info(store, "server").get("redis_version")
        or _read_hello_reply(store).get(b"version", b"").decode()
    )
    if not version:
        try:
            store.redis.xrange(store.make_key(keys.NEVER_WRITTEN), "(0-0", count=1)
            return
        except ResponseError:  # Exclusive ranges were added in 6.2.
            version = "6.0 or older"
    if int(version.partition(".")[0]) < MIN_MAJOR_VERSION:
        raise IncompatibleStateError(
            f"Redis {version} is too old: upgrade to Redis {MIN_MAJOR_VERSION} or later, or to Valkey"
        )


def check_eviction(store: Store, declared_policy: str | None) -> str:
    """Return the `maxmemory-policy`, or raise IncompatibleStateError if it is unknown or could evict state.

    `declared_policy` is used only if the server denies both INFO and CONFIG GET. `volatile-*` is safe,
    because only transient keys, such as leases, have an expiry.
    """
    policy = (
        _read_info(store, "memory").get("maxmemory_policy")
        or _read_config(store, "maxmemory-policy").get("maxmemory-policy")
        or declared_policy
    )
    if policy is None:
        raise IncompatibleStateError(
            "Redis hides its maxmemory-policy, and allkeys-* could drop counts: allow this user INFO,"
            " or check the policy yourself and set redis_maxmemory_policy to it"
        )
    if policy.startswith("allkeys"):
        raise IncompatibleStateError(
            f"Redis has maxmemory-policy {policy}, which could drop counts: set maxmemory-policy noeviction"
        )
    return str(policy)


def _read_info(store: Store, section: str) -> dict[str, Any]:
    """A section of INFO; empty if the server lacks or denies the command."""
    try:
        return dict(store.redis.info(section))
    except ResponseError:
        return {}


def _read_config(store: Store, *parameters: str) -> dict[str, Any]:
    """Empty if the server lacks or denies CONFIG GET."""
    config: dict[str, Any] = {}
    with suppress(ResponseError):
        for parameter in parameters:
            config.update(store.redis.execute_command("CONFIG GET", parameter))
    return config


def _read_hello_reply(store: Store) -> dict[bytes, Any]:
    """The reply to HELLO, which no ACL can deny. Empty before Redis 6."""
    try:
        reply = store.redis.execute_command("HELLO", 2)
    except ResponseError:
        return {}
    return dict(zip(reply[::2], reply[1::2], strict=True))

"""Checks that Redis is reachable, and configured so that it cannot lose counts."""

import time
from collections.abc import Iterator

from unbait.stream.events import limits
from unbait.stream.storage import server
from unbait.stream.storage.checkpoint import IncompatibleStateError
from unbait.stream.storage.store import Store

from .finding import Finding, make_problem

_MIN_FREE_MEMORY_RATIO = 0.25


def check_redis(store: Store, holds_log: bool, declared_policy: str | None = None) -> Iterator[Finding]:
    """Check the server behind `store`. Raise one of REDIS_ERRORS if it is unreachable.

    `holds_log` is true for the embedded log. `declared_policy` is the setting `redis_maxmemory_policy`.
    """
    try:
        store.read_checkpoint()
    except IncompatibleStateError as error:
        yield Finding("problem", "redis", str(error), "Upgrade unbait, or choose another `prefix`.")
    memory, identity = server.read_memory(store), server.read_identity(store)
    try:
        server.check_version(store)
    except IncompatibleStateError as error:
        yield make_problem("redis", *str(error).split(": ", 1))
    if server.is_replica(store):
        yield Finding("problem", "redis", "Redis is a read-only replica.", "Point `redis` at the primary.")
    if memory and identity:
        yield Finding("ok", "redis", f"{identity.product} {identity.version} responds.")
    else:
        yield Finding("note", "redis", "Redis responds, but hides its settings.", "Allow this user INFO.")
    try:
        yield Finding(
            "ok", "eviction", f"maxmemory-policy is {server.check_eviction(store, declared_policy)}."
        )
    except IncompatibleStateError as error:
        yield make_problem("eviction", *str(error).split(": ", 1))
    if not memory:
        return
    yield _check_memory(memory, server.get_free_memory_ratio(store))
    yield _check_persistence(server.read_persistence(store), holds_log)
    skew_seconds = identity.clock_time - time.time() if identity and identity.clock_time else 0.0
    if abs(skew_seconds) > limits.MAX_CLOCK_SKEW_SECONDS:
        finding = f"Redis's clock is {skew_seconds:+,.0f} s from this machine's."
        yield Finding("problem", "clocks", finding, "Run NTP on both machines.")


def _check_memory(memory: server.RedisMemory, free_ratio: float) -> Finding:
    if not memory.max_bytes:
        fix = "Set maxmemory below the machine's memory, so that unbait waits before the system kills Redis."
        return Finding("note", "memory", f"Redis uses {memory.used_human} and has no limit.", fix)
    if free_ratio < _MIN_FREE_MEMORY_RATIO:
        finding = f"Only {max(free_ratio, 0):.0%} of maxmemory is free."
        return Finding("problem", "memory", finding, "Raise maxmemory.")
    return Finding("ok", "memory", f"{free_ratio:.0%} of maxmemory is free.")


def _check_persistence(persistence: server.RedisPersistence, holds_log: bool) -> Finding:
    """With the embedded log, Redis holds the only copy of an acknowledged event."""
    if persistence.last_write_failed:
        fix = "Free space on its disk, or read its log."
        return Finding("problem", "persistence", "Redis's last write to disk failed.", fix)
    if not persistence.is_append_only:
        if holds_log:
            loss = "a crash loses acknowledged events"
        elif persistence.saves_snapshots:
            finding = "Redis saves snapshots, and catches up from Kafka after a crash."
            return Finding("ok", "persistence", finding)
        else:
            loss = "a restart loses editors' settings, models, and counts older than Kafka's retention"
        return Finding("problem", "persistence", f"appendonly is off, so {loss}.", "Set appendonly yes.")
    appendfsync = persistence.appendfsync or "hidden"
    if holds_log and appendfsync != "always":
        finding = f"appendfsync is {appendfsync}, so a power failure may lose the newest acknowledged events."
        return Finding("note", "persistence", finding, "Set appendfsync always, or keep the log in Kafka.")
    return Finding("ok", "persistence", f"appendonly is on, and appendfsync is {appendfsync}.")

"""Resolves the settings to a running, validated Redis, for the daemon and for commands that use its state."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import replace
from pathlib import Path

from pydantic import SecretStr

from unbait.service.config.settings import Settings, reveal_secret
from unbait.service.errors import UserError
from unbait.stream.storage.checkpoint import IncompatibleStateError
from unbait.stream.storage.server import check_eviction, check_version, is_cluster_node, ping_server
from unbait.stream.storage.store import Store

from .factories import open_store
from .managed_redis import FORMAT_FILENAME, find_managed_redis_url, run_managed_redis
from .retry import TRANSIENT_ERRORS, format_error, retry_at_startup


@contextmanager
def ensure_redis(settings: Settings, reuse_running: bool) -> Iterator[Settings]:
    """Yield `settings` with the URL of a Redis that is reachable and meets the requirements.

    Without a `redis` setting, the managed Redis in `data_dir` runs for the duration of the block, unless
    `reuse_running` is true and a daemon already runs it. Redis errors are raised as UserError.
    """
    with ExitStack() as stack:
        url = (
            reveal_secret(settings.redis)
            or (reuse_running and find_managed_redis_url(settings.data_dir))
            or stack.enter_context(run_managed_redis(settings.data_dir))
        )
        try:
            try:
                resolved = _validate_server(replace(settings, redis=SecretStr(url)))
            except TRANSIENT_ERRORS as error:
                raise UserError(f"{format_error(error)} Check the `redis` setting.") from None
            yield resolved
        except IncompatibleStateError as error:
            raise UserError(str(error)) from None
        except TRANSIENT_ERRORS as error:
            raise UserError(format_error(error)) from None


@contextmanager
def open_existing_store(settings: Settings) -> Iterator[tuple[Settings, Store]]:
    """Like `ensure_redis`, but raises UserError if `data_dir` or `prefix` has no state, as after a typo."""
    if not settings.redis and not Path(settings.data_dir, FORMAT_FILENAME).expanduser().exists():
        raise UserError(f"{settings.data_dir} is not a data directory of unbait: give --data-dir or --redis")
    with ensure_redis(settings, reuse_running=True) as resolved:
        store = open_store(resolved)
        if not store.has_checkpoint():
            raise UserError(f"Redis holds nothing under the prefix `{store.prefix}`")
        yield resolved, store


def resolve_cluster_url(settings: Settings) -> Settings:
    """If `settings.redis` is a plain URL of a cluster node, replace it with a URL of that cluster."""
    scheme, _, address = reveal_secret(settings.redis).partition("://")
    if "+" not in scheme and is_cluster_node(open_store(settings)):
        return replace(settings, redis=SecretStr(f"{scheme}+cluster://{address}"))
    return settings


@retry_at_startup
def _validate_server(settings: Settings) -> Settings:
    store = open_store(resolved := resolve_cluster_url(settings))
    ping_server(store)
    check_version(store)
    check_eviction(store, settings.redis_maxmemory_policy)
    return resolved

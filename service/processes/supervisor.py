"""The daemon's main process: starts the managed Redis and the workers, then runs the HTTP server."""

import asyncio
import gc
import ipaddress
import signal
import socket
import sys
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from copy import replace
from types import FrameType

import structlog
import uvicorn
import uvloop

from unbait.service.api.app import create_app
from unbait.service.api.background_tasks import run_background_tasks
from unbait.service.api.components import ApiComponents, create_components
from unbait.service.config.settings import Settings
from unbait.service.errors import UserError
from unbait.service.runtime.child_process import SupervisedProcess
from unbait.service.runtime.factories import build_worker_invocation, open_store
from unbait.service.runtime.logs import configure_logging
from unbait.service.runtime.memory import configure_child_malloc
from unbait.service.runtime.redis_access import ensure_redis
from unbait.service.runtime.retry import retry_at_startup

logger = structlog.get_logger("unbait")

MainTask = Callable[[Settings], Coroutine[None, None, None]]


def run_daemon(settings: Settings, main_task: MainTask | None = None) -> None:
    """Run until SIGTERM or SIGINT, or until `main_task` returns.

    `main_task` runs in the server's event loop. It gets `settings` with the resolved port and Redis URL.
    """
    configure_logging(settings.log_level, "api" if settings.role == "all" else settings.role)
    if settings.role != "all" and not settings.redis:
        raise UserError("--role needs --redis: the roles share their state through it")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        listener = stack.enter_context(_open_listener(settings))
        settings = replace(settings, port=listener.getsockname()[1], url=None)
        settings = stack.enter_context(ensure_redis(settings, reuse_running=False))
        # This rejects the format of a later release.
        checkpoint = retry_at_startup(open_store(settings).read_checkpoint)()
        configure_child_malloc()
        workers = [
            stack.enter_context(SupervisedProcess(role, *build_worker_invocation(role, settings)))
            for role in ("consumer", "trainer")
            if settings.role in (role, "all")
        ]
        components = create_components(settings, workers)
        components.shared_counters.observe(checkpoint)  # It precedes the consumer's first commit.
        uvloop.run(_serve_http(components, listener, main_task))


def _open_listener(settings: Settings) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)[0]
        if not ipaddress.ip_address(address[0]).is_loopback and not settings.has_keys:
            raise UserError(
                f"other machines could reach {settings.host}: set admin_keys, read_keys or write_keys first"
            )
        return socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise UserError(
            f"cannot listen on {settings.host}:{settings.port} ({error.strerror}): change --host or --port"
        ) from None


class _HttpServer(uvicorn.Server):
    """Calls `on_shutdown`, which ends open streams and long polls, before it waits for connections."""

    on_shutdown: Callable[[], None]

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.on_shutdown()
        await super().shutdown(sockets)


async def _serve_http(components: ApiComponents, listener: socket.socket, main_task: MainTask | None) -> None:
    config = uvicorn.Config(
        create_app(components),
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=3,
    )
    server = _HttpServer(config)
    server.on_shutdown = components.synchronizer.stop
    async with run_background_tasks(components):
        # Both reduce request latency: collections skip the loaded state, and threads yield the GIL sooner.
        gc.freeze()
        sys.setswitchinterval(0.001)
        settings = components.settings
        log_fields = (
            {"log": "kafka", "client": settings.kafka_client} if settings.kafka else {"log": "embedded"}
        )
        logger.info("listening", url=settings.redacted_service_url, **log_fields)
        task = asyncio.create_task(main_task(settings) if main_task else asyncio.Event().wait())
        task.add_done_callback(lambda _: server.handle_exit(0, None))
        await server.serve([listener])
        if not task.cancel():
            task.result()
    logger.info("stopping")

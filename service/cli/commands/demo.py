"""Run the daemon with traffic from a simulated news site.

The demo is isolated from real data: it uses a temporary directory, and its own Redis prefix and topics.
"""

import secrets
import sys
import tempfile
from contextlib import ExitStack
from copy import replace
from typing import Annotated

from cyclopts import Parameter
from pydantic import SecretStr

from unbait.service.cli.parameters import (
    INTEGER,
    SettingFlag,
)
from unbait.service.config.loader import load_settings
from unbait.service.demo.driver import run_demo
from unbait.service.processes.supervisor import run_daemon
from unbait.service.runtime.managed_redis import REDIS_INSTALL_HINT, find_redis_executable

SETTINGS = ("host", "port", "redis", "kafka", "device")
_MAX_TRAINING_INTERVAL_SECONDS = 15
_DEFAULT_HOLDOUT = 0.15


def run_command(
    *,
    seconds: Annotated[
        float | None,
        Parameter(metavar="SECONDS", help="Stop after this long. By default it runs until Ctrl-C."),
    ] = None,
    seed: Annotated[int, INTEGER, Parameter(help="The seed of the simulated site.")] = 1,
    **flags: SettingFlag,
) -> None:
    settings = load_settings(flags)
    namespace = f"unbait-demo-{secrets.token_hex(4)}"
    with ExitStack() as stack:
        settings = replace(
            settings,
            role="all",
            mapping=(),
            data_dir=stack.enter_context(tempfile.TemporaryDirectory(prefix="unbait-demo-")),
            prefix=namespace,
            topic=namespace,
            group=namespace,
            ranking_topic=f"{namespace}-rankings",
            train_every=min(settings.train_every, _MAX_TRAINING_INTERVAL_SECONDS),
            holdout=settings.holdout or _DEFAULT_HOLDOUT,
            admin_keys=(*settings.admin_keys, SecretStr(secrets.token_hex())) if settings.has_keys else (),
            log_level="warning" if settings.log_level == "info" else settings.log_level,
        )
        if not settings.redis and not find_redis_executable():
            from unbait.service.demo.fake_redis import run_fake_redis

            print("There is no redis-server, so this demo runs on fakeredis, in memory.", file=sys.stderr)
            print(f"`unbait serve` needs the real one: {REDIS_INSTALL_HINT}.", file=sys.stderr)
            settings = replace(settings, redis=SecretStr(stack.enter_context(run_fake_redis())))
        run_daemon(settings, main_task=lambda resolved: run_demo(resolved, seconds, seed))

"""The managed Redis: the server that the daemon runs in `data_dir` when the `redis` setting is empty."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO
from urllib.parse import quote

from tenacity import Retrying, retry_if_exception_type, retry_if_not_result, stop_after_delay, wait_fixed

from unbait.service.config.settings import Settings, reveal_secret
from unbait.service.errors import UserError
from unbait.stream.storage.connection import is_redis_answering

from . import data_directory
from .child_process import SupervisedProcess, wrap_with_stdin_watchdog

DATA_DIRECTORY_FORMAT = "1"
FORMAT_FILENAME = "format"
"""Holds DATA_DIRECTORY_FORMAT, and is also the lock file of the directory."""
REDIS_INSTALL_HINT = (
    "install it with `apt-get install redis-server`, `dnf install valkey` or `brew install redis`"
)
_SOCKET_FILENAME = "redis.sock"
_MAX_SOCKET_PATH_BYTES = 100
_LOCK_TIMEOUT_SECONDS = 10


def find_redis_executable() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


def find_managed_redis_url(data_dir: str) -> str | None:
    """Return the URL of the managed Redis in `data_dir`, or None if it is not running."""
    url = _make_url(Path(data_dir, _SOCKET_FILENAME).expanduser().resolve())
    return url if is_redis_answering(url) else None


def get_managed_redis_directory(settings: Settings) -> Path | None:
    """Return the data directory if `settings.redis` is the URL of its managed Redis."""
    directory = Path(settings.data_dir).expanduser().absolute()
    socket_path = directory / _SOCKET_FILENAME
    url = _make_url(socket_path.readlink() if socket_path.is_symlink() else socket_path)
    return directory if reveal_secret(settings.redis) == url else None


@contextmanager
def run_managed_redis(data_dir: str) -> Iterator[str]:
    """Run Redis in `data_dir`, and yield its URL. Only this user can connect, and every write is fsynced."""
    executable = find_redis_executable()
    if executable is None:
        raise UserError(
            f"found neither redis-server nor valkey-server: {REDIS_INSTALL_HINT}, or give --redis URL"
        )
    directory = Path(data_dir).expanduser().absolute()
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    if disk_problem := data_directory.check_disk_space(directory):
        raise UserError(disk_problem)

    def diagnose_exit() -> str:
        data_directory.record_aof_size(directory)
        return data_directory.explain_failure(directory)

    with ExitStack() as stack:
        format_file = stack.enter_context((directory / FORMAT_FILENAME).open("a+"))
        _lock_directory(format_file, directory)
        _check_format(format_file, directory)
        socket_path = stack.enter_context(_allocate_socket_path(directory))
        server = SupervisedProcess(
            "redis",
            wrap_with_stdin_watchdog(_build_command(executable, directory, socket_path)),
            # Redis inherits the lock, so the directory stays locked until its last write.
            pass_fds=[format_file.fileno()],
            before_start=partial(data_directory.prepare_aof, directory, executable),
            after_exit=diagnose_exit,
        )
        stack.callback(data_directory.record_aof_size, directory)
        stack.enter_context(server)
        _wait_until_ready(url := _make_url(socket_path), server, directory)
        yield url


def _make_url(socket_path: Path) -> str:
    return f"unix://{quote(str(socket_path))}"


@contextmanager
def _allocate_socket_path(directory: Path) -> Iterator[Path]:
    """If the path would exceed the kernel's limit, yield a temporary one and link to it from `directory`."""
    path = directory / _SOCKET_FILENAME
    path.unlink(missing_ok=True)
    if len(os.fsencode(path)) <= _MAX_SOCKET_PATH_BYTES:
        yield path
        return
    with tempfile.TemporaryDirectory() as temporary_directory:
        path.symlink_to(short_path := Path(temporary_directory, _SOCKET_FILENAME))
        yield short_path


def _build_command(executable: str, directory: Path, socket_path: Path) -> list[str]:
    options = {
        "port": 0,
        "unixsocket": socket_path,
        "unixsocketperm": 700,
        "dir": directory,
        "logfile": directory / data_directory.REDIS_LOG_FILENAME,
        "loglevel": "warning",
        "appendonly": "yes",
        "appendfsync": "always",
        "save": "",
    }
    arguments = (argument for name, value in options.items() for argument in (f"--{name}", str(value)))
    return [executable, *arguments]


def _lock_directory(lock_file: IO[str], directory: Path) -> None:
    retrying = Retrying(
        retry=retry_if_exception_type(BlockingIOError),
        wait=wait_fixed(0.05),
        stop=stop_after_delay(_LOCK_TIMEOUT_SECONDS),
        reraise=True,
    )
    try:
        retrying(fcntl.flock, lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise UserError(
            f"another unbait is using {directory}: stop it, or choose another --data-dir"
        ) from None


def _check_format(format_file: IO[str], directory: Path) -> None:
    """Write the format number if the directory is new."""
    format_file.seek(0)
    if not (stored_format := format_file.read().strip()):
        print(DATA_DIRECTORY_FORMAT, file=format_file, flush=True)
    elif stored_format != DATA_DIRECTORY_FORMAT:
        raise UserError(
            f"{directory} has format {stored_format}, and this release reads {DATA_DIRECTORY_FORMAT}:"
            " upgrade unbait"
        )


def _wait_until_ready(url: str, server: SupervisedProcess, directory: Path) -> None:
    """There is no timeout, because loading a large append-only file can take minutes."""

    def is_ready() -> bool:
        if not server.is_running:
            raise UserError(f"Redis exited during startup: {data_directory.explain_failure(directory)}")
        return is_redis_answering(url)

    Retrying(retry=retry_if_not_result(bool), wait=wait_fixed(0.02))(is_ready)

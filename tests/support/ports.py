"""Reserves TCP ports for test servers, safely across concurrent test processes."""

import fcntl
import os
import random
import socket
import tempfile
from contextlib import suppress

PORT_RANGE = range(20_000, 32_768)
"""Below the ephemeral ports, which the kernel could give to any socket while a server is down."""

_candidates = iter(random.SystemRandom().sample(PORT_RANGE, len(PORT_RANGE)))
_lock_fd = os.open(
    f"{tempfile.gettempdir()}/unbait-test-ports-{os.getuid()}.lock", os.O_RDWR | os.O_CREAT, 0o600
)


def reserve_port():
    """Return an unused port that no other call returns, in any process, while this process runs.

    The reservation is a lock on byte `port` of a shared file, which the kernel releases at exit.
    """
    for port in _candidates:
        with suppress(OSError):
            fcntl.lockf(_lock_fd, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
            socket.create_server(("127.0.0.1", port)).close()
            return port
    raise RuntimeError(f"no port in {PORT_RANGE} is free")

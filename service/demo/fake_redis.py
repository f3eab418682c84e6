"""An in-process Redis server, for a demo on a machine without redis-server."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fakeredis import TcpFakeServer

_SHUTDOWN_POLL_SECONDS = 0.05


@contextmanager
def run_fake_redis() -> Iterator[str]:
    """Serve fakeredis on a free loopback port, and yield its URL."""
    with TcpFakeServer(("127.0.0.1", 0)) as server:
        server.RequestHandlerClass = _add_blocking_writes(server.RequestHandlerClass)
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[_SHUTDOWN_POLL_SECONDS], daemon=True).start()
        try:
            yield f"redis://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def _add_blocking_writes(handler_class: Any) -> Any:
    """fakeredis makes its sockets non-blocking, and then fails on a reply larger than the send buffer."""

    class BlockingWriteHandler(handler_class):  # type: ignore[misc]
        def setup(self) -> None:
            super().setup()
            write, file_descriptor = self.writer.write, self.connection.fileno()

            def write_blocking(data: bytes) -> None:
                os.set_blocking(file_descriptor, True)
                write(data)
                os.set_blocking(file_descriptor, False)

            self.writer.write = write_blocking

    return BlockingWriteHandler

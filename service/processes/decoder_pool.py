"""A pool of processes that decode a backlog, so that a reader can use more than one core."""

import os
import pickle
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from unbait.service.runtime.memory import reduce_gc_frequency

from .ipc import CHANNEL_ERRORS, IpcChannel, WorkerProcess

_NICENESS = 10


class DecoderPool:
    """Each process starts on first use, is stateless, and exits when its channel closes.

    The workers of a `ProcessPoolExecutor` would keep running after the reader receives SIGKILL.
    """

    def __init__(self, max_processes: int) -> None:
        self._executor, self._thread_local = ThreadPoolExecutor(max_processes), threading.local()
        self._free_slots = threading.Semaphore(max_processes + 1)

    def map(self, function: Callable[[Any], Any], arguments: Iterable[Any]) -> list[Any]:
        """Like the built-in `map`. While every slot is taken, the calling thread applies `function` itself.

        A transfer costs CPU time, so the low-priority decoders get only the work for which cores are idle.
        """
        results = [
            self._executor.submit(self._run_task, pickle.dumps((function, argument)))
            if self._free_slots.acquire(blocking=False)
            else function(argument)
            for argument in arguments
        ]
        return [result.result() if isinstance(result, Future) else result for result in results]

    def _run_task(self, pickled_task: bytes) -> Any:
        try:
            if not hasattr(self._thread_local, "process"):
                self._thread_local.process = WorkerProcess("decoder", [sys.executable, "-P", "-m", __name__])
            with self._thread_local.process.use_channel() as channel:
                channel.send(pickled_task)
                return channel.receive()
        finally:
            self._free_slots.release()


def main(channel_fd: int) -> None:
    """Serve decoding requests on the socket `channel_fd` until the parent closes it."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # The daemon stops its children in order.
    os.nice(_NICENESS)
    reduce_gc_frequency()
    channel = IpcChannel(socket.socket(fileno=channel_fd))
    with suppress(*CHANNEL_ERRORS):
        while True:
            function, argument = pickle.loads(channel.receive())
            channel.send(function(argument))


if __name__ == "__main__":
    main(int(sys.argv[1]))

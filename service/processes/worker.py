"""The entry point of a consumer, reader or trainer process.

It reads the settings from the first line of standard input, and stops when standard input closes.
"""

import os
import signal
import sys
import threading
import time

from unbait.service.config.settings import Settings
from unbait.service.runtime.factories import (
    build_counting_options,
    build_worker_invocation,
    open_log,
    open_store,
)
from unbait.service.runtime.heartbeat import Heartbeat
from unbait.service.runtime.logs import configure_logging
from unbait.service.runtime.memory import reduce_gc_frequency
from unbait.service.runtime.retry import run_until_stopped
from unbait.service.trainer.scheduler import run_trainer
from unbait.stream.consumer.committer import BatchCommitter
from unbait.stream.consumer.consumer import Consumer
from unbait.stream.consumer.reader import BatchReader, LogReader
from unbait.stream.counting.batch import MapFunction

from .decoder_pool import DecoderPool
from .reader_process import ReaderProcess, serve_batch_requests

_STOP_TIMEOUT_SECONDS = 5


def run_consumer(settings: Settings, stop: threading.Event) -> None:
    """Read and commit batches from the log that `settings` name, until `stop` is set."""
    # With the embedded log, the API also decodes every event, which leaves no core for a reader process.
    reader: BatchReader = (
        ReaderProcess(*build_worker_invocation("reader", settings))
        if settings.kafka
        else _create_log_reader(settings)
    )
    store = open_store(settings)
    consumer = Consumer(reader, BatchCommitter(store, build_counting_options(settings)))
    heartbeat = Heartbeat(store, daemon_pid=os.getppid())
    reduce_gc_frequency()
    threading.Thread(target=heartbeat.send_until_stopped, args=[stop], daemon=True).start()
    run_until_stopped("counting", lambda: heartbeat.run_step(consumer.process_batch), stop)
    reader.close()


def run_reader(settings: Settings, stop: threading.Event) -> None:
    """It ends when its channel closes, so it does not poll `stop`."""
    reduce_gc_frequency()
    map_function: MapFunction = DecoderPool(settings.decoders).map if settings.decoders else map
    serve_batch_requests(_create_log_reader(settings, map_function), channel_fd=int(sys.argv[2]))


def _create_log_reader(settings: Settings, map_function: MapFunction = map) -> LogReader:
    log = open_log(settings, open_store(settings))
    return LogReader(log, settings.interaction_types, settings.max_feeds, map_function)


def _stop_at_end_of_input(stop: threading.Event) -> None:
    os.read(sys.stdin.fileno(), 1)
    stop.set()
    time.sleep(_STOP_TIMEOUT_SECONDS)
    os._exit(0)  # No data is lost, because every write is a transaction.


def main(role: str) -> None:
    """Run the worker for `role`, with the settings on stdin. It stops when stdin closes."""
    settings = Settings.decode_with_secrets(sys.stdin.buffer.readline())
    configure_logging(settings.log_level, role)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # The daemon stops its children in order.
    stop = threading.Event()
    threading.Thread(target=_stop_at_end_of_input, args=[stop], daemon=True).start()
    {"consumer": run_consumer, "reader": run_reader, "trainer": run_trainer}[role](settings, stop)
    os._exit(0)  # This does not wait for a running training.


if __name__ == "__main__":
    main(sys.argv[1])

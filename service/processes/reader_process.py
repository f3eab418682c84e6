"""Runs a `BatchReader` in a child process, so that one core fetches and decodes while another commits."""

import socket
from collections.abc import Sequence
from contextlib import suppress

from unbait.stream.consumer.reader import BatchReader, BatchRequest
from unbait.stream.counting.batch import DecodedBatch
from unbait.stream.log.interface import LogUnavailable, Offsets

from .ipc import CHANNEL_ERRORS, IpcChannel, WorkerProcess

_CONSUMER_TIMEOUT_SECONDS = 6
"""The reader exits if its consumer is unresponsive for this long, so the group reassigns its partitions."""
_RESPONSE_TIMEOUT_SECONDS = 60
"""The consumer restarts a reader that is unresponsive for this long."""


class ReaderProcess:
    """The consumer's side. `command` must call `serve_batch_requests` with its last argument."""

    def __init__(self, command: Sequence[str], stdin_data: bytes) -> None:
        self._process = WorkerProcess("reader", command, stdin_data)
        self._committed_offsets: Offsets = {}
        self._is_response_pending = False

    def request_batch(self, request: BatchRequest) -> None:
        if self._is_response_pending:
            self._receive_response()
        with self._process.use_channel() as channel:
            channel.send((request, self._committed_offsets))
        self._is_response_pending = True

    def receive_batch(self) -> DecodedBatch | None:
        if isinstance(response := self._receive_response(), LogUnavailable):
            raise response
        return response

    def acknowledge_offsets(self, offsets: Offsets) -> None:
        self._committed_offsets = offsets

    def close(self) -> None:
        self._process.close()

    def _receive_response(self) -> DecodedBatch | LogUnavailable | None:
        self._is_response_pending = False
        with self._process.use_channel() as channel:
            channel.set_timeout(_RESPONSE_TIMEOUT_SECONDS)
            response: DecodedBatch | LogUnavailable | None = channel.receive()
        return response


def serve_batch_requests(reader: BatchReader, channel_fd: int) -> None:
    """The child's side. Returns when the consumer closes the channel or times out."""
    channel = IpcChannel(socket.socket(fileno=channel_fd))
    with suppress(*CHANNEL_ERRORS):
        while True:
            request, committed_offsets = channel.receive()
            channel.set_timeout(_CONSUMER_TIMEOUT_SECONDS)  # The first request has no timeout.
            reader.acknowledge_offsets(committed_offsets)
            reader.request_batch(request)
            try:
                channel.send(reader.receive_batch())
            except LogUnavailable as error:
                channel.send(LogUnavailable(str(error)))
    reader.close()

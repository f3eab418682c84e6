"""A Kafka producer on a raw socket, which leaves the CPU to the broker and the consumers.

A client library spends about as long on a record as a consumer does. This one sends pre-encoded batches.
"""

import socket
import struct

from crc32c import crc32c
from kafka.record import MemoryRecordsBuilder

ID_PLACEHOLDER = "@@@@@@"
"""Each send replaces this with its sequence number, so ids that contain it never repeat."""

_CHECKSUM, _CHECKSUMMED = slice(17, 21), slice(21, None)  # of a record batch
_PRODUCE, _VERSION, _NO_ACKS = 0, 3, 0


def build_record_batch(values):
    builder = MemoryRecordsBuilder(magic=2, compression_type=0, batch_size=1 << 30)
    for value in values:
        builder.append(timestamp=0, key=None, value=value)
    builder.close()
    return bytes(builder.buffer())


class SocketProducer:
    """The topic must use LogAppendTime, and the broker at `port` must lead all of its partitions."""

    def __init__(self, port, topic):
        self._socket, self._topic, self._send_count = socket.create_connection(("127.0.0.1", port)), topic, 0
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(self, batch, partition):
        self._send_count += 1
        batch = bytearray(batch.replace(ID_PLACEHOLDER.encode(), b"%06d" % self._send_count))
        batch[_CHECKSUM] = crc32c(memoryview(batch)[_CHECKSUMMED]).to_bytes(4)
        header = struct.pack(">hhihhhi", _PRODUCE, _VERSION, self._send_count, -1, -1, _NO_ACKS, 10_000)
        header += struct.pack(">ih", 1, len(self._topic)) + self._topic.encode()
        header += struct.pack(">iii", 1, partition, len(batch))
        self._socket.sendall((len(header) + len(batch)).to_bytes(4) + header + batch)

    def close(self):
        self._socket.close()

"""A TCP proxy that can close its connections, and drop or rewrite a reply."""

import socket
import threading
from contextlib import suppress


class TcpProxy:
    def __init__(self, port):
        self.target_port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets, self._drop_trigger = set(), None
        self.dropped_reply_count = 0
        self.rewrite_reply = lambda data: data

    def __enter__(self):
        threading.Thread(target=self._accept_connections, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._shut_down_sockets(self._listener)
        self.close_connections()

    def close_connections(self):
        self._shut_down_sockets(*self._sockets)

    def drop_reply_to(self, command):
        """Deliver the next request that contains `command`, and close its connection before the reply."""
        self._drop_trigger = command

    def _accept_connections(self):
        with suppress(OSError):
            while client := self._listener.accept()[0]:
                try:
                    server = socket.create_connection(("127.0.0.1", self.target_port))
                except OSError:
                    client.close()
                    continue
                for endpoint in (client, server):
                    endpoint.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._sockets.add(endpoint)
                threading.Thread(target=self._forward_data, args=[client, server, True], daemon=True).start()
                threading.Thread(target=self._forward_data, args=[server, client, False], daemon=True).start()

    def _forward_data(self, source, sink, is_request):
        with suppress(OSError):
            while data := source.recv(1 << 20):
                if is_request and (command := self._drop_trigger) and command in data:
                    self._drop_trigger, self.dropped_reply_count = None, self.dropped_reply_count + 1
                    self._shut_down_sockets(source)
                    sink.sendall(data)
                    return
                sink.sendall(data if is_request else self.rewrite_reply(data))
        self._shut_down_sockets(source, sink)

    def _shut_down_sockets(self, *endpoints):
        for endpoint in endpoints:
            self._sockets.discard(endpoint)
            with suppress(OSError):
                endpoint.shutdown(socket.SHUT_RDWR)

"""An HTTP reverse proxy with nginx's defaults: it sets Host to the upstream, and adds no header."""

import http.client
import threading
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def run_reverse_proxy(upstream_port):
    """Yields the proxy's port. It serves the upstream under /unbait, and an empty page elsewhere."""

    class ProxyHandler(BaseHTTPRequestHandler):
        def forward_request(self):
            status, headers, body = 200, [("Content-Type", "text/html")], b""
            if self.path.startswith("/unbait/"):
                request_body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request_headers = {
                    name: value for name, value in self.headers.items() if name.lower() != "host"
                }
                with closing(http.client.HTTPConnection("127.0.0.1", upstream_port)) as upstream:
                    upstream.request(
                        self.command, self.path.removeprefix("/unbait"), request_body, request_headers
                    )
                    response = upstream.getresponse()
                    status, headers, body = response.status, response.getheaders(), response.read()
            with suppress(ConnectionError):  # The page was closed.
                self.send_response_only(status)
                for header in headers:
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = forward_request

    class ProxyServer(ThreadingHTTPServer):
        request_queue_size = 64

    with ProxyServer(("127.0.0.1", 0), ProxyHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()

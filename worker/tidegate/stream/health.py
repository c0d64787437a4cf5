"""`/metrics`, `/healthz` and `/readyz`, on a thread of their own so that they answer when all else hangs."""

import socket
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from tidegate import metrics
from tidegate.errors import TidegateError

Probe = Callable[[], str | None]
"""Says what is wrong, if anything."""


def serve(host: str, port: int, unhealthy: Probe, unready: Probe) -> None:
    probes = {"/healthz": unhealthy, "/readyz": unready}

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                status, body = 200, generate_latest(metrics.REGISTRY)
            elif path in probes:
                fault = probes[path]()
                status, body = 503 if fault else 200, f"{fault or 'ok'}\n".encode()
            else:
                status, body = 404, b"Try /metrics, /healthz or /readyz.\n"
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """Probes come every few seconds."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        def handle_error(self, request: object, client_address: object) -> None:
            """A client that hangs up is no fault of the worker's."""

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise TidegateError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Check --metrics-port and --host."
        ) from None
    threading.Thread(target=server.serve_forever, name="health", daemon=True).start()

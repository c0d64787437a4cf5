"""Several workers under one command. They live and end together, so one pod's probes speak for all."""

import signal
import subprocess
import sys
import threading
from contextlib import closing, suppress
from http.client import HTTPConnection

from tidegate.errors import TidegateError
from tidegate.settings import Settings

_LOOK_EVERY_S = 1
_STOP_S = 10


def run(settings: Settings) -> None:
    """Starts this same command line again for each. Returns after SIGTERM or SIGINT."""
    ports = [settings.metrics_port and settings.metrics_port + at for at in range(settings.processes)]
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    # Of two flags, the later wins.
    command = [sys.executable, "-m", "tidegate", *sys.argv[1:], "--processes", "1"]
    workers = [subprocess.Popen(command + ["--metrics-port", str(port)] * bool(port)) for port in ports]
    try:
        while not stop.wait(_LOOK_EVERY_S):
            for at, (worker, port) in enumerate(zip(workers, ports, strict=True)):
                if worker.poll() is not None or (port and _is_stuck(settings.host, port)):
                    raise TidegateError(f"Worker {at} has ended or is stuck, so all are ending.")
    finally:
        for worker in workers:
            worker.terminate()
        for worker in workers:
            with suppress(subprocess.TimeoutExpired):
                worker.wait(_STOP_S)
            worker.kill()


def _is_stuck(host: str, port: int) -> bool:
    """One that does not answer may still be starting."""
    connection = HTTPConnection({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port, timeout=_LOOK_EVERY_S)
    with suppress(OSError), closing(connection):
        connection.request("GET", "/healthz")
        return connection.getresponse().status != 200
    return False

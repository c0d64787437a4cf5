"""Several workers under one command. They live and end together, so one pod's probes speak for all."""

import os
import runpy
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from http.client import HTTPConnection

from tidegate.errors import TidegateError
from tidegate.settings import Settings

_LOOK_EVERY_S = 1
_STOP_S = 10


def run(settings: Settings) -> None:
    """Starts this same command line again for each, with its share of the threads. Returns after SIGTERM or SIGINT."""
    from tidegate.scoring.devices import default_threads

    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    threads = max(1, (settings.threads or default_threads()) // settings.processes)
    # Of two flags, the later wins.
    command = [sys.executable, "-m", __name__, *sys.argv[1:], "--processes", "1", "--threads", str(threads)]
    workers = [_Child(command, settings, at) for at in range(settings.processes)]
    try:
        while not stop.wait(_LOOK_EVERY_S):
            if failed := [at for at, worker in enumerate(workers) if worker.has_failed()]:
                raise TidegateError(f"Worker {failed[0]} has ended or is stuck, so all are ending.")
    finally:
        for worker in workers:
            worker.process.terminate()
        deadline = time.monotonic() + _STOP_S
        for worker in workers:
            with suppress(subprocess.TimeoutExpired):
                worker.process.wait(deadline - time.monotonic())
            worker.process.kill()


class _Child:
    def __init__(self, command: list[str], settings: Settings, at: int) -> None:
        self._settings = settings
        self._port = settings.metrics_port and settings.metrics_port + at
        self._answered_at: float | None = None
        listen = ["--metrics-port", str(self._port)] if self._port else []
        self.process = subprocess.Popen(command + listen, stdin=subprocess.PIPE)

    def has_failed(self) -> bool:
        """One that has never answered may still be starting."""
        if self.process.poll() is not None or not self._port:
            return self.process.returncode is not None
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self._settings.host, self._settings.host)
        with suppress(OSError), closing(HTTPConnection(host, self._port, timeout=_LOOK_EVERY_S)) as connection:
            connection.request("GET", "/healthz")
            status, self._answered_at = connection.getresponse().status, time.monotonic()
            return status != 200
        return self._answered_at is not None and time.monotonic() - self._answered_at > self._settings.stall_timeout_s


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    runpy.run_module("tidegate", run_name="__main__")

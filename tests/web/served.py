import os
import subprocess
import tempfile
from contextlib import contextmanager

import httpx

from tests.helpers import TIDEGATE

TOKEN = "test-only-0123456789"


@contextmanager
def serving(*flags, command=TIDEGATE, **variables):
    """A client of a real server. Its `log` reads what the server has logged."""
    line = [*command, "serve", "--port", "0", "--threads", "1", *map(str, flags)]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(line, stdout=subprocess.PIPE, stderr=log, env=os.environ | variables) as process,
    ):
        try:
            address = process.stdout.readline().decode().strip()
            with httpx.Client(base_url=address, trust_env=False, timeout=120) as client:
                client.address, client.process = address, process
                client.log = lambda: os.pread(log.fileno(), 1_000_000, 0).decode()
                assert address, client.log()
                yield client
                assert "Traceback" not in client.log() and '"trace"' not in client.log(), client.log()
        finally:
            process.kill()

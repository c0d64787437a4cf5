"""The command line. Each command imports what it needs when it runs, so that all start quickly."""

import gc
import logging
import os
import sys
from contextlib import suppress

from tidegate import logs
from tidegate.cli import calibrate, explain, kafka, replay, score, web, workshop  # noqa: F401  (each adds commands)
from tidegate.cli.options import app
from tidegate.errors import TidegateError

log = logging.getLogger("tidegate")


def main() -> None:
    # Threads that read a pipe, run the model or hold a socket cannot be interrupted, so none is waited for.
    status = _run()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(status)


def _run() -> int:
    logs.configure()
    # Each post makes dozens of objects that die young. At the usual pace, collecting them costs more than the gate.
    gc.set_threshold(50_000)
    try:
        app(prog_name="tidegate")
    except SystemExit as exit:
        return int(exit.code or 0)
    except TidegateError as error:
        log.error(error)
    except OSError as error:
        log.error(f"{error.filename}: {error.strerror}." if error.filename else error)
    except Exception:
        log.exception("Tidegate met an error that it does not expect. Please report it, with this trace.")
    return 1

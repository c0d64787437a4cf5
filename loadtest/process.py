"""A process under measurement. It has the machine's last cores, and all that serves it has the others."""

import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL

import psutil

_CORES = sorted(os.sched_getaffinity(0))


def keep_to_first_cores(spared: int) -> None:
    """Call before the broker starts."""
    os.sched_setaffinity(0, _CORES[:-spared] or _CORES)


class Measured:
    def __init__(self, process: psutil.Popen, log: Path) -> None:
        self.process = process
        self.log = log
        self.started = time.time()
        self.cpu_s = self.peak_mb = 0.0

    def sample(self) -> bool:
        """Counts its children too. Returns whether it is still running."""
        with suppress(psutil.Error):
            family = [self.process, *self.process.children()]
            self.cpu_s = sum(sum(each.cpu_times()[:2]) for each in family)
            self.peak_mb = max(self.peak_mb, sum(each.memory_info().rss for each in family) / 1e6)
        return self.process.poll() is None

    def check(self) -> None:
        if not self.sample():
            raise ChildProcessError("The process ended.")

    def wait(self) -> None:
        while self.sample():
            time.sleep(0.02)
        if self.process.returncode:
            raise ChildProcessError("The process failed.")


@contextmanager
def measured(command: Sequence[str], cores: int = 1) -> Iterator[Measured]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TIDEGATE_")}
    pinned = ["taskset", "--cpu-list", ",".join(map(str, _CORES[-cores:])), *command]
    with tempfile.NamedTemporaryFile() as log:
        process = psutil.Popen(
            pinned,
            env=environment | {"TOKENIZERS_PARALLELISM": "false", "OMP_NUM_THREADS": str(cores)},
            stdout=DEVNULL,
            stderr=log,
        )
        try:
            yield Measured(process, Path(log.name))
        except ChildProcessError as error:
            raise SystemExit(f"{error}\n{Path(log.name).read_text()[-3000:]}") from None
        finally:
            with suppress(psutil.Error):
                for each in (*process.children(), process):
                    each.kill()
            process.wait()

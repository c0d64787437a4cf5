"""The sample feed, without end. `python -m tidegate.demo.sample` prints it as JSON Lines, at a gentle rate."""

import json
import time
from collections.abc import Iterator
from importlib.resources import files
from itertools import cycle

_POSTS_PER_S = 20


def texts() -> Iterator[str]:
    lines = files("tidegate.demo").joinpath("feed.jsonl").read_bytes().splitlines()
    return cycle(json.loads(line)["text"] for line in lines)


if __name__ == "__main__":
    for text in texts():
        print(json.dumps({"id": str(time.time_ns()), "text": text}), flush=True)
        time.sleep(1 / _POSTS_PER_S)

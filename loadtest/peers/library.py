"""A program that uses the Python interface on a file of JSON Lines."""

import json
import sys
from itertools import islice
from pathlib import Path

from tidegate import Moderator

if __name__ == "__main__":
    moderator = Moderator.load(threads=1)
    with Path(sys.argv[1]).open("rb") as file:
        while moderator.moderate(json.loads(line)["text"] for line in islice(file, 20_000)):
            pass

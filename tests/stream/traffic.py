"""Seeded records of every kind, with how each must end."""

import json
from itertools import count

from tests.helpers import FEED
from tests.stream.checker import Sent


def post(post_id, text=None, **fields):
    return Sent(str(post_id).encode(), json.dumps({"id": post_id, "text": text, **fields}).encode(), "label")


def mixed(chance):
    """Mostly new posts; also edits, deletes, long posts, bad records and records that are no posts."""
    for number in count():
        roll, recent = chance.random(), f"p{max(0, number - chance.randint(1, 20))}"
        if roll < 0.70:
            yield post(f"p{number}", chance.choice(FEED))
        elif roll < 0.88:
            yield post(recent, chance.choice(FEED), revision=number)
        elif roll < 0.91:
            yield post(recent, deleted=True)
        elif roll < 0.94:
            yield Sent(recent.encode(), None, "label")
        elif roll < 0.944:
            yield post(f"p{number}", " ".join(chance.choices(FEED, k=80)))
            yield post(f"p{number}", chance.choice(FEED), revision="cut short")
        elif roll < 0.98:
            yield Sent(recent.encode(), chance.choice([b"{", b"\xff\xfe\xfd", b"[]", b'{"text": "no id"}']), "dead")
        else:
            yield Sent(None, None, "skip")

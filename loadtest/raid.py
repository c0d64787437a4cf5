"""How soon a raid inside a stream opens its incident, with one of two workers killed in the middle."""

import time
from collections.abc import Sequence

from loadtest import broker
from loadtest.compare import commands
from loadtest.posts import distinct
from loadtest.process import measured
from loadtest.trial import Trial
from tidegate import Moderator

RAID_POSTS = 2_000
_RATE = 500
_TARGET = "religion"


def run(texts: Sequence[str]) -> str:
    """The raid is the stream's own alerts on one group, repeated. It is every other post, from the stream's middle."""
    judged = zip(texts, Moderator.load().moderate(texts), strict=True)
    raid = list(distinct([text for text, each in judged if each.alert and _TARGET in each.targets], RAID_POSTS))
    rows = ["| stream | incidents | the first, in seconds from the raid's first post |", "|---|---|--:|"]
    with broker.temporary() as address:
        for name, extra in {"alone": [], "with a raid": raid}.items():
            trial = Trial(address)
            command, began = commands(1)["tidegate"](address, trial.topic), 0.0
            with measured(command, 2) as first, measured(command, 2) as second:
                trial.warm_up(first)
                time.sleep(5)
                started, middle = time.time(), len(texts) // 2
                for number, text in enumerate(texts):
                    time.sleep(max(0, started + number / _RATE - time.time()))
                    trial.send(str(number), text)
                    if 0 <= (at := number - middle) < len(extra):
                        began = began or time.time()
                        trial.send(f"raid-{at}", extra[at])
                    if extra and at == RAID_POSTS // 2:
                        first, second = sorted((first, second), key=lambda each: "Incident" not in each.log.read_text())
                        first.process.kill()
                trial.await_labels(second, len(texts) + len(extra))
                time.sleep(5)
                events = trial.incidents()
            found = ", ".join(f"{event['state']}: {event['key']}" for _, event in events) or "none"
            rows.append(f"| {name} | {found} | {f'{events[0][0] - began:.1f}' if events and began else ''} |")
    return "\n".join(rows)

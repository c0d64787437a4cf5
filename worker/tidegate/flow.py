"""Groups a blocking stream with no timer, and scores it in order with every step overlapped."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_GROUPS_AHEAD = 2


def take_what_waits(items: Iterable[Item], weigh: Callable[[Item], int], limit: int) -> Iterator[list[Item]]:
    """Reads ahead on a thread until the waiting items weigh `limit`. A slow stream gives groups of one."""
    changed = threading.Condition()
    waiting: list[Item] = []
    weight = 0
    ended: list[BaseException | None] = []

    def read() -> None:
        nonlocal weight
        fault = None
        try:
            for item in items:
                with changed:
                    waiting.append(item)
                    weight += weigh(item)
                    if len(waiting) == 1:
                        changed.notify()
                    while weight >= limit:
                        changed.wait()
        except BaseException as error:
            fault = error
        with changed:
            ended.append(fault)
            changed.notify()

    threading.Thread(target=read, name="read-ahead", daemon=True).start()
    while True:
        with changed:
            changed.wait_for(lambda: waiting or ended)
            group, weight = waiting.copy(), 0
            waiting.clear()
            changed.notify()
        if not group:
            break
        yield group
    if ended[0]:
        raise ended[0]


def overlapped(
    groups: Iterable[Sequence[Item]], submit: Callable[[Sequence[Item]], Future[Result]]
) -> Iterator[tuple[Sequence[Item], Result]]:
    """Each group with its result, in order. Later groups are submitted while earlier ones are awaited."""
    submitted = ((group, submit(group)) for group in groups)
    for ready in take_what_waits(submitted, lambda _: 1, _GROUPS_AHEAD):
        for group, future in ready:
            yield group, future.result()

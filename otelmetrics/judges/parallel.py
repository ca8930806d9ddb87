"""Runs slow work side by side, on threads that do not hold up the end of the process as a pool's would."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Done = TypeVar("Done")

TICK_SECONDS = 1.0


def in_parallel(work: Callable[[Item], Done], items: Iterable[Item], width: int) -> Iterator[list[Done]]:
    """Yields what has finished about once a tick, which may be nothing."""
    remaining = iter(items)
    running: set[Future[Done]] = set()
    done: list[Done] = []
    due = time.monotonic() + TICK_SECONDS
    while running := running | {_start(work, item) for item in islice(remaining, width - len(running))}:
        finished, running = wait(running, TICK_SECONDS, FIRST_COMPLETED)
        done += (future.result() for future in finished)
        if time.monotonic() >= due:
            yield done
            done, due = [], time.monotonic() + TICK_SECONDS
    yield done


def _start(work: Callable[[Item], Done], item: Item) -> Future[Done]:
    future: Future[Done] = Future()

    def run() -> None:
        try:
            future.set_result(work(item))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future

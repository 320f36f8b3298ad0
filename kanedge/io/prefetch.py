"""Work on frames that goes on beside inference."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def read_ahead(
    items: Iterator[T], depth: int, newest_only: bool = False
) -> Generator[T, None, None]:
    """Yield `items`, made up to `depth` ahead.

    With `newest_only` the maker never waits, and what was not taken in time is dropped, so a
    slow reader's delay cannot grow.
    """
    ready: deque[T] = deque(maxlen=depth)
    changed = threading.Condition()
    endings: list[BaseException | None] = []

    def make() -> None:
        ending = None
        try:
            for item in items:
                with changed:
                    changed.wait_for(lambda: newest_only or len(ready) < depth or endings)
                    if endings:
                        return
                    ready.append(item)
                    changed.notify()
        except BaseException as error:  # It is raised again on the reader's thread.
            ending = error
        with changed:
            endings.append(ending)
            changed.notify()

    maker = threading.Thread(target=make, daemon=True)
    maker.start()
    try:
        while True:
            with changed:
                changed.wait_for(lambda: ready or endings)
                if not ready:
                    break
                item = ready.popleft()
                changed.notify()
            yield item
        if endings[0]:
            raise endings[0]
    finally:
        with changed:
            endings.append(None)
            changed.notify()
        maker.join()


def side_by_side(
    work: Callable[[T], U], items: Iterable[T], threads: int, ahead: int = 1
) -> Generator[U, None, None]:
    """`map`, in order, with `ahead` items waiting for each of several threads.

    Codecs and networks leave Python's lock free.
    """
    if threads < 2:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        started = (pool.submit(work, item) for item in items)
        with closing(read_ahead(started, ahead * threads)) as futures:
            for future in futures:
                yield future.result()
    finally:
        pool.shutdown(cancel_futures=True)

"""Lets a process fork while other threads predict.

A child has none of its parent's other threads, but inherits the locks that they hold in OpenCV
and in the inference engines. So a fork waits until no other thread is in those.
"""

import ctypes
import os
import threading
from collections.abc import Callable
from contextlib import ContextDecorator
from typing import Any, Generic, TypeVar
from weakref import WeakSet

T = TypeVar("T")


class _ForkGuard(ContextDecorator):
    """A context that any number of threads may be in, and that a fork waits for."""

    def __init__(self) -> None:
        self._entrance, self._left = threading.Lock(), threading.Condition()
        self._depths: dict[int, int] = {}
        """For each thread that is inside."""
        self._engines: WeakSet[Any] = WeakSet()

    def __enter__(self) -> None:
        if (thread := threading.get_ident()) in self._depths:
            self._depths[thread] += 1
        else:
            with self._entrance:
                self._depths[thread] = 1

    def __exit__(self, *_: object) -> None:
        if self._depths[thread := threading.get_ident()] > 1:
            self._depths[thread] -= 1
        else:
            with self._left:
                del self._depths[thread]
                self._left.notify()

    def keep_in_child(self, engine: Any) -> None:
        """Freeing an engine waits for its threads, which a child lacks. So there it is kept."""
        self._engines.add(engine)

    def pause(self) -> None:
        self._entrance.acquire()
        self._left.acquire()
        self._left.wait_for(lambda: self._depths.keys() <= {threading.get_ident()})

    def resume(self) -> None:
        self._left.release()
        self._entrance.release()

    def resume_in_child(self) -> None:
        for engine in self._engines:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
        self.resume()


FORK_GUARD = _ForkGuard()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=FORK_GUARD.pause,
        after_in_parent=FORK_GUARD.resume,
        after_in_child=FORK_GUARD.resume_in_child,
    )


class lazy(Generic[T]):
    """A cached property that a fork waits for.

    Before Python 3.12, `functools.cached_property` makes every instance share one lock.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, _: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        with FORK_GUARD:
            return vars(instance).setdefault(self._compute.__name__, self._compute(instance))

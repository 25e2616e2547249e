"""Threads that work through a queue."""

import contextlib
import contextvars
import functools
import threading
import time
from collections.abc import Callable, Collection, Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")

SPARE_THREADS = 2
_LINGER_SECONDS = 10


class Crew(Generic[Item]):
    """`width` threads work at a time. Spare ones stand in for those whose work outlasts the `patience` for it.

    So the queue usually fills while the cores are busy, yet one endless item holds up no other. Threads start when
    they are needed and end when they are not, so nothing has to be closed.
    """

    def __init__(
        self,
        width: int,
        patience: Callable[[Item], float],
        choose: Callable[[Collection[Item]], Sequence[Item]],
        work: Callable[[Sequence[Item]], None],
    ) -> None:
        """`choose` picks what is worked on next, from all that waits with the oldest first. `work` must not raise."""
        self.waiting: dict[Item, None] = {}
        self._width, self._patience, self._choose, self._work = width, patience, choose, work
        self._changed = threading.Condition(threading.Lock())
        self._overdue_at: dict[int, float] = {}
        """By thread, for those that work."""
        self._thread_count = 0

    @property
    def is_idle(self) -> bool:
        return not self.waiting and not self._overdue_at

    def put(self, item: Item) -> None:
        with self._changed:
            self.waiting[item] = None
            if len(self.waiting) == 1:  # otherwise a thread is watching the queue already
                self._call_thread()

    def drop(self, item: Item) -> None:
        with self._changed:
            self.waiting.pop(item, None)

    def _call_thread(self) -> None:
        if self._thread_count > len(self._overdue_at):
            self._changed.notify()
        elif self._thread_count < self._width + SPARE_THREADS:
            with contextlib.suppress(RuntimeError):  # at the system's limit: those that there are will do
                serve = functools.partial(contextvars.Context().run, self._serve)  # some Pythons pass this thread's on
                threading.Thread(target=serve, name="recaffe-serving", daemon=True).start()
                self._thread_count += 1

    def _serve(self) -> None:
        while items := self._next():
            self._work(items)
            del items  # with their tensors

    def _next(self) -> Sequence[Item]:
        with self._changed:
            self._overdue_at.pop(threading.get_ident(), None)
            while not self.waiting or self._delay():
                is_woken = self._changed.wait(self._delay() if self.waiting else _LINGER_SECONDS)
                if not is_woken and not self.waiting and not self._overdue_at:
                    self._thread_count -= 1
                    return ()
            items = self._choose(self.waiting)
            for item in items:
                del self.waiting[item]
            self._overdue_at[threading.get_ident()] = time.monotonic() + self._patience(items[0])
            if self.waiting:
                self._call_thread()
            return items

    def _delay(self) -> float:
        """Until one more thread may work."""
        if len(self._overdue_at) < self._width:
            return 0
        return max(sorted(self._overdue_at.values())[-self._width] - time.monotonic(), 0)

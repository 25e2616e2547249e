"""A mapping that forgets its least recently used entries."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from .locks import Lock

Item = TypeVar("Item")


class BoundedCache(Generic[Item]):
    def __init__(self, capacity: int, making: Lock) -> None:
        self._capacity, self._making = capacity, making
        self._items: OrderedDict[Hashable, Item] = OrderedDict()

    def get(self, key: Hashable, make: Callable[[], Item]) -> Item:
        """The item for `key`. Threads that find theirs do not wait for one that is making another."""
        try:
            self._items.move_to_end(key)
            return self._items[key]
        except KeyError:
            pass
        with self._making:
            if key not in self._items:
                self._items[key] = make()
            item = self._items[key]
            while len(self._items) > self._capacity:
                self._items.popitem(last=False)
            return item

    def __contains__(self, key: Hashable) -> bool:
        return key in self._items

    def __len__(self) -> int:
        return len(self._items)

"""A bounded cache that threads can share."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Cache(Generic[T]):
    """Keeps the most recently used values, up to a number and a total weight. The newest always stays."""

    def __init__(self, count: int, weight: float = float("inf")) -> None:
        self.count, self.weight = count, weight
        self._entries: OrderedDict[Hashable, tuple[T, float]] = OrderedDict()
        self._total = 0.0
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: Hashable) -> T | None:
        with self._lock:
            entry = self._entries.get(key)
            if entry is None:
                return None
            self._entries.move_to_end(key)
            return entry[0]

    def put(self, key: Hashable, value: T, weight: float = 0) -> T:
        with self._lock:
            self._total += weight - self._entries.pop(key, (None, 0))[1]
            self._entries[key] = value, weight
            while len(self._entries) > 1 and (len(self._entries) > self.count or self._total > self.weight):
                self._total -= self._entries.popitem(last=False)[1][1]
        return value

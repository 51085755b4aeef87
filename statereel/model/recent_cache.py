"""A cache of limited size, for entries that cannot be computed by a plain function under `functools.lru_cache`."""

from collections import OrderedDict
from typing import Any, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class RecentCache(OrderedDict[K, V]):
    """A dict that holds the `limit` entries that were most recently passed to `keep`.

    Reading an entry does not renew it: call `keep` again for that. Callers on several threads need their own lock.
    """

    def __init__(self, limit: int) -> None:
        super().__init__()
        self._limit = limit

    def __reduce__(self) -> tuple[Any, ...]:
        return RecentCache, (self._limit,)  # a copy or a pickle starts empty

    def keep(self, key: K, value: V) -> V:
        """Stores the entry as the newest, drops the oldest if there are too many, and returns `value`."""
        self[key] = value
        self.move_to_end(key)
        if len(self) > self._limit:
            self.popitem(last=False)
        return value

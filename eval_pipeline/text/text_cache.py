"""A cache of what is made of texts, bounded by its size, since a text may be a line or a book."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, TypeVar

Made = TypeVar("Made")


class TextCache(Generic[Made]):
    """It drops what was used longest ago once the sizes add up to more than `most`."""

    def __init__(self, make: Callable[[str], Made], size: Callable[[Made], int], most: int) -> None:
        self._make, self._size, self._room = make, size, most
        self._kept: OrderedDict[str, Made] = OrderedDict()
        self._lock = threading.Lock()

    def __call__(self, text: str) -> Made:
        with self._lock:
            if text not in self._kept:
                self._kept[text] = made = self._make(text)
                self._room -= self._size(made)
            self._kept.move_to_end(text)
            while self._room < 0 and len(self._kept) > 1:
                self._room += self._size(self._kept.popitem(last=False)[1])
            return self._kept[text]

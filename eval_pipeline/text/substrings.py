"""Where a string stands in a text, without reading all of a long text for each of many strings."""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from heapq import merge
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

LONG = 50_000
"""A text with fewer characters is read through about as quickly as an index is asked."""
READINGS = 200
"""To read a text through this often costs about as much as to index it."""
STEP, WIDTH = 4, 16
"""The index has a hash of the `WIDTH` characters that begin at every `STEP`th place."""


def places(text: str, part: str) -> Iterator[int]:
    """Yield each place at which `part` begins, in order. They may overlap."""
    if len(text) >= LONG and len(part) >= STEP + WIDTH - 1:
        return _long_text(text).places(part)
    return _read_through(text, part)


def contains(text: str, part: str) -> bool:
    """Return `part in text`."""
    return part in text if len(text) < LONG else next(places(text, part), None) is not None


def count(text: str, part: str, most: int) -> int:
    """Return `text.count(part)`, but stop counting at `most`."""
    found = end = 0
    for at in places(text, part):
        if at >= end:
            found, end = found + 1, at + len(part)
        if found == most:
            break
    return found


def _read_through(text: str, part: str) -> Iterator[int]:
    at = -1
    while (at := text.find(part, at + 1)) >= 0:
        yield at


def _hashes(text: str, starts: range) -> "NDArray[np.int64]":
    import numpy as np

    return np.fromiter((hash(text[at : at + WIDTH]) for at in starts), np.int64, len(starts))


class _LongText:
    def __init__(self, text: str) -> None:
        self._text, self._searches = text, 0

    @cached_property
    def _index(self) -> "tuple[NDArray[np.int64], NDArray[np.intp]]":
        """The pieces' hashes in order, and the number of each piece."""
        hashes = _hashes(self._text, range(0, len(self._text), STEP))
        order = hashes.argsort(kind="stable")
        return hashes[order], order

    def places(self, part: str) -> Iterator[int]:
        self._searches += 1
        if self._searches <= READINGS:
            return _read_through(self._text, part)
        return merge(*(self._places(part, shift) for shift in range(STEP)))

    def _places(self, part: str, shift: int) -> Iterator[int]:
        """Yield the places that lie `shift` before an indexed one, by the part's rarest piece."""
        (hashes, order), offsets = self._index, range(shift, len(part) - WIDTH + 1, STEP)
        own = _hashes(part, offsets)
        firsts, ends = hashes.searchsorted(own), hashes.searchsorted(own, "right")
        rarest = int((ends - firsts).argmin())
        found = (int(each) * STEP for each in order[firsts[rarest] : ends[rarest]])
        starts = (at - offsets[rarest] for at in found if at >= offsets[rarest])
        return (at for at in starts if self._text.startswith(part, at))


_long_text = lru_cache(maxsize=16)(_LongText)

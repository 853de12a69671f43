"""Many short texts, indexed so that another is compared only with those that may be like it.

Every search gives just what comparing with all of them would give.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import islice

from eval_pipeline.text.words import holds, words

FEW = 8
"""This many texts are read more quickly than they are indexed."""


def members(bits: int) -> Iterator[int]:
    """Yield the places of the bits that are set, in order."""
    while bits:
        rest = bits & (bits - 1)
        yield (bits ^ rest).bit_length() - 1
        bits = rest


class KeyIndex:
    """Which items have which keys. A set of items is an int with a bit for each.

    So a key that all of them have costs hardly more than a rare one.
    """

    def __init__(self, items: Iterable[Iterable[object]]) -> None:
        having: dict[object, list[int]] = defaultdict(list)
        size = 0
        for size, keys in enumerate(items, 1):
            for key in {*keys}:
                having[key].append(size - 1)

        def bits(key: object) -> int:
            found = bytearray(size // 8 + 1)
            for at in having.get(key, ()):
                found[at // 8] |= 1 << at % 8
            return int.from_bytes(found, "little")

        self.having: Callable[[object], int] = lru_cache(maxsize=2048)(bits)
        self._every = (1 << size) - 1

    def having_all(self, keys: Iterable[object]) -> int:
        found = self._every
        for key in keys:
            found &= self.having(key)
        return found

    def by_share(self, keys: Iterable[object]) -> list[tuple[int, int]]:
        """Return each number of the keys that some items have, with those items, the most first."""
        digits: list[int] = []  # Of all the items' counts at once, in binary.
        for carry in map(self.having, keys):
            for at, digit in enumerate(digits):
                digits[at], carry = digit ^ carry, digit & carry
            digits += [carry] * bool(carry)
        groups = [(0, self._every)] * bool(self._every)
        for digit in reversed(digits):
            groups = [
                (2 * count + bit, part)
                for count, items in groups
                for bit, part in ((1, items & digit), (0, items & ~digit))
                if part
            ]
        return groups

    def sharing_most(self, keys: Sequence[object]) -> Iterator[int]:
        """Yield the items that have any key, by how many. Ties go by their first key, and place."""
        for _, items in self.by_share(keys):
            for own in map(self.having, keys):
                yield from members(items & own)
                items &= ~own


def in_order(first: Sequence[str], second: Sequence[str]) -> float:
    """Return the share of their words that two texts have in common, in the same order."""
    from rapidfuzz.distance import Indel

    return float(Indel.normalized_similarity(first, second))


class TextIndex:
    """Its searches give places in `texts`, and `among` is a set of those as in `KeyIndex`."""

    def __init__(self, texts: Sequence[str], read: Sequence[Sequence[str]] = ()) -> None:
        """`read` is the words of each, where they are not to be its `words`."""
        self._texts, self._read = texts, read

    @cached_property
    def words(self) -> Sequence[Sequence[str]]:
        return self._read or [*map(words, self._texts)]

    @cached_property
    def by_word(self) -> KeyIndex:
        return KeyIndex(self.words)

    @cached_property
    def _by_length(self) -> dict[int, int]:
        index = KeyIndex([len(each)] for each in self.words)
        return {length: index.having(length) for length in {*map(len, self.words)}}

    @cached_property
    def sizes(self) -> list[int]:
        """How many different words each has."""
        return [len({*each}) for each in self.words]

    @cached_property
    def _by_size(self) -> KeyIndex:
        return KeyIndex([size] for size in self.sizes)

    def holding(self, quote: str, among: int = -1) -> Iterator[int]:
        likely = (1 << len(self._texts)) - 1
        if len(self._texts) > FEW:
            likely = self.by_word.having_all(words(quote))
        return (at for at in members(likely & among) if holds(self._texts[at], quote))

    def held_by(self, text: str) -> Iterator[int]:
        groups = self.by_word.by_share({*words(text)})
        likely = sum(items & self._by_size.having(shared) for shared, items in groups)
        return (at for at in members(likely) if holds(text, self._texts[at]))

    def alike(self, own: Sequence[str], least: float, among: int = -1) -> Iterator[int]:
        """Yield all whose `in_order` may reach `least`, those that share most words first."""
        for shared, items in self.by_word.by_share(own):
            possible = 0
            for length, having in self._by_length.items() if items & among else ():
                most = 2 * min(shared, length) / (len(own) + length) if own or length else 1
                possible |= having if most >= least or math.isclose(most, least) else 0
            yield from members(items & among & possible)

    def most_alike(self, own: Sequence[str], least: float) -> Iterator[int]:
        """Yield all that may have the highest `in_order`, if that reaches `least`."""
        first = (in_order(own, self.words[at]) for at in islice(self.alike(own, least), FEW))
        return self.alike(own, max([least, *first]))

"""BM25 for replays, which search hundreds of corpora that differ in a few chunks.

bm25s weighs every term of a corpus before its first search. This counts each chunk's terms once,
and weighs only those that are asked for. A test holds its scores to those of bm25s.
"""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eval_pipeline.targets.engine.pieces import IndexEntry

K1, B = 1.5, 0.75


class Scorer(NamedTuple):
    """BM25 over one list of entries."""

    has: Callable[[str], bool]
    scores: Callable[[Sequence[str]], NDArray[np.float64]]
    """From the terms of a search to the score of each entry."""


class Postings:
    def __init__(self) -> None:
        self._rows: dict[str, int] = {}
        self._lengths = array("i")
        self._places: dict[str, tuple[array[int], array[int]]] = defaultdict(
            lambda: (array("i"), array("i"))
        )

    def _row(self, terms: str) -> int:
        if terms not in self._rows:
            self._rows[terms], counts = len(self._rows), Counter(terms.split())
            self._lengths.append(counts.total())
            for term, count in counts.items():
                self._places[term][0].append(self._rows[terms])
                self._places[term][1].append(count)
        return self._rows[terms]

    def scorer(self, entries: list[IndexEntry]) -> Scorer:
        rows = np.array([self._row(entry.terms or "") for entry in entries])
        lengths = np.array(self._lengths)[rows]
        damping = K1 * (1 - B + B * lengths / (lengths.mean() or 1))

        @cache
        def weights(term: str) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
            everywhere, (places, counts) = np.zeros(len(self._rows)), self._places[term]
            everywhere[np.array(places, np.intp)] = counts
            having = np.flatnonzero(own := everywhere[rows])
            rarity = math.log(1 + (len(rows) - len(having) + 0.5) / (len(having) + 0.5))
            return having, rarity * (own[having] / (damping[having] + own[having]))

        def scores(terms: Sequence[str]) -> NDArray[np.float64]:
            total = np.zeros(len(rows))
            for having, weight in map(weights, terms):
                total[having] += weight
            return total

        return Scorer(lambda term: len(weights(term)[0]) > 0, scores)

"""A retrieved passage, read as it stands in its page, wherever a chunker cut it."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Container, Iterable, Iterator, Sequence
from difflib import Match, SequenceMatcher
from functools import lru_cache
from itertools import accumulate, islice, product
from typing import NamedTuple

import regex

from eval_pipeline.datasets.readers.markdown import as_seen
from eval_pipeline.text import substrings
from eval_pipeline.text.blocks import Placed, placed
from eval_pipeline.text.sentences import split_sentences
from eval_pipeline.text.words import FUNCTION_WORDS, UNSPACED

LONGEST_SENTENCE = 400
"""A passage is completed by at most this many characters at each end."""
ALIGNED = 150
"""Aligning takes quadratic time, so a longer passage goes in steps of this many words."""
SOLID = 3
"""This many words in a row are not in both a passage and its page by chance."""

_SAID = regex.compile(
    r"(?:[\p{L}\p{N}\p{M}\p{Sc}\p{So}%<>]+|(?<=\d)[.,:](?=\d)|(?<![\w-])[-−](?=\d))+"
)
_WORD = regex.compile(rf"(?V1){UNSPACED}|[\w--{UNSPACED}--_]+|\p{{So}}")
_PIECE = regex.compile(r"\d+|\p{Lu}+(?!\p{Ll})|.[^\p{Lu}\d]*")
_VISIBLE = re.compile(r"\S")
_FENCE = re.compile(r"^[ \t]*(```+|~~~+)(.*)\n?(.*)", re.MULTILINE)

Span = tuple[int, int]


class Page(NamedTuple):
    text: str
    originals: Sequence[str] = ()


class _Excerpt(NamedTuple):
    page: str
    spans: list[Span]
    before: str = ""
    after: str = ""
    """What a system put round the passage, such as its title or its source."""


def as_they_stand(passages: Iterable[tuple[str, Sequence[Page]]]) -> list[str]:
    """Return the parts of their pages that the passages were cut from. Each has its likely pages.

    A cut sentence or row is completed, a row gets its table's header, and code gets its fence.
    Passages that share a table become one. What a reader of the page does not see is left out.
    A passage that its page lacks, as from a stale index, is read by itself.
    """
    found: dict[int, tuple[str, _Excerpt]] = {}
    tables: dict[tuple[str, int], int] = {}
    for at, (passage, pages) in enumerate(passages):
        own = _excerpt(passage, pages)
        cut = {(own.page, table) for span in own.spans for table in _tables(own.page, span)}
        others = sorted({tables[each] for each in cut & tables.keys()})
        first = min([at, *others])
        for _, other in map(found.pop, others):
            before, after = (f"{a}\n\n{b}" for a, b in zip(other[2:], own[2:], strict=True))
            own = _Excerpt(own.page, [*other.spans, *own.spans], before, after)
        found[first] = passage, own
        tables |= {key: first for key in (*cut, *tables) if key in cut or tables[key] in others}
    texts = ((passage, _shown(own)) for _, (passage, own) in sorted(found.items()))
    return [passage if text == passage.strip() else text for passage, text in texts if text]


def _excerpt(passage: str, pages: Sequence[Page]) -> _Excerpt:
    for before, core, after in _cores(passage.strip()) if pages else ():
        for text, originals in pages:
            if (spans := _spans(core, text, (*originals,))) is not None:
                return _Excerpt(text, spans, _alone(before), _alone(after))
    return _Excerpt("", [], _alone(passage))


@lru_cache(maxsize=2048)
def _spans(passage: str, page: str, originals: tuple[str, ...]) -> list[Span] | None:
    """Return None unless some form of the page has the passage, with nothing changed."""
    if passage and (at := next(substrings.places(page, passage), -1)) >= 0:
        return [_completed(page, at, at + len(passage))]
    if not (own := _squeezed.__wrapped__(passage)[0]):
        return None
    if (at := next(substrings.places(_squeezed(page)[0], own), -1)) >= 0:
        start, end = _unsqueezed(page, at), _unsqueezed(page, at + len(own) - 1) + 1
        if passage.endswith(".") and page[end : end + 1].isalnum():  # "£1." is no part of "£12".
            return None
        return [_completed(page, start, end)]
    if not any(substrings.contains(_squeezed(each)[0], own) for each in originals):
        return None
    said = [part for word in _WORD.findall(passage) for part in _parted(word, _indexed(page)[2])]
    pieces = (said[at : at + 2 * ALIGNED] for at in range(0, max(len(said) - ALIGNED, 1), ALIGNED))
    return [_completed(page, *span) for piece in pieces for span in _aligned(piece, page)]


def _cores(passage: str) -> Iterator[tuple[str, str, str]]:
    """Yield the passage, and then it without a first line, a first paragraph or a last one."""
    yield "", passage, ""
    opening = re.search(r"\n(?![a-z\d])", passage), re.search(r"\n\s*\n", passage)
    starts = dict.fromkeys([0, *(found.end() for found in opening if found)])
    ends = dict.fromkeys([len(passage), max(passage.rfind("\n\n"), 0)])
    for start, end in islice(product(starts, ends), 1, None):
        if (end - start) * 2 > len(passage):
            yield passage[:start], passage[start:end].strip(), passage[end:]


@lru_cache(maxsize=1024)
def _alone(passage: str) -> str:
    """Read a passage whose page is unknown. A bare fence with a gap below it closes some code."""
    fence = _FENCE.search(passage)
    if fence and fence[1][0] == "`" and not (fence[2].strip() or fence[3].strip()):
        passage = f"{fence[1]}\n{passage}"
    if "<!--" not in passage.partition("-->")[0] and re.search(r"-->[ \t]*$", passage, re.M):
        passage = f"<!-- {passage}"
    return as_seen(passage)


@lru_cache(maxsize=128)
def _squeezed(text: str) -> tuple[str, list[int], list[int]]:
    """Return it with no spaces, hyphens and marks, and where each run is in that and in it."""
    runs = [*_SAID.finditer(text)]
    own = [unicodedata.normalize("NFKC", run[0]) for run in runs]
    return "".join(own), [*accumulate(map(len, own), initial=0)], [run.start() for run in runs]


def _unsqueezed(text: str, at: int) -> int:
    _, here, there = _squeezed(text)
    run = bisect_right(here, at) - 1
    return min(there[run] + at - here[run], len(text) - 1)


@lru_cache(maxsize=64)
def _indexed(page: str) -> tuple[list[str], list[Span], dict[str, list[int]]]:
    found = [*_WORD.finditer(page)]
    places: dict[str, list[int]] = {}
    for at, word in enumerate(found):
        places.setdefault(word[0], []).append(at)
    return [word[0] for word in found], [word.span() for word in found], places


def _parted(word: str, known: Container[str]) -> list[str]:
    """Text that was taken from HTML may run its cells together, as in `PlanPrice`."""
    if word in known:
        return [word]
    pieces, parts = _PIECE.findall(word), list[str]()
    while pieces:
        ends = range(min(len(pieces), SOLID), 0, -1)
        end = next((end for end in ends if "".join(pieces[:end]) in known), 1)
        parts.append("".join(pieces[:end]))
        del pieces[:end]
    return parts


def _aligned(ours: list[str], page: str) -> Iterator[Span]:
    """Yield the stretches of the page that have the passage's words, with markup between them."""
    theirs, spans, places = _indexed(page)
    reach = 2 * len(ours) + 20
    # Each rare word votes for where the passage begins, so that only that part is compared.
    rare = sorted((len(places[w]), at) for at, w in enumerate(ours) if w in places)[:30]
    starts = sorted(there - at for _, at in rare for there in places[ours[at]][:200])
    if not starts:
        return
    votes = (bisect_right(starts, start + len(ours)) - at for at, start in enumerate(starts))
    best = max(zip(votes, starts, strict=True), key=lambda each: each[0])[1]
    low = max(best - reach, 0)
    matcher = SequenceMatcher(None, ours, theirs[low : best + 2 * reach], autojunk=False)
    runs: list[list[Match]] = []
    for match in matcher.get_matching_blocks()[:-1]:
        last = runs[-1][-1] if runs else None
        if last and match.b - last.b - last.size <= SOLID:
            runs[-1].append(match)
        else:
            runs.append([match])
    sizes = [sum(match.size for match in run) for run in runs]
    for run, size in zip(runs, sizes, strict=True):
        said = {word.lower() for match in run for word in ours[match.a : match.a + match.size]}
        if size >= min(SOLID, max(sizes)) and said - FUNCTION_WORDS:
            yield spans[low + run[0].b][0], spans[low + run[-1].b + run[-1].size - 1][1]


def _completed(page: str, start: int, end: int) -> Span:
    """Return the span with the rest of the sentence, or line of code, at each of its ends."""
    if end - start >= _outline(page)[0]:
        return start, end
    low, high = max(start - LONGEST_SENTENCE, 0), end + LONGEST_SENTENCE
    edges = [*accumulate(map(len, split_sentences(page[low:high])), initial=low)]
    edges = edges[bool(low) : -1 if high < len(page) else None]
    first = max((edge for edge in edges if edge <= start), default=start)
    last = min((edge for edge in edges if edge >= end), default=end)
    if _block_at(page, start).kind == "code":
        first = page.rfind("\n", 0, start) + 1
    if _block_at(page, end - 1).kind == "code":
        last = at if (at := page.find("\n", end)) >= 0 else len(page)
    return first, first + len(page[first:last].rstrip())


@lru_cache(maxsize=256)
def _outline(page: str) -> tuple[int, list[Placed]]:
    """Return its length and its blocks. A page with no table and no code is not parsed."""
    has_either = any(sign in page for sign in ("|", "```", "~~~"))
    return len(page.strip()), placed(page) if has_either else []


def _block_at(page: str, at: int) -> Placed:
    blocks = _outline(page)[1]
    before = bisect_right(blocks, at, key=lambda each: each.start)
    is_in_one = before and at <= blocks[before - 1].end
    return blocks[before - 1] if is_in_one else Placed("paragraph", at, at)


def _tables(page: str, span: Span) -> Iterator[int]:
    """Yield where the tables begin in which the span begins or ends."""
    for block in (_block_at(page, at) for at in (span[0], span[1] - 1)):
        if block.kind in ("header", "row"):
            yield block.lead[0] if block.kind == "row" else block.start


def _shown(excerpt: _Excerpt) -> str:
    page, text, done = excerpt.page, "", 0
    for start, end in sorted(excerpt.spans):
        first, last = _block_at(page, start), _block_at(page, end - 1)
        if first.kind in ("header", "row") or (first.kind == "code" and start < first.lead[1]):
            start = first.start
        end = last.end if last.kind in ("header", "row") else end
        if text and end <= done:
            continue
        if text and not _VISIBLE.search(page, done, start):
            text += page[done:end]
        elif text and first.lead[1] and first.lead[0] < done:
            text += f"\n{page[start:end]}"
        else:
            lead = page[slice(*first.lead)] * (first.lead[0] < start)
            text += f"{_closing(page, done)}\n\n{lead}{page[start:end]}"
        done = max(done, end)
    parts = excerpt.before, text + _closing(page, done), excerpt.after
    return "\n\n".join(filter(None, map(str.strip, parts)))


def _closing(page: str, at: int) -> str:
    """Return the fence that a block of code lacks, if it is cut there."""
    block = _block_at(page, at - 1)
    fence = _FENCE.search(page, *block.lead) if block.kind == "code" and at < block.end else None
    return f"\n{fence[1]}" if fence else ""

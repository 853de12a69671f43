"""Whether a retrieved passage still stands on its page."""

import html
import json
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from functools import lru_cache

from eval_pipeline.text.sentences import sentences
from eval_pipeline.text.substrings import contains
from eval_pipeline.text.text_index import TextIndex, members
from eval_pipeline.text.words import as_shown, holds, spaced, words

NEARLY_THE_SAME = 0.7
_MARKUP = re.compile(r"[`{|&]|<[a-zA-Z/!]|\]|://")
_TAG = re.compile(r"</?[a-zA-Z][\w-]*(?:\s[^<>]*=[^<>]*)?/?>")
_BLOCK_TAG = re.compile(r"</?(?:p|br|div|li|tr|td|th|h\d|title|source|content|text)\s*/?>")
_SOURCE = r"(?:source|file(?:[ _]?(?:name|path))?|path|url|page|section|title|doc(?:ument)?|chunk)"
_SOURCE_AFTER = re.compile(
    rf"(?:^{_SOURCE}(?:[ _]id)?: .*(?:\n[\w ]+: .*)*"
    rf"|[(\[]{_SOURCE}\b[^()\[\]]*[)\]]|\[[^\s\[\]]+\])\Z",
    re.IGNORECASE | re.MULTILINE,
)


def outdated(passage: str, page: str, old_page: str | None) -> str | None:
    """A sentence of the passage that the page does not say, if there is one.

    A system may put a title before a passage or its source after it, add markup or strip it, or
    cut it within a word.
    """
    found = _stray_sentence(passage, page, old_page)
    if found and (bare := _unwrapped(passage)) != passage:
        return _stray_sentence(bare, page, old_page)
    return found


def _unwrapped(passage: str) -> str:
    """The passage without what a system wraps it in for its prompt."""
    with suppress(ValueError, AttributeError, RecursionError):
        passage = max(
            (each for each in json.loads(passage).values() if isinstance(each, str)), key=len
        )
    text = html.unescape(_TAG.sub("", _BLOCK_TAG.sub("\n\n", passage))).strip()
    return _SOURCE_AFTER.sub("", text)


def _stray_sentence(passage: str, page: str, old_page: str | None) -> str | None:
    now, then = _page_as_shown(page), _page_as_shown(old_page or "")
    shown = {sentence: as_shown(sentence) for sentence in sentences(passage)}
    strays = [sentence for sentence, own in shown.items() if words(own) and not holds(now, own)]
    if not strays:
        return next((sentence for sentence in shown if goes_on(sentence, page)), None)
    if once_true := [sentence for sentence in strays if holds(then, shown[sentence])]:
        return once_true[0]
    said, (known, in_order, runs) = words(as_shown(passage)), _vocabulary(now)
    matching = [at for at, run in enumerate(_runs_of(said)) if run in runs]
    if not said or not matching:
        return None if known.issuperset(said) else strays[0]
    foreign = {*said[matching[0] : -1]} - known
    at = bisect_left(in_order, last := said[-1])  # It may be cut short.
    foreign |= set() if "".join(in_order[at : at + 1]).startswith(last) else {last}
    altered = (s for s in strays if foreign & {*words(shown[s])} or _is_altered(shown[s], page))
    return next(altered, None)


_page_as_shown = lru_cache(maxsize=64)(as_shown)


@lru_cache(maxsize=64)
def _vocabulary(page: str) -> tuple[set[str], list[str], set[tuple[str, ...]]]:
    """Return its words, as a set and in alphabetical order, and its runs of three."""
    said = spaced(page).split()
    return {*said}, sorted({*said}), {*_runs_of(said)}


def _runs_of(said: list[str]) -> Iterator[tuple[str, ...]]:
    return zip(said, said[1:], said[2:], strict=False)


@lru_cache(maxsize=64)
def _worded(page: str) -> tuple[list[str], TextIndex]:
    """Return its sentences, and an index of them as they are shown."""
    found = [*dict.fromkeys(sentences(page))]
    return found, TextIndex([*map(as_shown, found)])


def goes_on(sentence: str, page: str) -> bool:
    """Whether it ends with a full stop, where the page goes on, as with a condition."""
    if not sentence.endswith((".", "。")) or sentence.endswith("..") or contains(page, sentence):
        return False
    own, (every, index) = spaced(as_shown(sentence)), _worded(page)
    likely = members(index.by_word.having_all(own.split()))
    having = ((every[at], f" {' '.join(index.words[at])} ") for at in likely)
    ends = [text.endswith(own) or _MARKUP.search(each) for each, text in having if own in text]
    return bool(ends) and not any(ends)


def _is_altered(sentence: str, page: str) -> bool:
    """Whether the page has it with other words in its midst.

    Taking markup out replaces no word, and drops some only from a sentence that has markup.
    """
    said, (rivals, index) = words(sentence), _worded(page)
    size, best, nearest = len({*said}), (-1.0, 0), ""
    theirs: Sequence[str] = ()
    for shared, having in index.by_word.by_share({*said}):
        if shared / size < best[0]:
            break
        for at in members(having):
            if (overlap := (shared / (size + index.sizes[at] - shared), -at)) > best:
                best, nearest, theirs = overlap, rivals[at], index.words[at]
    # A file with no full stops is one sentence, which would take long to align.
    if 2 * len(said) / (len(said) + len(theirs)) < NEARLY_THE_SAME:
        return False
    matcher = SequenceMatcher(None, said, theirs, autojunk=False)
    edits = {edit[0] for edit in matcher.get_opcodes()[1:-1]} - {"equal"}
    is_altered = "replace" in edits or (bool(edits) and not _MARKUP.search(nearest))
    return is_altered and matcher.ratio() >= NEARLY_THE_SAME

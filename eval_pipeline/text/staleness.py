"""Whether a retrieved passage still stands on its page."""

import html
import json
import re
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
    said, text = words(as_shown(passage)), spaced(now)
    runs = (f" {' '.join(said[at : at + 3])} " for at in range(len(said) - 2))
    matching = [at for at, run in enumerate(runs) if contains(text, run)]
    known = _vocabulary(now)
    if not said or not matching:
        return None if known.issuperset(said) else strays[0]
    foreign = {*said[matching[0] : -1]} - known
    foreign |= {said[-1]} if said[-1] not in known and f" {said[-1]}" not in text else set()
    altered = (s for s in strays if foreign & {*words(shown[s])} or _is_altered(shown[s], page))
    return next(altered, None)


_page_as_shown = lru_cache(maxsize=64)(as_shown)


@lru_cache(maxsize=64)
def _vocabulary(page: str) -> frozenset[str]:
    return frozenset(spaced(page).split())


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
    best, nearest, theirs = (-1.0, 0), "", list[str]()
    for shared, having in index.by_word.by_share({*said}):
        if shared / len({*said}) < best[0]:
            break
        for at in members(having):
            if (overlap := (shared / len({*index.words[at], *said}), -at)) > best:
                best, nearest, theirs = overlap, rivals[at], [*index.words[at]]
    matcher = SequenceMatcher(None, said, theirs, autojunk=False)
    edits = {edit[0] for edit in matcher.get_opcodes()[1:-1]} - {"equal"}
    is_altered = "replace" in edits or (bool(edits) and not _MARKUP.search(nearest))
    return is_altered and matcher.ratio() >= NEARLY_THE_SAME

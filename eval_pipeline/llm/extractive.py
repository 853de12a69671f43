"""The `extractive` model: it answers by quoting the prompt's passages, offline and repeatably.

Like any model it sees only the rendered prompt. It finds the passages by their `<source>` tags
and the question in the text round them.
"""

import math
import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from eval_pipeline.text.sentences import is_heading, sentences
from eval_pipeline.text.text_cache import TextCache
from eval_pipeline.text.words import are_overlapping_pairs, terms

REFUSAL = "The documents do not cover that."
MOST_SENTENCES = 2
ENOUGH_TO_ANSWER = 0.3
"""The share of the question's weight that the best sentence must match."""
ENOUGH_TO_ADD = 0.2
"""The further share that each later sentence must match."""
NEARBY_CREDIT = 0.35
"""What a term counts for when it is not in the sentence, but elsewhere in its passage."""
TOPIC_CREDIT = 0.5
"""What matching the earlier questions counts for, beside matching this one."""
TERMS_KEPT = 2_000_000
"""Many cases retrieve the same passages. Those that are kept take some 100 MB in English."""

_PASSAGE = re.compile(r'<source id="([^\n]*)">\n(.*?)\n</source>', re.DOTALL)
_LABELLED_QUESTION = re.compile(
    r"(?:\b(?:question|query|q)|问题)[*_]*[ \t]*[:：]\s*(.+?)(?=\n\s*\n|\n[\w *]{1,20}[:：]|\Z)",
    re.IGNORECASE | re.DOTALL,
)
_BETWEEN_NUMBERS = re.compile(r"(?<=\d)\t(?=\d)")
"""As a space, the tab between two cells of a row would make one number of 5 and 200."""
_ROW = re.compile(r"^(\|.*\w.*\|)[ \t]*$", re.MULTILINE)
"""A table's row is quoted whole, since one cell may ask what the next one answers."""
_TAGGED_QUESTION = re.compile(r"<(?:question|query)>(.+?)</(?:question|query)>", re.DOTALL)


class _Sentence(NamedTuple):
    source_id: str
    text: str
    terms: frozenset[str]
    nearby: frozenset[str]
    """The terms of its passage. Both have only those that are asked about."""


class _Passage(NamedTuple):
    terms: list[str]
    sentences: list[tuple[str, list[str]]]
    """Each with its terms."""


def complete(prompt: str, earlier: str = "") -> str:
    """`earlier` questions choose among the sentences that answer this one, and admit no other."""
    asked, before = terms(_question(_PASSAGE.sub("\n\n", prompt))), terms(earlier)
    candidates = _sentences(prompt, frozenset([*asked, *before]))
    weights, topic = _weights(asked, candidates), _weights(before, candidates) if before else {}
    chosen: list[_Sentence] = []
    while candidates and len(chosen) < MOST_SENTENCES:
        credit = 0.0 if chosen else NEARBY_CREDIT
        matches = [_match(sentence, weights, credit) for sentence in candidates]
        merits = {
            at: match + TOPIC_CREDIT * _match(candidates[at], topic, NEARBY_CREDIT)
            for at, match in enumerate(matches)
            if match >= (ENOUGH_TO_ADD if chosen else ENOUGH_TO_ANSWER)
        }
        if not merits:
            break
        best = candidates[max(merits, key=merits.__getitem__)]
        chosen.append(best)
        weights = {term: weight for term, weight in weights.items() if term not in best.terms}
    return " ".join(f"{sentence.text} [{sentence.source_id}]" for sentence in chosen) or REFUSAL


def _question(text: str) -> str:
    """What is labelled as the question, else the last line that asks, else the last that says."""
    if marked := _TAGGED_QUESTION.findall(text) or _LABELLED_QUESTION.findall(text):
        return str(marked[-1])
    lines = [line for line in map(str.strip, text.split("\n")) if line[-1:] not in ":："]
    asking = [line for line in lines if "?" in line or "？" in line]
    return (asking or lines or [""])[-1]


def _sentences(prompt: str, asked: frozenset[str]) -> list[_Sentence]:
    found: dict[str, _Sentence] = {}
    for source_id, passage in _PASSAGE.findall(prompt):
        read = _passage(passage)
        nearby = asked.intersection(read.terms)
        for text, own in read.sentences:
            found.setdefault(text, _Sentence(source_id, text, asked.intersection(own), nearby))
    return list(found.values())


def _read(passage: str) -> _Passage:
    parts = _ROW.split(_BETWEEN_NUMBERS.sub(" | ", passage))
    texts = (
        text
        for at, part in enumerate(parts)
        for text in ([" ".join(part.split())] if at % 2 else sentences(part))
    )
    return _Passage(terms(passage), [(text, terms(text)) for text in texts if not is_heading(text)])


_passage = TextCache(_read, lambda read: len(read.terms) + 10, TERMS_KEPT)


def _weights(asked: list[str], candidates: list[_Sentence]) -> dict[str, float]:
    """A question's terms, the rare ones weighing most, adding up to 1."""
    frequency = Counter(term for sentence in candidates for term in sentence.terms)
    # In unspaced text, a pair of characters that overlaps a known pair, and is itself unknown,
    # mostly straddles two words. It would count as a rare word that the passages lack.
    straddling = {
        term
        for first, second in pairwise(asked)
        if are_overlapping_pairs(first, second) and (frequency[first] or frequency[second])
        for term in (first, second)
        if not frequency[term]
    }
    rarity = {
        term: math.log(1 + len(candidates) / max(frequency[term], 1))
        for term in asked
        if term not in straddling
    }
    total = math.fsum(rarity.values())
    return {term: value / total for term, value in rarity.items() if total}


def _match(sentence: _Sentence, weights: dict[str, float], nearby_credit: float) -> float:
    if sentence.terms.isdisjoint(weights):
        return 0.0
    matched = math.fsum(
        weight if term in sentence.terms else weight * nearby_credit
        for term, weight in weights.items()
        if term in sentence.nearby
    )
    return round(matched, 9)  # The last bits of a logarithm differ between platforms.

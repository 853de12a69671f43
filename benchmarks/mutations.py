"""Sentences of the XQuAD pages, each made false in one place, and its questions as statements.

Nothing here comes from the judge: sentences are cut and changed by rules of their own, and the
names are answers that XQuAD's annotators marked.
"""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import NamedTuple

_END = re.compile(r"(?<=[a-z]{3}\.) (?=[A-Z])|(?<=。)|\n")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_NAME = re.compile(r"[A-Z][a-z]+(?: [A-Z][a-z]+)*")
_ASKING = re.compile(
    r"(?i)\b(?:what|whom?|which|when|where|how m(?:any|uch))\b|什么|谁|多少|哪[个些里]?"
)
_AUXILIARY = r"\b(is|are|was|were|has|have|had|could|would|should)\b(?! not| no |n't)"
_NEGATED = [
    (_AUXILIARY, r"\1 not"),
    (_AUXILIARY, r"\1n't"),
    (r"\b([a-z]{3,}ed) (?=the |an? )", r"never \1 "),
    (r"(?<![不但于或而还总只])是", "不是"),
    (r"(?<![不社议教机国员大工协学])(会|可以|能够|需要)", r"不\1"),
    (r"(?<![没所只还具拥含现])有(?![关些效时限])", "没有"),
    (r"(?<![未植])被", "未被"),
]
_AFFIRMED = [(r" (?:not(?! only)|never)\b", ""), (r"不(?=[是会能再可])|没(?=有)", "")]


class Page(NamedTuple):
    id: str
    text: str
    names: list[str]
    other_names: list[str]
    """Those of other pages that this one does not have."""


Mutation = Callable[[str, Page, Random], str | None]


def pages(data: Path, language: str) -> list[Page]:
    folder = data / f"xquad_{language}"
    named = {
        case["id"] for case in _cases(data / "xquad_en") if _NAME.fullmatch(case["expected_answer"])
    }
    cases = [case for case in _cases(folder) if case["id"] in named]
    every = sorted({case["expected_answer"] for case in cases})
    found = []
    for file in sorted(folder.glob("corpus/*.md")):
        text = file.read_text("utf-8")
        own = {case["expected_answer"] for case in cases if file.stem in case["expected_sources"]}
        found.append(Page(file.stem, text, sorted(own), [n for n in every if n not in text]))
    return found


def _cases(folder: Path) -> list[dict]:
    with (folder / "cases.jsonl").open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def reworded(data: Path, language: str) -> Iterator[tuple[str, list[str], list[str]]]:
    """A question with its answer in place of the question word: a true claim in other words.

    With it come the paragraphs of its page that have the answer, and the others.
    """
    folder = data / f"xquad_{language}"
    for case in _cases(folder):
        answer, question = case["expected_answer"], case["question"].rstrip("?？ ")
        if asking := _ASKING.search(question):
            page = folder / "corpus" / f"{case['expected_sources'][0]}.md"
            paragraphs = page.read_text("utf-8").split("\n\n")[1:]
            yield (
                question[: asking.start()] + answer + question[asking.end() :],
                [each for each in paragraphs if answer in each],
                [each for each in paragraphs if answer not in each],
            )


def mutated(page: Page, mutation: Mutation) -> Iterator[str]:
    """Each sentence that the mutation applies to, changed the same way on every run."""
    for sentence in map(str.strip, _END.split(page.text)):
        is_prose = len(sentence) >= 10 and not sentence.startswith("#")
        if is_prose and (changed := mutation(sentence, page, Random(sentence))):
            yield changed


def _rewrite(sentence: str, rules: list[tuple[str, str]], random: Random) -> str | None:
    changes = [
        sentence[: match.start()] + match.expand(new) + sentence[match.end() :]
        for old, new in rules
        for match in re.finditer(old, sentence)
    ]
    return random.choice(changes) if changes else None


def _swap(sentence: str, old: list[str], new: list[str], random: Random) -> str | None:
    pairs = [(a, b) for a in old if a in sentence for b in new if a not in b and b not in a]
    return sentence.replace(*random.choice(pairs), 1) if pairs else None


def _renumber(sentence: str, new: Callable[[str], list[str]], random: Random) -> str | None:
    changes = [
        sentence[: match.start()] + number + sentence[match.end() :]
        for match in _NUMBER.finditer(sentence)
        for number in new(match[0])
        if number != match[0]
    ]
    return random.choice(changes) if changes else None


def number_changed(sentence: str, page: Page, random: Random) -> str | None:
    return _renumber(sentence, lambda old: [old[:-1] + digit for digit in "123456789"], random)


def number_from_the_page(sentence: str, page: Page, random: Random) -> str | None:
    numbers = sorted(set(_NUMBER.findall(page.text)))
    return _renumber(sentence, lambda old: numbers, random)


MUTATIONS: dict[str, Mutation] = {
    "verbatim": lambda sentence, page, random: sentence,
    "number changed": number_changed,
    "number from the same page": number_from_the_page,
    "negation added": lambda sentence, page, random: _rewrite(sentence, _NEGATED, random),
    "negation removed": lambda sentence, page, random: _rewrite(sentence, _AFFIRMED, random),
    "name from another page": lambda sentence, page, random: _swap(
        sentence, page.names, page.other_names, random
    ),
    "name from the same page": lambda sentence, page, random: _swap(
        sentence, page.names, page.names, random
    ),
}

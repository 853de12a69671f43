"""The one reading of an answer, which every check and judge shares."""

import re
from collections.abc import Collection, Container, Iterator
from functools import cached_property, lru_cache
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

from eval_pipeline.text import markdown
from eval_pipeline.text.citations import (
    SOURCES,
    Citation,
    cited,
    listed,
    names_a_file,
    with_names_whole,
)
from eval_pipeline.text.courtesies import without_courtesies
from eval_pipeline.text.refusals import clauses, is_refusal, may_refuse
from eval_pipeline.text.sentences import split_sentences
from eval_pipeline.text.words import holds

_NAMES = "think|thinking|thought|thoughts|reasoning|reflection|scratchpad"
_MARK = re.compile(r"[<◁]|THINK\]")
_TAG = re.compile(
    rf"""(?<!`)(?:
      (?P<opens> <(?:\w+:)?(?:{_NAMES})(?:\ [^<>]{{0,80}})?> | \[THINK\] | ◁think▷
        | <\|begin_of_thought\|> | <\|channel\|>analysis<\|message\|> )
    | </(?:\w+:)?(?:{_NAMES})> | \[/THINK\] | ◁/think▷ | <\|end_of_thought\|>
    | <\|channel\|>final<\|message\|>
    )(?!`)""",
    re.IGNORECASE | re.VERBOSE,
)


def without_thinking(answer: str) -> str:
    """Some servers leave out the opening tag, and an answer that was cut off has no closing one."""
    if not _MARK.search(answer):
        return answer
    kept, at, opened = "", 0, None
    for tag in _TAG.finditer(answer):
        if tag["opens"]:
            opened = opened or tag
        elif opened:
            kept, at, opened = kept + answer[at : opened.start()], tag.end(), None
        elif not kept.strip():
            at = tag.end()
    rest = answer[at:]
    if opened and not (before := answer[at : opened.start()]).rpartition("\n")[2].strip():
        rest = before  # In the middle of a line, a lone tag is only being talked about.
    return answer if rest == answer else (kept + rest).strip()


if TYPE_CHECKING:
    from eval_pipeline.text.quantities import Quantity

_SOURCES_FOLLOW = re.compile(
    rf"(?:^[^\w\ue000]{{0,4}}|(?<=[.!?。])\ ?){SOURCES}(?:\ ?[:：]\s*|\Z)",
    re.IGNORECASE | re.VERBOSE,
)
_ENTRY = re.compile(
    r"(?:\[(\^?[\w-]{1,20})\]:|\[(\^?\d{1,3})\]|\ue000(\d{1,3})\ue001[^\ue002]*\ue002)\s+"
)
_VERB = re.compile(
    r"\b(?:is|are|was|were|has|have|had|can(?:not)?|must|will|may|should|do|does|did|costs?"
    r"|contains?|includes?|never|\w+n't)\b(?![:：]?$)"
)
_STEP = re.compile(
    r"\A(?:(?:step|part|option|method|tip) \d\d?\b[:.]?|\d\d?[.)] )\s*", re.IGNORECASE
)


_PLAIN_SENTENCE = re.compile(r"(?:[^\s\[\]*_`~&\\(【.]|\.(?=\d)| (?! ))+[.!。！]")
_LONG_LINE = re.compile(r"(?!(?:How|Wh\w+|Steps|Tips|Ways)\b)\S+(?: [^\sA-Z]+){5}")
_ABBREVIATED = re.compile(r"\b[^\W\d]{2,5}\. \n\d|\b\d\d?\. \n\w+ |Mio\. \n")
_OF_THE_ANSWER = re.compile(r"[ -](?:words?|sentences?|bullets?|paragraphs?)\b")


class Statement(NamedTuple):
    text: str
    frames: bool = False
    """Whether it is a heading, a lead-in or a table's first row, which may claim nothing."""
    items: int = 0
    """How many items of a list follow it."""
    under: str = ""
    """The heading or lead-in above it."""

    @property
    def is_a_sentence(self) -> bool:
        """Whether it has a common verb, or is too long for a title and not written as one."""
        is_long = (
            self.text[-1] not in ":：" and _LONG_LINE.match(self.text) and " | " not in self.text
        )
        return bool(is_long or _VERB.search(self.text))

    @property
    def quantities(self) -> list["Quantity"]:
        """In a frame, "three ways:" and "in 50 words:" only describe the answer itself."""
        from eval_pipeline.text.quantities import normal, quantities

        text = normal(self.text)

        def describes(each: "Quantity") -> bool:
            counts = self.items and each.values[0].amount == self.items and not each.unit
            return self.frames and bool(counts or _OF_THE_ANSWER.match(text, each.end))

        return [each for each in quantities(text) if not describes(each)]


class ParsedAnswer:
    """Each part is worked out when it is first asked for."""

    def __init__(self, written: str, known: Container[str], refusals: tuple[str, ...]) -> None:
        self._known, self._refusals = known, refusals
        self.visible = without_thinking(written)
        """As it is written, but for its thinking."""

    @cached_property
    def _parts(self) -> tuple[list[markdown.Block], list[Citation]]:
        blocks, definitions = markdown.parse(self.visible)
        notes = {label.lower(): listed(text) for label, text in definitions.items()}
        body: list[markdown.Block] = []
        entries: list[list[Citation]] = []
        marks: list[Citation] = []
        listed_as: Collection[str] = ()
        for kind, text in blocks:
            text = with_names_whole(text, self._known)
            entry = _ENTRY.match(text) if kind != "code" else None
            rest = text[entry.end() :] if entry else text
            is_marked = entry and (body or listed_as or entry[1])
            goes_on = kind in listed_as and (kind == "item" or not entries or names_a_file(text))
            if (is_marked or goes_on) and _is_entry(rest, marked=bool(entry)):
                label = entry[entry.lastindex or 0].lower() if entry else str(len(entries) + 1)
                entries.append(listed(rest))
                notes[label], listed_as = entries[-1], (kind,)
                continue
            listed_as = listed_as if kind == "item" else ()
            follows = _SOURCES_FOLLOW.search(text) if kind != "code" else None
            if follows and _is_entry(rest := text[follows.end() :], marked=False):
                text, listed_as = text[: follows.start()], () if rest else ("item", "paragraph")
                marks += listed(rest)
            text, own = cited(text, self._known)
            marks += own
            if text := markdown.shown(text):
                body.append(markdown.Block(kind, text))
        meant = (notes.get(mark.names[0].lower()) or [mark] for mark in marks)
        found = (each for own in (*meant, *entries) for each in own)
        return body, [each._replace(names=(*map(markdown.shown, each.names),)) for each in found]

    @property
    def citations(self) -> list[Citation]:
        """A mark that the answer's own notes or list of sources explain stands for that entry."""
        return self._parts[1]

    @cached_property
    def text(self) -> str:
        """What it says, without markup, citations, page references and lists of sources."""
        return "\n\n".join(block.text for block in self._parts[0])

    @cached_property
    def statements(self) -> list[Statement]:
        """Its sentences and rows. Greetings and courtesies are none, and a refusal is one apart."""
        return [
            statement._replace(text=text)
            for statement in self._sentences()
            for clause in clauses(statement.text, self._refusals)
            if (text := self._said_in(clause))
        ]

    def _said_in(self, clause: str) -> str:
        """A suite's own refusal may be worded as a courtesy, as "Please contact support" is."""
        text = without_courtesies(clause)
        lost = (holds(clause, own) and not holds(text, own) for own in self._refusals)
        return clause if text != clause and any(lost) else text

    def _sentences(self) -> Iterator[Statement]:
        blocks, under = self._parts[0], ""
        for at, (kind, text) in enumerate(blocks):
            if kind in ("header", "row"):
                yield Statement(text, kind == "header")
                continue
            for sentence in sentences_of(_STEP.sub("", text) if kind == "heading" else text):
                is_a_title = kind == "heading" and sentence[-1] not in ".。!" and blocks[at + 1 :]
                if sentence[-1] in ":：" or is_a_title:
                    below = takewhile(lambda b: b.kind == "item", blocks[at + 1 : at + 30])
                    yield Statement(under := sentence, True, len([*below]))
                else:
                    yield Statement(sentence, under=under)

    @cached_property
    def assertions(self) -> list[Statement]:
        return [each for each in self.statements if not is_refusal(each.text, self._refusals)]

    @cached_property
    def abstains(self) -> bool:
        """Whether it opens by declining. One that answers and then admits a gap does not."""
        for each in self.statements:
            if is_refusal(each.text, self._refusals):
                return True
            if not each.frames or (each.text[-1] not in ":：" and each.quantities):
                return False
        return not any(map(str.isalnum, self.visible))

    @property
    def opens_with_a_denial(self) -> bool:
        """Whether its first sentence has a "not" or the like, as most refusals do."""
        return any(may_refuse(each.text) for each in self.statements[:1])

    @cached_property
    def substance(self) -> str:
        """Its text without the greetings and courtesies, which say nothing."""
        said = (each for block in self._parts[0] for each in sentences_of(block.text))
        return " ".join(filter(None, map(without_courtesies, said))) or self.text

    @property
    def quantities(self) -> list["Quantity"]:
        return [each for statement in self.statements for each in statement.quantities]


def sentences_of(block: str) -> list[str]:
    """Those with a word in them. The full stops of "Oct. 4" and "4. März" end none."""
    found: list[str] = []
    for piece in split_sentences(block):
        if found and _is_within_a_quantity(found[-1][-12:], piece[:16]):
            found[-1] += piece
        else:
            found.append(piece)
    return [each.strip() for each in found if any(map(str.isalnum, each))]


def _is_within_a_quantity(before: str, after: str) -> bool:
    if not _ABBREVIATED.search(f"{before}\n{after}"):
        return False
    from eval_pipeline.text.quantities import normal, quantities

    cut = len(normal(before))
    return any(each.start < cut < each.end for each in quantities(normal(before + after)))


def _is_entry(text: str, *, marked: bool) -> bool:
    """Under "Sources", a sentence is still a claim, as in an answer on the sources of iron."""
    head = re.split(r"[:：\"“]| [-–—] ", markdown.LINK.sub("", text))[0]
    is_sentence = _VERB.search(head) or (text.endswith(".") and len(head.split()) > 6 + 4 * marked)
    return not is_sentence or (marked and names_a_file(text))


@lru_cache(maxsize=256)
def parsed(
    written: str, known: Container[str] = (), refusals: tuple[str, ...] = ()
) -> ParsedAnswer:
    """`known` are names of sources, and `refusals` are the suite's own phrases."""
    return ParsedAnswer(written, known, refusals)


def declines(written: str, refusals: tuple[str, ...] = ()) -> bool:
    """Return whether the answer `abstains`. A first sentence with no markup often settles that."""
    line = written.partition("\n")[0]
    if "|" not in line and not _MARK.search(written) and line[:1].isalpha():
        opening = sentences_of(line)[0]
        if _PLAIN_SENTENCE.fullmatch(opening):
            says = without_courtesies(opening) == opening
            if says and not is_refusal(opening, refusals):
                return False
    return parsed(written, (), refusals).abstains

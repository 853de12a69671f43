"""The statements of a section that a reader could be asked about, and the facts in them."""

from collections.abc import Iterator
from typing import NamedTuple

import regex

from eval_pipeline.datasets.library import Library
from eval_pipeline.datasets.sections import Section
from eval_pipeline.datasets.text_flow import terms_of
from eval_pipeline.errors import clipped
from eval_pipeline.judges.offline.vocabulary import LIGHT
from eval_pipeline.text.facts import states
from eval_pipeline.text.quantities import normal, quantities
from eval_pipeline.text.sentences import split_sentences
from eval_pipeline.text.substrings import places
from eval_pipeline.text.words import UNSPACED, holds, length_of, terms

WORD, TERM, NAME, IDENTIFIER, QUANTITY, DEFAULT = range(6)
FEWEST_TERMS = 3
LEAST_LETTERS = 0.6
"""Of a statement's characters. What has fewer is a formula, or a row of figures."""

_LABELLED_VALUE = regex.compile(r"^\p{L}{2}[^:,]*[:,] \D{0,12}\d")
"""As in a row of prices, or "Mon–Fri: 9:00"."""
_MARKER = regex.compile(r"\A(?:\s|[>•]|[-*+:](?=\s)|\d{1,3}[.)](?=\s)|\[[ x]\]|\|)*")
_ADDRESS = r"(?:\([^()\s]*(?:\([^()\s]*\))?[^()]*\)|\[[^\[\]]*\])"
_NOISE = regex.compile(
    rf"""
      !\[[^\]]*\]{_ADDRESS}? | \[[^\[\]]*(?:://|www\.|[=<>#])[^\[\]]*\]{_ADDRESS}
    | (?: `{{1,2}}[\w.\-/]{{1,50}}(?:\((?:\.\.\.)?\)|=["']?[\w.-]+["']?)?`{{1,2}}
        | \[[^\[\]]*\]{_ADDRESS} )
      (*SKIP)(*FAIL)                             # A name in backticks, and a link, are words.
    | `+[^`]*`+ | </?[a-zA-Z!][^<>]*> | \{{[^{{}}]*\}}+ | \[\^[^\]]*\]
    | (?<![^\s>`]) [^\s`\[]*
      (?: ://|www\.|\w@\w|[=\\{{}}\x00-\x08\x0e-\x1f]|[<>](?!\ ?\p{{Sc}}?\d)
        | [a-z]\(|&\w+;|::|\w_+\w|\#[a-z]|/\w+/ ) [^\s`]*
    """,
    regex.VERBOSE,
)
_LINK_ENDS = regex.compile(rf"\]{_ADDRESS}|[\[\]]")
_STYLE = regex.compile(r"`+|\*+|~~|(?<!\w)_+|_+(?!\w)")
_CODE = regex.compile(r"`[^`]*`")
_CAPITALISED = r"\p{Lu}[\p{Lu}\p{Ll}\p{M}\d]+(?:-\w+)*"
_NAME = regex.compile(
    rf"""
      (?<= [\p{{L}}\d,;)]\ \(? | \p{{Lo}} ) (?<! [ (]{_CAPITALISED}\  )
      (?>{_CAPITALISED}(?:\ {_CAPITALISED}){{0,3}}) (?! [_(/] | \.\w | ['’][ts] | \ \p{{Lu}} )
    | (?<=[《“「]) [^》”」]{{2,12}} (?=[》”」])
    """,
    regex.VERBOSE,
)
_WORD = regex.compile(
    rf"(?V1)(?<=[^\w./'’-])[[\p{{L}}\p{{M}}]--{UNSPACED}]{{4,}}(?![\w('’/-]|\.\w)"
    rf"|(?:(?={UNSPACED})\X){{3,4}}(?!{UNSPACED})|(?<!{UNSPACED})(?:(?={UNSPACED})\X){{4}}"
)
_IDENTIFIER = regex.compile(
    r"`+\.?([^`\s]{2,60}?)(?:\((?:\.\.\.)?\)|=\.\.\.)?`|\b(\p{Lu}+-\d+|\p{Lu}{2,}/\d(?:\.\d)?|[1-5]xx)\b"
)
_DEFINED = regex.compile(
    r"""(?<![\w*])(?:\*\*|["“](?=[\w-]+\ ))(\w[\w\ -]{1,30}\w)(?:\*\*|["”])(?![\w*:])
    | \b(?:is\ called|are\ called|known\ as|referred\ to\ as|termed)\ (?:an?\ |the\ )?
      (\w[\w-]+(?:\ \w[\w-]+)?)(?=[,.;]|$)""",
    regex.VERBOSE,
)
_A_FLOURISH = regex.compile(
    r"(?:ly|less|ful|ous|ive|able|ible|ed)$"
    r"|^(?:bunch|couple|lots?|kind|sort|more|most|n?either|further|other|several|above|below)$"
)
_AFTER_A_NAME = regex.compile(r"(?<=[\p{Ll}\p{Lu}\d_/.#-])")
_IN_A_NAME = regex.compile(r"[\p{Ll}\p{Lu}\d_/]")
_A_DEFAULT = regex.compile(r"(?i)\bdefault(?:s|ing)?\b")
_AN_ARTICLE = regex.compile(r"(?<=\b(?:an?|the|your|its|their) )")
_A_LONG_WORD = regex.compile(r"\B| [a-z]{5}")
_A_CLAUSE_ENDS = regex.compile(r"(?<!ly)\W?(?:[,.;:，。]|$)")


class Statement(NamedTuple):
    section: Section
    quote: str
    """Its whole sentence, just as the page has it."""
    written: str
    """All of that, or a stretch of it that has no code or address."""
    said: str
    """That on one line, and without its markup."""
    is_whole: bool
    """Whether it is a sentence of words, and not a row, a label or a stretch."""


class Fact(NamedTuple):
    text: str
    worth: int
    """How much a team would want it guarded, from `DEFAULT` down to `WORD`."""

    @property
    def is_particular(self) -> bool:
        """Whether an answer is unlikely to put it in other words."""
        return self.worth > WORD


def plain(text: str) -> str:
    flat = " ".join(_STYLE.sub("", _LINK_ENDS.sub("", text)).split())
    return str(regex.sub(r"(?: ?\| ?)+", ", ", flat.strip("| ")))


def names_in(text: str) -> list[str]:
    """The first word of a sentence is not taken for one."""
    return _NAME.findall(text)


def section_name(section: Section) -> str:
    """Return the section's heading and first words, by which a reader finds it."""
    parts = plain(section.heading), clipped(plain(section.prose) or section.text, 50)
    return ": ".join(filter(None, parts))


def statements(section: Section) -> Iterator[Statement]:
    for piece in split_sentences(section.prose):
        sentence = _MARKER.sub("", piece).strip()
        parts = _NOISE.split(sentence)
        for part in parts:
            written = part.lstrip(",;:.)] \n").strip() if parts[1:] else part
            said = plain(written).strip(" ,;:(-–—")
            is_prose = _is_prose(said) and length_of(plain(_CODE.sub("", written))) >= FEWEST_TERMS
            is_a_value = not parts[1:] and _LABELLED_VALUE.search(said)
            if (is_prose or is_a_value) and said[-1] not in "?？" and written in section.text:
                is_whole = is_prose and not parts[1:] and "|" not in written
                quote = sentence if sentence in section.text else written
                yield Statement(section, quote, written, said, is_whole)


def _is_prose(said: str) -> bool:
    letters = len(regex.findall(r"[\p{L}\p{M}]", said))
    enough = min(length_of(said), len(terms_of(said))) >= FEWEST_TERMS
    return enough and letters >= LEAST_LETTERS * len(said.replace(" ", ""))


def facts(statement: Statement, library: Library, *, particular: bool = False) -> Iterator[Fact]:
    """Each stands once in it, and lies in its quote.

    Defaults, quantities, identifiers, names and defined terms come first, and with `particular` no
    plain words follow.
    """
    said = statement.said
    outside_code = plain(_CODE.sub(" ; ", statement.written))
    for fact in _candidates(statement, library, particular):
        before, there, after = said.partition(fact.text)
        is_whole = fact.text in outside_code or fact.text in _identifiers(statement)
        if there and is_whole and holds(statement.quote, fact.text):
            rest = f"{before} … {after}"
            if states(said, fact.text) and not (holds(rest, fact.text) or states(rest, fact.text)):
                yield fact


def _identifiers(statement: Statement) -> list[str]:
    return [code or bare for code, bare in _IDENTIFIER.findall(statement.written)]


def _candidates(statement: Statement, library: Library, particular: bool) -> Iterator[Fact]:
    """The best first. A small number, or a name that is on many pages, may be in any answer."""
    said, section = statement.said, statement.section
    topic = terms_of(f"{section.page} {section.heading}")

    def rarity(text: str) -> float:
        return max(map(library.rarity, terms(text)), default=0)

    def merit(word: str) -> tuple[bool, bool, float]:
        """The rarest word of a text is often a flourish. One of a heading is a subject."""
        own = terms_of(word)
        return (
            not own <= topic,
            _is_a_noun(word, said),
            rarity(word) * (1 + (own <= library.subjects)),
        )

    def is_telling(text: str) -> bool:
        return any(map(library.is_rare, terms_of(text) - topic))

    amounts = [q for q in quantities(normal(said)) if not q.faint and _stands_alone(q.text, said)]
    telling = [q.text for q in amounts if q.unit or len(regex.findall(r"\d", q.text)) > 1]
    codes = sorted(_identifiers(statement), key=rarity, reverse=True)
    defined = (bold or called for bold, called in _DEFINED.findall(statement.written))
    by_worth = {
        QUANTITY: telling,
        IDENTIFIER: [each for each in codes if terms_of(each) - terms_of(section.page)],
        NAME: [*filter(is_telling, sorted(names_in(said), key=rarity, reverse=True))],
        TERM: [
            *(each for each in defined if len(each.split()) <= 3 and terms_of(each) - LIGHT),
            *(each.text for each in amounts if each.text.isascii()),
        ],
    }
    default = _A_DEFAULT.search(said)
    found: dict[str, Fact] = {}
    for worth, texts in by_worth.items():
        for text in texts:
            is_a_default = default and worth > TERM and said.find(text) > default.start()
            found.setdefault(text, Fact(text, DEFAULT if is_a_default else worth))
    yield from sorted(found.values(), key=lambda each: -each.worth)
    if particular:
        return
    words = [word for word in _WORD.findall(said) if {*terms(word)} - LIGHT]
    words = [word for word in words if not _A_FLOURISH.search(word)] or words
    yield from (Fact(text, WORD) for text in sorted(words, key=merit, reverse=True))


def _is_a_noun(word: str, said: str) -> bool:
    """A word is a likely noun if it ends a clause, or follows an article before no long word."""
    spans = ((at, at + len(word)) for at in places(said, word))
    return any(
        _A_CLAUSE_ENDS.match(said, end)
        or (_AN_ARTICLE.match(said, start) and not _A_LONG_WORD.match(said, end))
        for start, end in spans
    )


def _stands_alone(amount: str, said: str) -> bool:
    """The 2 of HTTP/2 or of COVID-2 is part of a name."""
    return any(
        not (_AFTER_A_NAME.match(said, at) or _IN_A_NAME.match(said, at + len(amount)))
        for at in places(said, amount)
    )

"""A text as the row of its content words and quantities, each with its polarity."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import regex

from eval_pipeline.judges.offline.vocabulary import BASE_FORMS, GERMAN, GRAMMAR, NEGATIONS
from eval_pipeline.text.dates import Date
from eval_pipeline.text.quantities import Quantity, normal, quantities
from eval_pipeline.text.units import MONTHS, Bound, lexicon
from eval_pipeline.text.words import stem, terms

Kind = Literal["word", "character", "maybe_name", "name", "number", "month", "unit", "currency"]
"""A `maybe_name` opens a sentence, is a German noun, or is in a script without capitals."""

PREFIX = 5
"""Words that open with this many letters in common count as forms of one word."""

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]"
_TOKEN = regex.compile(
    rf"""(?V1)
      (?P<grammar> (?i:not\ (?:only|just)|whether\ or\ not|no\ (?:matter|doubt))\b
        | No\.(?=\ ?\ue000) | 不[仅但过管论久]|无论|[非]常|未来 )
    | (?P<negation> {_LETTER}{{1,6}}[nN]['’][tT]\b
        | \b(?i: un(?!der|i[^dmn]|less|til)(?=[a-z]{{4}}) | im(?=possib) | il(?=legal)
            | in(?=valid|eligib|correct|complet|activ|compatib) | dis(?=allow) )
        | [不没沒未无無非] | ません|なかった|ない|なく | 않|없|못|아[니닙닌]|\b안\b | ไม่ )
    | (?P<number> \ue000 )
    | (?P<currency> \p{{Sc}} )
    | (?P<word> \p{{Lu}}(?:\.\p{{Lu}}\b)+\.? | {_LETTER}+ )
    | (?P<particle> \p{{Hiragana}} | [的了是在和与及也都就而之其于为他她它们该此这那]
        | (?<=\p{{Hangul}})(?:[은는이가을를의에와과도로]|에서|으로|부터|까지|[습입합됩]?니다)\b )
    | (?P<character> [[{_UNSPACED}]&&\w] )
    | (?P<opening> [.:!?|"“«(•*–—]|\ -\  )
    | (?P<pause> [,;)、。،] )
    """,
    regex.VERBOSE,
)
_OBJECT = regex.compile(r" (?:the|an?|your|it|them|on|in|out|up|to)\b")
"""After the first word of a sentence, these show it to be a verb rather than a name."""
_MARKS = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Cyrillic}\p{Arabic}\p{Hebrew}])\p{M}+")
_INFLECTED = regex.compile(r"[\p{Greek}\p{Cyrillic}]")
_ARABIC_ARTICLE = regex.compile(r"^[وف]?(?:[بك]?ال|لل)(?=..)")
_ALONE = regex.compile(r"(?i:nothing|nobody|nowhere)\s*(?:[.,;:!?]|$)")
"""As in "you should do nothing", where no other word of the clause could carry the negation."""
_BOUNDS: dict[str, Bound] = {
    **dict.fromkeys(("after", "more", "above"), ">"),
    **dict.fromkeys(("before", "less", "fewer", "below"), "<"),
}
_TRENDS: dict[str, Bound] = {
    **dict.fromkeys(terms("rise rose increase grow gain climb jump raise"), ">"),
    **dict.fromkeys(terms("fall decrease drop decline shrink shrank reduce lose cut"), "<"),
}


class Token(NamedTuple):
    key: str
    """What two tokens must share to be the same."""
    text: str
    kind: Kind
    clause: int
    """Rises at each comma, bracket and the like."""
    negated: bool = False
    """A negation is the last thing before it, or else ends the clause right after it."""
    bound: Bound | None = None
    """As in "over 18", and "before departure"."""
    quantity: Quantity | None = None
    """The one that it is a part of."""
    trend: Bound | None = None
    """Of a number, as in "fell by 12%"."""

    @property
    def form(self) -> str:
        return self.key if self.kind == "number" else self.key[:PREFIX]

    def is_same(self, other: "Token") -> bool:
        return self.key == other.key


_shared_token = lru_cache(maxsize=100_000)(Token)
"""One object stands for each use of a word, so that many passages fit in memory."""


def spelled(row: Sequence[Token]) -> str:
    """A quantity is spelled once, though it may be several tokens."""
    once = (
        t
        for at, t in enumerate(row)
        if not (at and t.quantity and t.quantity is row[at - 1].quantity)
    )
    spaced = "".join(t.text if t.kind == "character" else f" {t.text} " for t in once)
    return " ".join(spaced.split())


Respell = Callable[[Quantity], Quantity]
"""It gives the same quantity as another text spells it, so that the two have the same keys."""


def tokens(text: str, respell: Respell = lambda quantity: quantity) -> list[Token]:
    found: list[Token] = []
    text = normal(text).replace("\ue000", "")
    counted = [each for each in quantities(text) if not each.faint]
    edges = [0, *(edge for each in counted for edge in (each.start, each.end)), len(text)]
    text = "\ue000".join(
        text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)
    )
    matches, waiting = list(_TOKEN.finditer(text)), iter(counted)
    bound: Bound | None = None
    capitals_name = not any(match[0] in GERMAN for match in matches)
    clause, opens, negating = 0, True, False
    for match in matches:
        group, written = match.lastgroup, match[0]
        lower = written.lower()
        if group in ("opening", "pause"):
            if negating and _has(found, clause):
                found[-1] = found[-1]._replace(negated=True)
            clause, opens, negating, bound = clause + 1, group == "opening", False, None
            continue
        if group == "negation":
            negating = not negating
        elif group == "number":
            quantity = next(waiting)
            trend = _TRENDS.get(found[-1].key) if _has(found, clause) else None
            for key, kind in _parts(respell(quantity)):
                found.append(
                    Token(
                        key, quantity.text, kind, clause, negating, quantity.bound, quantity, trend
                    )
                )
                negating, bound = False, None
        elif lower in _BOUNDS:
            bound = _BOUNDS[lower]
        elif not _has(found, clause) and _ALONE.match(text, match.start()):
            found.append(Token(lower, written, "word", clause))
        elif lower in NEGATIONS:
            negating = True
        elif group not in ("grammar", "particle") and not _is_grammar(written, opens):
            key, kind = _read(group, written, capitals_name and not opens)
            if kind == "maybe_name" and opens and _OBJECT.match(match.string, match.end()):
                kind = "word"
            found.append(_shared_token(key, written, kind, clause, negating, bound))
            negating, bound = False, None
        opens = opens and group == "number"
    if negating and found:
        found[-1] = found[-1]._replace(negated=True)
    return found


def _has(found: list[Token], clause: int) -> bool:
    return bool(found) and found[-1].clause == clause


def _is_grammar(word: str, opens: bool) -> bool:
    """`US`, `WHO` and `May` are names, though `us`, `who` and `may` are not."""
    is_name = word in ("US", "WHO", "IT", "UN") or (word == "May" and not opens)
    return word.lower() in GRAMMAR and not is_name


def _parts(quantity: Quantity) -> Iterator[tuple[str, Kind]]:
    """Those of a date are apart, so that it bears out its year or its month alone."""
    amount, unit = quantity.values[0]
    if isinstance(amount, Date):
        if amount.day:
            yield str(amount.day), "number"
        yield stem(MONTHS[amount.month - 1]), "month"
        if amount.year:
            yield str(amount.year), "number"
        return
    yield str(amount), "number"
    if unit:
        yield stem(unit.name), "currency" if unit.is_money else "unit"


@lru_cache(maxsize=100_000)
def _read(group: str, written: str, capital_names: bool) -> tuple[str, Kind]:
    if group == "currency":
        units = lexicon(english=True).units.get(written)
        return stem(units[0].name) if units else written, "currency"
    if group == "character":
        return written, "character"
    key = _root(written)
    if written[0].isupper() and len(written) > 1:
        return key, "name" if capital_names or not written[1:].islower() else "maybe_name"
    return key, "word" if written.lower() != written.upper() else "maybe_name"


def _root(word: str) -> str:
    """English has a stemmer. Greek and Cyrillic words lose their ends, and Arabic its article."""
    plain = _MARKS.sub("", unicodedata.normalize("NFD", word.casefold().replace(".", "")))
    if _INFLECTED.match(plain):
        return plain[: min(6, max(4, len(plain) - 2))]
    return stem(BASE_FORMS.get(plain) or _ARABIC_ARTICLE.sub("", plain))

"""Whether a text states a fact, or says the same as another, with quantities compared by value."""

import re
from collections.abc import Iterator
from itertools import count

from eval_pipeline.text.identifiers import identifiers, lacking_identifier, other_setting
from eval_pipeline.text.quantities import Quantity, normal, quantities
from eval_pipeline.text.words import words

_FIRST_MARK = 0xF0000
"""Each quantity of a text is replaced by one character from here on, which no text has."""
# "valid" is not in "invalid", but "Gebühr" is in "Servicegebühr". An ending may always follow.
_CASED = r"[a-z\u00df-\u024f\u0370-\u052f]"
_START = re.compile(
    rf"(?<!\bnon-)(?:(?<!{_CASED})|(?<={_CASED}{{4}})(?={_CASED}{{5}}))", re.IGNORECASE
)
_DENIED = re.compile(
    r"""(?: \b(?:not|never|no|cannot|neither|nor|nicht|kein\w{0,2}|pas|jamais|nunca|não|non|niet|не)
        | n't | \b(?:unable|not\ (?:able|allowed|permitted|possible))\ to )
    (?:\ (?:be|been|an?|any|longer|currently|always|fully|yet|get|have|offer|accept|include
        |es|son|se|puedes?|pueden|è|é|mehr))*\ \Z | [不没无]\Z""",
    re.IGNORECASE | re.VERBOSE,
)
"""As in "not refundable", "cannot be refunded" and "30 days, not 14". "Not only" denies nothing."""
_REACH = 50
_RANGES = ("-", "–", " - ", " to ", " and ")


def _tidy(text: str) -> str:
    return " ".join(normal(text).split())


def _folded(text: str) -> str:
    return text.casefold().replace("–", "-").replace("—", "-")


def _pieces(text: str) -> Iterator[str | Quantity]:
    at = 0
    for quantity in quantities(text):
        yield from (text[at : quantity.start], quantity)
        at = quantity.end
    yield text[at:]


def is_a_quantity(fact: str) -> bool:
    return not any(isinstance(piece, str) and piece for piece in _pieces(_tidy(fact)))


def _asserted(pattern: str, text: str, is_cased: bool) -> Iterator[re.Match[str]]:
    """Yield each match that no negation stands right before, and if it `is_cased`, at a `_START`.

    That is no part of the pattern, since it is slow to compile for each fact.
    """
    search, at = re.compile(pattern, re.IGNORECASE).search, 0
    while at <= len(text) and (found := search(text, at)):
        at = found.start() + 1
        if not is_cased or _START.match(text, found.start()):
            at = max(at, found.end())
            if not _DENIED.search(text, max(found.start() - _REACH, 0), found.start()):
                yield found


def states(text: str, fact: str) -> bool:
    """Whatever its capitals, spaces and quotation marks. "130 days" does not state "30 days"."""
    text, fact = _tidy(text), _tidy(fact)
    if other_setting(fact, text) or (
        identifiers(fact) == (fact,) and lacking_identifier(fact, text)
    ):
        return False
    is_cased = bool(re.match(_CASED, _folded(fact)))
    wanted = quantities(fact)
    if not wanted:
        return any(_asserted(re.escape(_folded(fact)), _folded(text), is_cased))
    said, marks = quantities(text), map(chr, count(_FIRST_MARK))
    marked = "".join(_folded(p) if isinstance(p, str) else next(marks) for p in _pieces(text))

    def pattern(piece: str | Quantity) -> str:
        if piece in _RANGES and wanted[1:]:
            return f"(?:{'|'.join(_RANGES)})"
        if isinstance(piece, str):
            return re.escape(_folded(piece)).replace(r"\ ", " ?")
        # "Costs over £5" does not state "costs £5".
        fits = (
            at
            for at, each in enumerate(said)
            if each.states(piece) and (not piece.start or each.bound == piece.bound)
        )
        return f"(?:{'|'.join(chr(_FIRST_MARK + at) for at in fits) or '(?!)'})"

    if any(_asserted("".join(map(pattern, _pieces(fact))), marked, is_cased)):
        return True
    # A fact may hold only a part of a quantity, as "18 or" does of "18 or older".
    return any(
        all(
            found.start() <= each.start < each.end <= found.end() or any(map(each.states, wanted))
            for each in said
            if each.start < found.end() and found.start() < each.end
        )
        and any(each.start < found.end() and found.start() < each.end for each in said)
        for found in _asserted(re.escape(fact), text, is_cased)
    )


def _words(text: str) -> list[str]:
    """C++ is not C#."""
    return words(re.sub(r"(?<=[^\W\d])[+#]+(?!\w)", lambda signs: signs[0].encode().hex(), text))


def say_the_same(said: str, expected: str) -> bool:
    """Whether they have the same words and quantities in the same order."""
    if lacking_identifier(expected, said):
        return False
    ours, theirs = (
        [each for p in _pieces(_tidy(text)) for each in (_words(p) if isinstance(p, str) else [p])]
        for text in (said, expected)
    )
    return len(ours) == len(theirs) and all(
        a.equals(b) if isinstance(a, Quantity) and isinstance(b, Quantity) else a == b
        for a, b in zip(ours, theirs, strict=True)
    )

"""Whether a text states a fact, or says the same as another, with quantities compared by value."""

import re
from collections.abc import Iterator
from itertools import count

from eval_pipeline.text.quantities import Quantity, normal, quantities
from eval_pipeline.text.words import words

_FIRST_MARK = 0xF0000
"""Each quantity of a text is replaced by one character from here on, which no text has."""
# "valid" is not in "invalid", but "Gebühr" is in "Servicegebühr". An ending may always follow.
_CASED = r"[a-z\u00df-\u024f\u0370-\u052f]"
_START = rf"(?<!\bnon-)(?:(?<!{_CASED})|(?<={_CASED}{{4}})(?={_CASED}{{5}}))"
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


def states(text: str, fact: str) -> bool:
    """Whatever its capitals, spaces and quotation marks. "130 days" does not state "30 days"."""
    text, fact = _tidy(text), _tidy(fact)
    start = _START if re.match(_CASED, _folded(fact)) else ""
    wanted = quantities(fact)
    if not wanted:
        return bool(re.search(start + re.escape(_folded(fact)), _folded(text)))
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

    start += r"(?<!\bnot )" * (wanted[0].start == 0)  # As in "30 days, not 14".
    if re.search(start + "".join(map(pattern, _pieces(fact))), marked):
        return True
    # A fact may hold only a part of a quantity, as "18 or" does of "18 or older".
    return any(
        all(
            found.start() <= each.start < each.end <= found.end() or any(map(each.states, wanted))
            for each in said
            if each.start < found.end() and found.start() < each.end
        )
        and any(each.start < found.end() and found.start() < each.end for each in said)
        for found in re.finditer(start + re.escape(fact), text, re.IGNORECASE)
    )


def _words(text: str) -> list[str]:
    """C++ is not C#."""
    return words(re.sub(r"(?<=[^\W\d])[+#]+(?!\w)", lambda signs: signs[0].encode().hex(), text))


def say_the_same(first: str, second: str) -> bool:
    """Whether they have the same words and quantities in the same order."""
    ours, theirs = (
        [each for p in _pieces(_tidy(text)) for each in (_words(p) if isinstance(p, str) else [p])]
        for text in (first, second)
    )
    return len(ours) == len(theirs) and all(
        a.equals(b) if isinstance(a, Quantity) and isinstance(b, Quantity) else a == b
        for a, b in zip(ours, theirs, strict=True)
    )

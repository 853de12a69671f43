"""What stands beside a number and changes its meaning: a sign, a bound, a percent or a half-day."""

from collections.abc import Iterator
from typing import NamedTuple

import regex

from eval_pipeline.judges.offline import numbers

_QUALIFIED = regex.compile(
    rf"""(?ix)
    (?: (?<!(?:\bno|\bnot|n't)\ ) \b
        (?: (?P<above> over|above|after|at\ least|(?:more|greater|later|longer|older)\ than )
          | (?P<below> under|below|before|at\ most|up\ to
              | (?:less|fewer|earlier|shorter|younger)\ than ) )\ )?
    (?P<minus> (?<=[\w:,]\ |\(|^)(?<!\d\ )[-−] | \bminus\ )?
    (?P<currency> \p{{Sc}}\ ? )?
    (?P<number> {numbers.PATTERN} )
    (?: \ ?(?P<percent> %|per\ ?cent\b ) | \ ?(?P<half> [ap] )\.?m\b )?
    """
)


class _Quantity(NamedTuple):
    text: str
    value: str
    marks: tuple[object, ...]
    """Each is None where nothing is said."""

    def contradicts(self, other: "_Quantity") -> bool:
        pairs = zip(self.marks, other.marks, strict=True)
        return any(None not in (ours, theirs) and ours != theirs for ours, theirs in pairs)


def requalified(expected: str, answer: str) -> str | None:
    """Says so if the answer gives a number of the expected one only with another meaning."""
    said = [*_quantities(answer)]
    for wanted in _quantities(expected):
        same = [each for each in said if each.value == wanted.value]
        if same and all(map(wanted.contradicts, same)):
            return f'says "{same[0].text}", not "{wanted.text}"'
    return None


def _quantities(text: str) -> Iterator[_Quantity]:
    for found in _QUALIFIED.finditer(text):
        bound = "above" if found["above"] else found["below"] and "below"
        kind = "money" if found["currency"] else "%" if found["percent"] else found["half"]
        marks = bool(found["minus"]), bound, kind and kind.lower()
        yield _Quantity(found[0], numbers.value(found["number"]), marks)

"""The words that make a quantity a limit: over 18, 6 June or later, < 50."""

import re
from typing import Literal

Bound = Literal[">", "≥", "<", "≤"]

_BEFORE: dict[Bound, str] = {
    "≥": r"≥|>=|at least|min(?:imum|\.)?(?: of)?|on or after|since|mindestens|au moins|al menos"
    r"|pelo menos|almeno|至少",
    "≤": r"≤|<=|at most|up to|max(?:imum|\.)?(?: of)?|within|on or before|until|höchstens|bis zu"
    r"|au plus|jusqu['’](?:à|au)|hasta|até|fino a|最多",
    ">": r"(?<![-=])>|over|above|after|beyond|exceed(?:s|ing)?|in excess of"
    r"|(?:more|greater|later|longer|older|higher|larger|bigger|heavier) than"
    r"|mehr als|über|nach(?: dem)?|plus de|après(?: le)?|m[áa]i?s de|después del?|depois de"
    r"|più di|dopo(?: il)?|более|больше|после|超过|超過|高于|大于",
    "<": r"<|under|below|before|prior to"
    r"|(?:less|fewer|earlier|shorter|younger|lower|smaller|lighter) than"
    r"|weniger als|unter|vor(?: dem)?|moins de|avant(?: le)?|menos de|antes del?|meno di"
    r"|prima del?|менее|меньше|低于|小于|少于",
}
_AFTER: dict[Bound, str] = {
    "≥": r"\+(?![\d+]| \d)| (?:or|and) (?:more|over|above|older|later|higher|newer|up)\b(?! than)"
    r"|.?(?:以上|以降|이상)",
    "≤": r" (?:or|and) (?:less|fewer|under|below|younger|earlier|lower)\b(?! than)"
    r"|.?(?:以下|以内|이하)",
    ">": "之后|以后",
    "<": "之前|以前|.?未満",
}
_DENIED: dict[Bound, Bound] = {">": "≤", "≥": "<", "<": "≥", "≤": ">"}


def _any_of(table: dict[Bound, str]) -> str:
    return "|".join(f"(?P<b{at}>{pattern})" for at, pattern in enumerate(table.values()))


_ENDS_IN_A_BOUND = re.compile(
    rf"(?:(?<![a-z])|(?![a-z]))(?P<not>\bnot? |不|не )?(?:{_any_of(_BEFORE)})"
    r"(?: the)?(?: age(?: of)?)? ?\Z",
    re.IGNORECASE,
)
_OPENS_WITH_A_BOUND = re.compile(_any_of(_AFTER), re.IGNORECASE)
_LONGEST = 26


def bounded(text: str, start: int, end: int, earliest: int) -> tuple[Bound | None, int, int]:
    """The bound of the quantity that stands there, and where both together start and end."""
    if found := _ENDS_IN_A_BOUND.search(text, max(start - _LONGEST, earliest), start):
        bound = [*_BEFORE][int(str(found.lastgroup)[1])]
        return _DENIED[bound] if found["not"] else bound, found.start(), end
    if found := _OPENS_WITH_A_BOUND.match(text, end):
        return [*_AFTER][int(str(found.lastgroup)[1])], start, found.end()
    return None, start, end


def are_opposite(first: Bound | None, second: Bound | None) -> bool:
    return bool(first and second and (first in ">≥") != (second in ">≥"))

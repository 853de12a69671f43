"""Dates and clock times. Each function reads the one whose first number stands at a place."""

from typing import NamedTuple

import regex

from eval_pipeline.text.units import lexicon


class Date(NamedTuple):
    year: int | None
    month: int
    day: int | None

    def covers(self, other: "Date") -> bool:
        """Whether it agrees with all that the other says."""
        return all(theirs in (None, ours) for ours, theirs in zip(self, other, strict=True))


def _pattern(text: str) -> regex.Pattern[str]:
    return regex.compile(text, regex.VERBOSE | regex.IGNORECASE)


_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|[oº°])?"
_YEAR = r"(?P<year>[12]\d{3})(?![\d%]|[.,]\d)"
_MONTH = r"(?P<name>[\p{L}\p{M}]{3,12})(?!\p{L})(?P<dot>\.(?=\ ?\d))?"
_NUMERIC = _pattern(
    rf"""(?P<year>[12]\d{{3}})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)(?![.]?\d)
    | (?:(?P<year>\d{{1,4}})\ ?[年년]\ ?)?(?P<month>\d\d?)\ ?[月월](?:\ ?(?P<day>\d\d?)\ ?[日号일])?
    | (?P<day>\d\d?)(?P<either>[-/.])(?P<month>\d\d?)(?P=either)
        (?:{_YEAR}|(?<=/)(?P<short>\d\d)(?![\d/]))"""
)
_DAY_FIRST = _pattern(
    rf"{_DAY}(?:\.?\ (?:of\ |de\ )?|-)?{_MONTH}(?:(?:,?\ (?:de\ |of\ )?|-){_YEAR})?"
)
_MONTH_FIRST = _pattern(
    rf"""(?<=(?<!\p{{L}}){_MONTH},?\ (?:the\ |of\ |de\ )?)
    (?: {_YEAR} | {_DAY}(?![\w%]|[.,:]\d{{1,3}}\b) (?:,?\ ?{_YEAR})? )"""
)
_CLOCK = _pattern(
    r"""(?<=(?P<part>上午|早上|凌晨|午前|下午|晚上|午後)?) (?P<hour>\d\d?)
    (?: (?:[:.](?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?)?
            \ ?(?: (?P<half>[ap])(?:m\b|\.m\b(?:\.(?!\ (?-i:\p{Lu})|$))?) | Uhr\b
                | (?P<vague>o['’]clock)(?:\ in\ the\ (?P<part>morning|afternoon|evening))? )
        | :(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?(?![\d:]) (?P<vague>)
        | (?:h|\ h\ )(?P<minute>[0-5]\d)\b(?!\ ?m)
        | (?<=\b(?:à|às|dès|vers|avant|après|las)\ \d+)\ ?h\b | (?<=\bde\ \d+)\ ?h(?=\ à\ )
        | [点時时](?:(?P<minute>[0-5]?\d)分)? (?P<vague>) )"""
)
_AFTERNOON = ("p", "afternoon", "evening", "下午", "晚上", "午後")
_ALSO_VERBS = ("may", "march", "mar")
LATEST_VAGUE_HOUR = 6
"""`5:00` may be meant for the afternoon. `9:00` and `05:00` are taken as they are written."""


def date_at(text: str, at: int, *, english: bool) -> tuple[list[Date], int, int] | None:
    """Its readings, its start and its end. `03/04/2026` has two readings."""
    if found := _NUMERIC.match(text, at):
        year, month, day = (_number(found[key]) for key in ("year", "month", "day"))
        year = 2000 + int(found["short"]) if found["short"] else year
        orders = [(month, day), *[(day, month)] * (found["either"] in ("/", "-"))]
        dates = [Date(year, m, d) for m, d in orders if m and _is_valid(m, d)]
        return (dates, at, found.end()) if dates else None
    for pattern in (_DAY_FIRST, _MONTH_FIRST):
        if not (found := pattern.match(text, at)):
            continue
        name, months = found["name"], lexicon(english=english).months
        month = months.get(name.lower()) or months.get(f"{name.lower()}{found['dot'] or ''}")
        year, day = _number(found["year"]), _number(found["day"])
        is_verb = name in _ALSO_VERBS and not year and regex.match(r" \w", text, pos=found.end())
        if month and _is_valid(month, day) and not is_verb:
            return [Date(year, month, day)], min(at, found.start("name")), found.end()
    return None


def time_at(text: str, at: int) -> tuple[list[str], int] | None:
    """Its readings, as `17:00`, and its end."""
    if not (found := _CLOCK.match(text, at)) or (hour := int(found["hour"])) > 24:
        return None
    hours = [hour % 24]
    if (half := found["half"] or found["part"]) and hour <= 12:
        hours = [hour % 12 + 12 * (half.lower() in _AFTERNOON)]
    elif found["vague"] is not None and len(found["hour"]) == 1 and 0 < hour <= LATEST_VAGUE_HOUR:
        hours.append(hour + 12)
    seconds = f":{found['second']}" if _number(found["second"]) else ""
    return [f"{each}:{int(found['minute'] or 0):02}{seconds}" for each in hours], found.end()


def _number(digits: str | None) -> int | None:
    return int(digits) if digits else None


def _is_valid(month: int, day: int | None) -> bool:
    return 1 <= month <= 12 and (day is None or 1 <= day <= 31)

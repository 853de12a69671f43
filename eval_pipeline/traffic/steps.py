"""The one shape that every format's records are read into, before a trace becomes a turn."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from eval_pipeline.store.traffic import Said

Kind = Literal["turn", "chain", "llm", "retriever", "reranker", "tool", "feedback", "other"]
"""A `turn` is a whole record of a flat log. The others are parts of a trace."""

_LATEST_SECOND = 2**33
_EARLIEST_SECOND = 2**29
"""In 1987. A smaller number is no time."""


class RecordError(ValueError):
    """A record is damaged. The message names its keys, and never quotes what users wrote."""


class Found(NamedTuple):
    """A retrieved passage as its trace has it."""

    names: Sequence[str] = ()
    """Whatever may name its document, the likeliest first."""
    text: str | None = None
    score: float | None = None


class Call(NamedTuple):
    name: str
    arguments: Any = None
    result: str | None = None


class Rating(NamedTuple):
    name: str
    value: float | None
    is_share: bool = False
    """Whether it is known to run from 0 to 1. If not, its scale is that of its name."""
    comment: str | None = None


class Step(NamedTuple):
    """Steps are stored as JSON lists, so a new field goes last, with a default."""

    trace: str
    """Empty for feedback that names only a span, which is then its `parent`."""
    id: str
    kind: Kind
    parent: str | None = None
    start: float | None = None
    """In seconds since 1970."""
    latency_ms: float | None = None
    question: str | None = None
    history: Sequence[Said] | None = None
    answer: str | None = None
    passages: Sequence[Found] | None = None
    calls: Sequence[Call] | None = None
    error: str | None = None
    rating: Rating | None = None
    session: str | None = None
    user: str | None = None
    input_tokens: float | None = None
    output_tokens: float | None = None
    cost_usd: float | None = None
    model: str | None = None
    version: str | None = None
    citations: list[str] | None = None
    abstained: bool | None = None
    other_passages: Sequence[Found] | None = None
    tags: list[str] | None = None


def first(mapping: Any, *keys: str) -> Any:
    """Return the value of the first key that has one. What is no mapping has none."""
    if isinstance(mapping, dict):
        for key in keys:
            if (value := mapping.get(key)) is not None and value != "":
                return value
    return None


def mapping(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def name_of(value: Any) -> str | None:
    """Return an id or a name as text. A table's column of numbers with a gap has 12.0 for 12."""
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        return None
    return str(int(value)) if value == int(value) else str(value)


def number(value: Any) -> float | None:
    if value is None:
        return None
    try:
        return found if math.isfinite(found := float(value)) else None
    except (TypeError, ValueError, OverflowError):
        return None


def amount(value: Any) -> float | None:
    found = number(value)
    return found if found is not None and 0 <= found < 2**53 else None


def seconds(value: Any) -> float | None:
    """Read a time, in UTC unless it says otherwise, or a count of any unit since 1970."""
    if value is None or value == "":
        return None
    text = str(value).strip()
    if (count := number(text) if ":" not in text else None) and count >= _EARLIEST_SECOND:
        while count > _LATEST_SECOND:
            count /= 1000
        return count
    if "/" in text or text.endswith("UTC"):
        text = re.sub(r"^(\d{4})/(\d\d)/", r"\1-\2-", text.removesuffix("UTC").strip())
    text = text if text[:4].isdecimal() else _as_iso(text)
    with suppress(ValueError, OverflowError):
        time = datetime.fromisoformat(text)
        count = (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
        if _EARLIEST_SECOND <= count <= _LATEST_SECOND:
            return count
    raise RecordError("its time cannot be read. Write it as 2027-01-04T09:30:00Z")


def _as_iso(text: str) -> str:
    """Read a date and a clock time as a spreadsheet saves them. Any other text stays as it is."""
    from eval_pipeline.text.dates import date_at, time_at

    digit = re.search(r"\d", text)
    if not (digit and (found := date_at(text, digit.start(), english=True))):
        return text
    (year, month, day), *others = {*found[0]}
    if others:
        raise RecordError("its date may have the day or the month first. Write it as 2027-01-04")
    rest = text[found[2] :].lstrip(", ") or "00:00"
    if not (year and day and (clock := time_at(rest, 0))):
        return text
    hour, _, minutes = clock[0][0].partition(":")
    return f"{year}-{month:02}-{day:02}T{hour:0>2}:{minutes}{rest[clock[1] :].strip()}"

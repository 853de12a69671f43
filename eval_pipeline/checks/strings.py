"""Checks on the answer's text. Each scores 1 or 0."""

import re
import unicodedata
from collections.abc import Set
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from eval_pipeline.checks.base import Attempt, Check, Outcome, Reading
from eval_pipeline.options import Integer, Number, Text
from eval_pipeline.text.words import count_words


class StringCheck(Check):
    threshold: Number | None = Field(default=1.0, ge=0, le=1)

    def fault(self, answer: str) -> str | None:
        """What is wrong with the answer, if anything."""
        raise NotImplementedError

    @property
    def reads(self) -> Set[Reading]:
        return {"answer"}

    def score(self, attempt: Attempt) -> Outcome:
        fault = self.fault(attempt.answer)
        return Outcome(0.0 if fault else 1.0, fault)


def can_miss(pattern: str) -> str:
    try:
        compiled = re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"not a regular expression ({error}). Escape it with \\.") from error
    # A match of nothing can be placed at one end of any answer, unless assertions pin both ends.
    pinned = re.search(r"\^|\\A", pattern) and re.search(r"\$|\\[Zz]", pattern)
    asserts = pinned or re.search(r"\(\?<?[=!]|\\B", pattern)
    anything = re.fullmatch(r"(\(\?[a-z]+\))?\^\(?(\.|\[\\s\\S\])\*\??\)?\$", pattern)
    if anything or (compiled.search("") and not asserts):
        raise ValueError(
            f'"{pattern}" matches any answer, so the check cannot fail. Require some text.'
        )
    return pattern


class Regex(StringCheck):
    """The pattern is found somewhere in the answer."""

    type: Literal["regex"] = "regex"
    pattern: Annotated[Text, AfterValidator(can_miss)]

    def fault(self, answer: str) -> str | None:
        return None if re.search(self.pattern, answer) else f"no match for {self.pattern}"


def _not_empty(needle: str) -> str:
    if not needle:
        raise ValueError("every answer holds the empty text, so this cannot fail or cannot pass.")
    return needle


class NeedleCheck(StringCheck):
    needle: Annotated[Text, AfterValidator(_not_empty)]
    case_sensitive: bool = True

    def found_in(self, answer: str) -> bool:
        needle, text = (unicodedata.normalize("NFC", each) for each in (self.needle, answer))
        return needle in text if self.case_sensitive else needle.casefold() in text.casefold()


class Contains(NeedleCheck):
    """The answer holds the needle."""

    type: Literal["contains"] = "contains"

    def fault(self, answer: str) -> str | None:
        return None if self.found_in(answer) else f'"{self.needle}" is missing'


class NotContains(NeedleCheck):
    """The answer does not hold the needle."""

    type: Literal["not_contains"] = "not_contains"

    def fault(self, answer: str) -> str | None:
        return f'"{self.needle}" is in the answer' if self.found_in(answer) else None


class Length(StringCheck):
    """The answer's length is within the bounds, which are included."""

    type: Literal["length"] = "length"
    minimum: Integer = Field(default=0, ge=0)
    maximum: Integer | None = Field(default=None, ge=0)
    unit: Literal["characters", "words"] = "characters"

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.maximum is None and not self.minimum:
            raise ValueError("any length passes, so this cannot fail. Set a minimum or a maximum.")
        if self.maximum is not None and self.maximum < self.minimum:
            raise ValueError("the minimum is above the maximum, so this cannot pass. Swap them.")
        return self

    def fault(self, answer: str) -> str | None:
        length = len(answer) if self.unit == "characters" else count_words(answer)
        if length < self.minimum:
            return f"{length} {self.unit}, and the minimum is {self.minimum}"
        if self.maximum is not None and length > self.maximum:
            return f"{length} {self.unit}, and the maximum is {self.maximum}"
        return None

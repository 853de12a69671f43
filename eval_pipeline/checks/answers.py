"""Checks of the answer against the case's labels."""

import re
from collections import Counter
from collections.abc import Set
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from eval_pipeline.checks.base import Attempt, Check, Outcome, Reading
from eval_pipeline.checks.strings import can_miss
from eval_pipeline.datasets.cases import Case
from eval_pipeline.options import Number, Text
from eval_pipeline.text.refusals import abstains
from eval_pipeline.text.words import words


class AnswerCheck(Check):
    @property
    def reads(self) -> Set[Reading]:
        return {"labels", "answer"}


class AnswerF1(AnswerCheck):
    """The harmonic mean of word precision and word recall against the expected answer."""

    type: Literal["answer_f1"] = "answer_f1"

    def lacks(self, case: Case) -> str | None:
        return None if words(case.expected_answer or "") else "expected_answer"

    def score(self, attempt: Attempt) -> Outcome:
        given = Counter(words(attempt.uncited_answer))
        expected = Counter(words(attempt.case.expected_answer or ""))
        return Outcome(2 * (given & expected).total() / (given.total() + expected.total()))


class Abstention(AnswerCheck):
    """The answer declines exactly when the case has `expected_sources: []`."""

    type: Literal["abstention"] = "abstention"
    threshold: Number | None = Field(default=1.0, ge=0, le=1)
    pattern: Annotated[Text, AfterValidator(can_miss)] | None = None
    """How the system words a refusal, in place of the built-in phrases."""

    def lacks(self, case: Case) -> str | None:
        return "expected_sources or expected_answer" if case.answerable is None else None

    def score(self, attempt: Attempt) -> Outcome:
        answer = attempt.answer
        declined = bool(re.search(self.pattern, answer)) if self.pattern else abstains(answer)
        if declined != attempt.case.answerable:
            return Outcome(1.0)
        if declined:
            return Outcome(0.0, "declined a question that has an answer")
        return Outcome(0.0, "answered a question that the documents do not cover")

"""What the answer says."""

import json
import re
from collections.abc import Sequence, Set
from typing import ClassVar, Literal

from pydantic import Field

from eval_pipeline.checks.attempts import Attempt, Reported, UnreadableError
from eval_pipeline.checks.base import (
    CONTEXT,
    NO_CLAIM,
    ByWordsFirst,
    Check,
    OfWhatIsSaid,
    Outcome,
    PassOrFail,
    Reading,
    Scale,
)
from eval_pipeline.checks.strings import Pattern, comparable
from eval_pipeline.datasets.cases import Case
from eval_pipeline.errors import some
from eval_pipeline.judges.base import Grade
from eval_pipeline.options import Number
from eval_pipeline.text.answers import parsed
from eval_pipeline.text.words import holds, words

_DECLINED = Grade(0.0, "declined to answer")


class RequiredFacts(OfWhatIsSaid):
    """The share of the case's `required_facts` that the answer states.

    Capitals, markup and the spelling of a [quantity](reading.md#quantities) do not count. A fact
    that the answer denies is not stated.
    """

    type: Literal["required_facts"] = "required_facts"
    threshold: Number | None = 1.0

    version: ClassVar[int] = 3
    needs: ClassVar[str | None] = "required_facts"

    def score(self, attempt: Attempt) -> Outcome:
        facts = attempt.case.required_facts
        missing = [f'"{fact}"' for fact in facts if not self._states(attempt, fact)]
        return Outcome(1 - len(missing) / len(facts), f"lacks {some(missing)}" if missing else None)

    def _states(self, attempt: Attempt, fact: str) -> bool:
        from eval_pipeline.text.facts import is_a_quantity, states

        if self.is_literal(attempt):
            return comparable(fact, False) in comparable(attempt.answer, False)
        answer = attempt.parsed
        if states(answer.text, fact):
            return True
        # A fact may be markup, an address or a citation itself, but [5] does not state 5.
        is_marked = not is_a_quantity(fact) and answer.text != answer.visible
        return is_marked and states(answer.visible, fact)


def declines(attempt: Attempt) -> bool:
    told = attempt.reply.abstained
    return attempt.parsed.abstains if told is None else told


def graded(attempt: Attempt) -> Grade:
    """Grade the answer by the case's right ones. One that declines may still go on to give it."""
    case, answer = attempt.case, attempt.parsed
    if answer.visible.strip() in case.right_answers:
        return Grade(1.0)
    if not declines(attempt):
        grade = _given(attempt, answer.text or answer.visible)
        is_a_refusal = grade.unsure and attempt.judge.declines(case, answer)
        return _DECLINED if is_a_refusal else grade
    if any(parsed(each, (), attempt.conventions.refusals).abstains for each in case.right_answers):
        return Grade(1.0)
    if attempt.reply.abstained or not (rest := [each.text for each in answer.assertions]):
        return _DECLINED
    grade = _given(attempt, "\n\n".join(rest))
    return grade if grade.score or grade.is_near else _DECLINED


def _given(attempt: Attempt, text: str) -> Grade:
    """The baseline's answer may cast doubt on a verdict. It moves no score, or a promote would."""
    grade = attempt.judge.given(attempt.case, text)
    if grade.score == 1 or grade.unsure:
        return grade
    earlier = (old for old in attempt.earlier if attempt.judge.given(attempt.case, old).score == 1)
    if not (right := [*earlier]):
        return grade
    again = attempt.judge.given(attempt.case, text, right)
    return grade._replace(unsure=again.unsure or again.score == 1)


def _was_withheld(attempt: Attempt) -> bool:
    """Whether an expected page has a right answer word for word, and no passage given has one.

    A miss is then a lost passage, and no rewording.
    """
    case, passages = attempt.case, [hit.text for hit in attempt.retrieved]
    if not (passages and all(passages)):
        return False
    pages = [attempt.documents.get(id, "") for id in case.relevant]

    def is_in(texts: Sequence[str | None]) -> bool:
        return any(holds(text or "", right) for right in case.right_answers for text in texts)

    return is_in(pages) and not is_in(["\n".join(map(str, passages)), *attempt.tool_results])


class AnswerGiven(ByWordsFirst):
    """The answer gives the expected one or an accepted one, whatever else it says.

    It scores 1, 0.5 for a part, or 0. An expected answer of several sentences scores the share of
    them that is given.
    """

    type: Literal["answer_given"] = "answer_given"
    threshold: Number | None = 0.7

    version: ClassVar[int] = 3
    needs: ClassVar[str | None] = "expected_answer"
    reading: ClassVar[Set[Reading]] = {"labels", "answer", "abstained"}

    def lacks(self, case: Case) -> str | None:
        """The expected answer of an unanswerable case is a refusal, which has many wordings."""
        return None if case.right_answers and case.has_answer else self.needs

    def score(self, attempt: Attempt) -> Outcome:
        grade = graded(attempt)
        return Outcome.of(grade._replace(unsure=grade.unsure and not _was_withheld(attempt)))


class Abstention(ByWordsFirst):
    """The answer declines exactly when the case has `answerable: false` or `expected_sources: []`.

    It goes by the target's own `abstained`, else by whether the answer opens with a
    [refusal](reading.md#refusals), such as "I don't know".
    """

    type: Literal["abstention"] = "abstention"
    threshold: Number | None = 1.0
    pattern: Pattern | None = Field(default=None, description="How your system words a refusal.")

    version: ClassVar[int] = 3
    needs: ClassVar[str | None] = "expected_sources or expected_answer"
    reading: ClassVar[Set[Reading]] = {"labels", "answer", "abstained"}

    def lacks(self, case: Case) -> str | None:
        return self.needs if case.has_answer is None else None

    def score(self, attempt: Attempt) -> Outcome:
        declined = self._declined(attempt)
        if bool(declined) != attempt.case.has_answer:
            return Outcome(1.0)
        if declined:
            return Outcome(0.0, "declined a question that has an answer")
        reason = "answered a question that the documents do not cover"
        return Outcome(0.0, reason, unsure=declined is None)

    def _declined(self, attempt: Attempt) -> bool | None:
        case, answer, told = attempt.case, attempt.parsed, attempt.reply.abstained
        if self.pattern:
            return bool(re.search(self.pattern, answer.visible))
        if told is not None:
            return told
        if attempt.reply.sparse:
            raise UnreadableError("its record does not say whether it abstained")
        # A disclaimer before the right answer is no refusal, and nor is a right "No, you cannot".
        is_doubtful = answer.assertions and (answer.abstains or answer.opens_with_a_denial)
        if is_doubtful and case.has_answer and _goes_on_to_answer(attempt):
            return False
        return answer.abstains or attempt.judge.declines(case, answer)


def _goes_on_to_answer(attempt: Attempt) -> bool:
    from eval_pipeline.text.facts import states

    case, rest = attempt.case, "\n\n".join(each.text for each in attempt.parsed.assertions)
    if case.right_answers:
        grade = attempt.judge.given(case, rest)
        return bool(grade.score or grade.is_near)
    return any(states(rest, fact) for fact in case.required_facts)


class AgainstContext(OfWhatIsSaid):
    reading: ClassVar[Set[Reading]] = {"answer", "abstained", *CONTEXT}


def _context_texts(attempt: Attempt) -> list[str]:
    return [text for _, text in attempt.with_text(attempt.context)] + attempt.tool_results


def _context(attempt: Attempt) -> str:
    return "\n".join(_context_texts(attempt))


class ContextGrounding(AgainstContext):
    """The share of the answer's words that are in the context. A refusal is skipped."""

    type: Literal["context_grounding"] = "context_grounding"

    version: ClassVar[int] = 3

    def score(self, attempt: Attempt) -> Outcome:
        known, said = set(words(_context(attempt))), words(self.said(attempt))
        if not said or declines(attempt):
            return NO_CLAIM
        new = [word for word in said if word not in known]
        reason = f"not in the context: {some(list(dict.fromkeys(new)), 8)}" if new else None
        return Outcome(1 - len(new) / len(said), reason)


def _digits(text: str) -> list[str]:
    """The numbers that are written in digits, as they are. 1,200.00 is 1200."""
    found = re.findall(r"\d+(?:[.,:]\d+)*", re.sub(r"(?m)^[ \t]*\d\d?[.)][ \t]", "", text))
    return [re.sub(r",(?=\d{3}(?!\d))|\.00?$", "", number) for number in found]


class UnsupportedNumbers(AgainstContext):
    """The share of the answer's [quantities](reading.md#quantities) that the context lacks.

    An answer with none scores 0. The numbers of a list's items do not count.
    """

    type: Literal["unsupported_numbers"] = "unsupported_numbers"
    threshold: Number | None = 0.0

    version: ClassVar[int] = 3

    @property
    def scale(self) -> Scale:
        return Scale(lower_is_better=True)

    def score(self, attempt: Attempt) -> Outcome:
        if self.is_literal(attempt):
            said, known = _digits(self.said(attempt)), set(_digits(_context(attempt)))
            new = [number for number in said if number not in known]
        else:
            from eval_pipeline.text.quantities import KnownQuantities
            from eval_pipeline.text.scales import quantities_in_any_scale

            texts = attempt.as_read(attempt.context) + attempt.tool_results
            claimed = [each for each in attempt.parsed.quantities if not each.faint]
            given = KnownQuantities(
                q for text in texts if claimed for q in quantities_in_any_scale(text)
            )
            said, new = [q.text for q in claimed], [q.text for q in claimed if given.lacks(q)]
        reason = f"not in the context: {some(new)}" if new else None
        return Outcome(len(new) / (len(said) or 1), reason)


class TaskSuccess(PassOrFail):
    """The `task_success` that was recorded with the answer is true."""

    type: Literal["task_success"] = "task_success"

    reading: ClassVar[Set[Reading]] = {"task_success"}

    def blind(self, reported: Reported) -> str | None:
        return None

    def fault(self, attempt: Attempt) -> str | None:
        if attempt.reply.task_success is None:
            raise UnreadableError("the answer comes with no task_success")
        return None if attempt.reply.task_success else "recorded as not successful"


class ClaimSupport(Check):
    """The share of the `verified_claims` recorded with the answer that are marked `supported`."""

    type: Literal["claim_support"] = "claim_support"

    reading: ClassVar[Set[Reading]] = {"verified_claims"}

    def score(self, attempt: Attempt) -> Outcome:
        if not (claims := json.loads(attempt.reply.verified_claims or "[]")):
            return Outcome(None, "the answer comes with no verified_claims")
        others = [claim["text"] or "a claim" for claim in claims if not claim["supported"]]
        reason = f"not supported: {some(others, 3)}" if others else None
        return Outcome(1 - len(others) / len(claims), reason)

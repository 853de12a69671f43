"""Putting one sample of a case to the target, with what that cost."""

import json
from typing import NamedTuple

from eval_pipeline.datasets.cases import Case
from eval_pipeline.llm.cost import Cost
from eval_pipeline.llm.ledger import Call, Ledger, Purpose
from eval_pipeline.llm.model import serving
from eval_pipeline.runtime.calls import Called
from eval_pipeline.runtime.redaction import Redactor
from eval_pipeline.targets.base import Ask, Target
from eval_pipeline.targets.reply import Asked, Reply

LONGEST_ERROR = 2000


class Question(NamedTuple):
    case: Case
    sample: int


def put_to(target: Target, put: Ask, ledger: Ledger, question: Question) -> Asked:
    case, sample = question
    if target.cost == Cost.OWN_CODE:
        ledger.admit()
        reply = put(case)
        told = reply.input_tokens, reply.output_tokens, reply.cost_usd
        if ledger.budget is not None or told != (None, None, None):
            ledger.add(Call("target", case.id, sample, None, None, False, *told))
        return Asked(case.id, sample, reply)
    with serving(Purpose("target", case.id, sample)) as used:
        reply = put(case)
    if not used:
        return Asked(case.id, sample, reply)
    [completion] = used
    facts = {"cost_usd": completion.cost_usd, "latency_ms": completion.latency_ms}
    if usage := completion.usage:
        facts |= {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
    return Asked(case.id, sample, reply.model_copy(update=facts), model=completion.model)


def to_store(called: Called[Question, Asked], target: Target, redactor: Redactor) -> Asked:
    """With its latency, and without secrets."""
    asked, (case, sample) = called.value, called.item
    if asked is None or asked.reply is None:
        error = redactor.error(called.error or "")[:LONGEST_ERROR]
        return Asked(
            case.id, sample, None, error.encode(errors="replace").decode(), called.attempts
        )
    reply, sources = asked.reply, None
    if redactor.may_hide(reply):
        fields, hidden = redactor.hide(reply.model_dump(exclude_none=True))
        reply, sources = Reply.model_validate(fields), json.dumps(hidden) if hidden else None
    if target.cost == Cost.OWN_CODE:  # Any other tells the time of the call that was really made.
        reply.latency_ms = called.milliseconds
    return Asked(case.id, sample, reply, None, called.attempts, asked.model, sources)

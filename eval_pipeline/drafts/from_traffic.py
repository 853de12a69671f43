"""Proposing the few cases that stand for the most traffic, bad turns first."""

import json
import math
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.documents import Document
from eval_pipeline.datasets.entries import id_words
from eval_pipeline.datasets.proposals import AWAITS_REVIEW, SEEN, TRAFFIC, Seen, is_proposed
from eval_pipeline.datasets.text_flow import terms_of
from eval_pipeline.drafts.case_file import fields_of
from eval_pipeline.drafts.drafting import MOST_LISTED
from eval_pipeline.errors import clipped, counted, some
from eval_pipeline.text.sentences import is_heading, sentences
from eval_pipeline.traffic.survey import Asked, Survey, size
from eval_pipeline.traffic.turns import Turn

SAME_QUESTION = 0.75
"""Two questions with this share of their terms in common ask the same."""


class Proposal(NamedTuple):
    case: Case
    seen: Seen

    @property
    def line(self) -> str:
        fields = fields_of(self.case) | {"suspended": self.case.suspended}
        if not self.case.relevant:  # An empty list would say that the system should decline.
            del fields["expected_sources"]
        seen = self.seen.model_dump(exclude_defaults=True)
        return json.dumps(fields | {SEEN: seen}, ensure_ascii=False) + "\n"


def proposals(
    turns: Iterable[Turn],
    documents: Sequence[Document],
    cases: Sequence[Case],
    dropped: Container[str] = (),
) -> Iterator[Proposal]:
    """Yield one for each topic, the most needed first. `dropped` has hashes of questions.

    A topic that has a case gets another only for a bad turn that asks something else.
    """
    survey = Survey(turns, documents, whole=True)
    groups = []
    for asked, _, guarding in survey.topics(survey.asked, cases):
        if any(map(is_proposed, guarding)):
            continue
        known = [{*survey.matcher.terms(case.question, case.history)} for case in guarding]
        left = [e for e in asked if not known or (e.bad and not _is_among(e.match.terms, known))]
        groups += [left] * bool(left)
    taken, ids = {case.question_hash for case in cases}, {case.id for case in cases}
    for group in sorted(groups, key=lambda own: (sum(e.bad for e in own), size(own)), reverse=True):
        for each in sorted(group, key=lambda each: (not each.disliked, not each.bad)):
            case = _case(survey, each)
            if not (case.question_hash in taken or case.question_hash in dropped or case.id in ids):
                taken.add(case.question_hash)
                yield Proposal(case, _seen(each.turn, group))
                break


def _is_among(terms: Sequence[str], known: Iterable[set[str]]) -> bool:
    return any(len(o.intersection(terms)) >= SAME_QUESTION * len(o.union(terms)) for o in known)


def _case(survey: Survey, asked: Asked) -> Case:
    """The turn's answer gives no label. The system's prompt is its own, and so is no history."""
    turn, section = asked.turn, asked.match.section
    history = [said._asdict() for said in turn.history if said.role in ("user", "assistant")]
    fields: dict[str, Any] = {"question": turn.question.strip(), "history": history}
    id = f"{id_words(turn.question)}-{Case(id='new', **fields).question_hash[:6]}".lstrip("-")
    if section and asked.match.is_covered:
        said = (each for each in sentences(section.prose) if not is_heading(each))
        wanted, rarity = {*asked.match.terms}, survey.matcher.rarity
        best = sorted(said, key=lambda each: -math.fsum(map(rarity, wanted & terms_of(each))))
        fields |= {"expected_sources": [section.page], "expected_evidence": best[:1]}
    return Case(id=id, drafted_by=TRAFFIC, suspended=AWAITS_REVIEW, **fields)


def _seen(turn: Turn, group: list[Asked]) -> Seen:
    return Seen(
        turn_id=turn.turn_id,
        answer=turn.answer or "",
        declined=turn.refused,
        turns=size(group),
        refused=sum(each.refused for each in group),
        disliked=sum(each.disliked for each in group),
    )


def proposed_lines(found: Sequence[Proposal], file: str, *, dry: bool) -> list[str]:
    if not found:
        return ["Every topic of the traffic has a case, so nothing was proposed."]
    verb, turns = "Would propose" if dry else "Proposed", sum(each.seen.turns for each in found)
    lines = [f"{verb} {counted(len(found), 'case')} for {counted(turns, 'turn')}, in {file}."]
    for case, seen in found[:MOST_LISTED]:
        bad = (
            f"{n:,} {how}"
            for n, how in ((seen.disliked, "disliked"), (seen.refused, "refused"))
            if n
        )
        told = ", ".join([counted(seen.turns, "turn"), *bad])
        lines.append(
            f"  {clipped(case.question, 60)} · {told} · {some([*case.relevant]) or 'no page'}"
        )
    return lines + [f"  … and {len(found) - MOST_LISTED:,} more"] * (len(found) > MOST_LISTED)

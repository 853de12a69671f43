"""From an answer to its claims, and from a claim to its verdict."""

from collections.abc import Iterator, Sequence

from eval_pipeline.judges.claims import Claim
from eval_pipeline.judges.offline.assertions import assertions, parts
from eval_pipeline.judges.offline.coverage import is_addition, unstated
from eval_pipeline.judges.offline.evidence import Evidence, Sentence
from eval_pipeline.judges.offline.frames import makes_a_claim
from eval_pipeline.judges.offline.negation import flipped_negation
from eval_pipeline.judges.offline.qualifiers import requalified
from eval_pipeline.judges.offline.swaps import replaced, swapped
from eval_pipeline.judges.offline.tables import from_another_cell
from eval_pipeline.judges.offline.vocabulary import FILLER
from eval_pipeline.text.answers import ParsedAnswer


def judge_claims(question: str, answer: ParsedAnswer, context: Sequence[str]) -> list[Claim]:
    """The question is no evidence: "Is parking free?" does not support "Parking is free"."""
    evidence = Evidence(context, question)
    return [
        verdict
        for statement in assertions(answer)
        for claim in map(evidence.claim, _pieces(statement.text, evidence))
        if not all(token.kind != "name" and token.key in FILLER for token in claim.tokens)
        and (verdict := _judge(claim, evidence, statement.under))
        and (not statement.frames or makes_a_claim(statement, claim, verdict, evidence))
    ]


def _pieces(sentence: str, evidence: Evidence) -> Iterator[str]:
    """The sentence, cut at each joint with a clearly unsupported part on one side.

    Each such part stands alone, since two contradicted ones may together have the right words.
    """
    joined = parts(sentence)
    if len(joined) == 1:
        yield sentence
        return
    piece, before = "", None
    for joint, part in joined:
        verdict = _clear_verdict(evidence.claim(part), evidence)
        if verdict and before and {verdict, before} != {"supported"}:
            yield piece
            piece = part
        else:
            piece += joint + part
        before = verdict or before
    yield piece


def _clear_verdict(part: Sentence, evidence: Evidence) -> str | None:
    if len(part.keys) < 2:
        return None
    verdict = _judge(part, evidence).verdict
    return None if verdict == "not_stated" and not is_addition(part, evidence) else verdict


def _judge(claim: Sentence, evidence: Evidence, under: str = "") -> Claim:
    near = evidence.closest(claim)
    used = evidence.drawn_on(claim, near)
    return (
        from_another_cell(claim, near, under)
        or requalified(claim, near)
        or swapped(claim, used, evidence)
        or flipped_negation(claim, near)
        or unstated(claim, near, evidence)
        or (None if used[0].table and used[1:] else replaced(claim, used[0]))
        or Claim(claim.text, "supported", " ".join(each.text for each in used))
    )

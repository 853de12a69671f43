"""From an answer to its claims, and from a claim to its verdict."""

from collections.abc import Iterator, Sequence

from eval_pipeline.judges.claims import Claim
from eval_pipeline.judges.offline.assertions import assertions, parts
from eval_pipeline.judges.offline.evidence import Evidence, Sentence, drawn_on
from eval_pipeline.judges.offline.negation import flipped_negation
from eval_pipeline.judges.offline.swaps import replaced, swapped
from eval_pipeline.judges.offline.tokens import Token, spelled, tokens
from eval_pipeline.judges.offline.vocabulary import LIGHT

NEW = 0.25
"""The share of new words at which a claim says more than its source."""
LW=0
CNT=99
PAIR=1
NAMES=1
SPLIT=.5

class OfflineJudge:
    # Raise the number with any change, here or in `text`, that can alter a verdict.
    identity = "offline/1"

    def claims(self, question: str, answer: str, context: Sequence[str]) -> list[Claim]:
        """The question is no evidence: "Is parking free?" does not support "Parking is free"."""
        evidence = Evidence(context)
        return [
            _judge(claim, evidence)
            for sentence in assertions(answer)
            for claim in _claims(sentence, evidence)
            if claim.tokens
        ]


def _claims(sentence: str, evidence: Evidence) -> Iterator[Sentence]:
    """The sentence, cut where a conjunction joins what the source has to what it has not."""
    text, *rest = parts(sentence)
    for joint, part in zip(rest[::2], rest[1::2], strict=True):
        left, right = Sentence.of(text), Sentence.of(part)
        low, high = sorted(_new_share(each, evidence) for each in (left, right))
        if min(len(left.tokens), len(right.tokens)) >= 2 and low < NEW and high >= SPLIT:
            yield left
            text = part
        else:
            text += joint + part
    yield Sentence.of(text)


def _weight(row) -> float:
    return sum(LW if key in LIGHT else 1 for key in {t.key for t in row})

def _new_share(claim: Sentence, evidence: Evidence) -> float:
    return _weight(evidence.lacks(claim)) / (_weight(claim.tokens) or 1)


def _judge(claim: Sentence, evidence: Evidence) -> Claim:
    near = evidence.closest(claim)
    used = drawn_on(claim, near)
    if conflict := swapped(claim, used, evidence) or flipped_negation(claim, near):
        return conflict
    new = evidence.lacks(claim)
    if not used or _new_share(claim, evidence) >= NEW or _weight(new)>=CNT or any(t.kind=="number" or (NAMES and t.kind=="name" and t.key not in LIGHT) for t in new):
        return Claim(claim.text, "not_stated", None, f'the source lacks "{spelled(new)}"')
    if PAIR and len(claim.forms & used[0].forms) < min(2, len(claim.forms)):
        return Claim(claim.text, "not_stated", None, "no sentence of the source joins these words")
    return replaced(claim, used[0]) or Claim(claim.text, "supported", " ".join(each.text for each in used))

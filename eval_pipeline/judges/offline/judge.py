"""From an answer to its claims, and from a claim to its verdict."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from eval_pipeline.judges.claims import Claim
from eval_pipeline.judges.offline.assertions import assertions, parts
from eval_pipeline.judges.offline.coverage import Coverage
from eval_pipeline.judges.offline.evidence import Evidence, Sentence
from eval_pipeline.judges.offline.negation import flipped_negation
from eval_pipeline.judges.offline.swaps import replaced, swapped
from eval_pipeline.judges.offline.vocabulary import FILLER

PC=1
class OfflineJudge:
    # Raise the number with any change, here or in `text`, that can alter a verdict.
    identity = "offline/1"

    def claims(self, question: str, answer: str, context: Sequence[str]) -> list[Claim]:
        evidence = Evidence(context)
        coverage = Coverage(evidence, Sentence.of(question))
        return [
            _judge(claim, evidence, coverage)
            for sentence in assertions(answer)
            for claim in map(Sentence.of, _pieces(sentence, evidence, coverage))
            if not claim.keys <= FILLER
        ]


def _pieces(sentence: str, evidence: Evidence, coverage: Coverage) -> Iterator[str]:
    """The sentence, cut where a conjunction joins a part that fails alone to one that does not."""
    joined = parts(sentence)
    if len(joined) == 1:
        yield sentence
        return
    def state(text):
        part = Sentence.of(text)
        if coverage.is_addition(part):
            return "new"
        if len(part.keys) < 2:
            return None
        v = _judge(part, evidence, coverage).verdict
        return None if v == "not_stated" or (v=="contradicted" and not PC) else v
    text, last = "", None
    for joint, part in joined:
        now = state(part)
        if now and last and (now != last or now == "contradicted"):
            yield text
            text = part
        else:
            text += joint + part
        last = now or last
    yield text


def _judge(claim: Sentence, evidence: Evidence, coverage: Coverage) -> Claim:
    near = evidence.closest(claim)
    used = evidence.drawn_on(claim, near)
    return (
        swapped(claim, used, evidence)
        or flipped_negation(claim, near)
        or coverage.unstated(claim, near)
        or replaced(claim, used[0])
        or Claim(claim.text, "supported", " ".join(each.text for each in used))
    )

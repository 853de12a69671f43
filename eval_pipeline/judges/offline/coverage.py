"""How much of a claim the source has words for."""

from collections.abc import Sequence
from typing import NamedTuple

from eval_pipeline.judges.claims import Claim
from eval_pipeline.judges.offline.evidence import Evidence, Sentence
from eval_pipeline.judges.offline.tokens import Token, spelled
from eval_pipeline.judges.offline.vocabulary import LIGHT

NEW = 0.25
"""The share of new words at which a claim says more than its source."""
ASKED = 0.5
"""What a word of the question weighs. It names the topic, but a question is no evidence."""
NAME = 1
CHAR = 1
SPLIT = .5
PAIR = 1
LW=0
SM=0


class Coverage(NamedTuple):
    evidence: Evidence
    question: Sentence

    def unstated(self, claim: Sentence, near: Sequence[Sentence]) -> Claim | None:
        new = self.evidence.lacks(claim)
        has_new_number = any(t.kind == "number" and t.key not in self.question.keys for t in new)
        if not near or has_new_number or self._share(claim, new) >= NEW:
            reason = f'the source lacks "{spelled(self._weighty(claim, new) or new or claim.tokens)}"'
        elif PAIR and len(claim.forms & (near[0].forms | near[0].topic)) < 2 <= len(claim.keys - {t.key for t in new}):
            reason = "the source has these words only apart"
        else:
            return None
        return Claim(claim.text, "not_stated", None, reason)

    def is_addition(self, part: Sentence) -> bool:
        """Whether a part of a sentence has enough that is new to be a claim of its own."""
        return len(part.keys - LIGHT) >= 2 and self._share(part, self.evidence.lacks(part)) >= SPLIT

    def _weighty(self, claim, row):
        """Light words count only where a claim has next to nothing else."""
        return [t for t in row if t.key not in LIGHT or len(claim.keys - LIGHT) < 2]

    def _share(self, claim: Sentence, new: Sequence[Token]) -> float:
        def weight(row):
            return sum({t.key: (ASKED if t.key in self.question.keys and t in new else NAME if t.kind=="name" and t in new else 1) for t in self._weighty(claim, row)}.values())
        return weight(new) / (weight(claim.tokens)+SM)

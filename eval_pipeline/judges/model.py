"""A hosted model as the judge."""

import json
from collections.abc import Sequence
from typing import TypeVar

from eval_pipeline.judges import prompts
from eval_pipeline.judges.claims import Claim
from eval_pipeline.judges.options import JudgeOptions, judge_identity
from eval_pipeline.judges.replies import Parts, Rating, Shape, Verdict
from eval_pipeline.llm.model import Meter, Model
from eval_pipeline.llm.provider import Prompt
from eval_pipeline.text.refusals import is_refusal, statements

Grade = TypeVar("Grade", Verdict, Rating)

# What replies are likely to take, for estimates.
TOKENS_PER_GRADE = 80
TOKENS_PER_PART = 130


class ModelJudge:
    """Each method is one call, and raises CallError if that fails or its reply cannot be used."""

    def __init__(self, options: JudgeOptions, meter: Meter) -> None:
        self.options = options
        self.identity = judge_identity(options)
        self.model = Model(options, "judge", options.timeout, meter)

    def claims(self, question: str, answer: str, context: Sequence[str]) -> list[Claim]:
        """The parts are numbered here, so that one which the judge passes over is noticed."""
        parts = statements(answer)
        if all(map(is_refusal, parts)):
            return []
        numbered = [{"id": id, "text": text} for id, text in enumerate(parts, 1)]
        material = {"question": question, "context": list(context), "answer": numbered}
        prompt = _prompt(prompts.FAITHFULNESS, material, Parts, TOKENS_PER_PART * len(parts))
        return self.model.complete(
            prompt, lambda text: Parts.read(text).claims(len(parts), context)
        )

    def grade(self, instructions: str, shape: type[Grade], **material: str | None) -> Grade:
        given = {key: text for key, text in material.items() if text is not None}
        return self.model.complete(
            _prompt(instructions, given, shape, TOKENS_PER_GRADE), shape.read
        )


def _prompt(instructions: str, material: object, shape: type[Shape], tokens: int) -> Prompt:
    """As JSON, no text can close its own field and pass for something else."""
    text = json.dumps(material, ensure_ascii=False, indent=1)
    return Prompt(text, instructions, shape.json_schema(), tokens)

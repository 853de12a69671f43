"""What `ask` prints."""

import json

from rich.console import Console

from eval_pipeline.checks.rows import Score
from eval_pipeline.llm.ledger import Role, Spend
from eval_pipeline.llm.spend_lines import spend_fields, spend_lines
from eval_pipeline.reports.case import claim_lines, print_block, print_retrieved
from eval_pipeline.reports.terminal import say
from eval_pipeline.targets.rows import Answer, Retrieval


def print_answer(
    out: Console,
    answer: Answer,
    hits: list[Retrieval],
    score: Score | None,
    spend: dict[Role, Spend],
    notes: list[str],
) -> None:
    print_block(out, "Error" if answer.error else "Answer", answer.error or answer.answer or "")
    if not answer.error:
        print_retrieved(out, answer, hits, longest=1000)
    if score:
        told = claim_lines(score.claims) if score.claims else f"None was judged: {score.reason}"
        print_block(out, "Claims", told)
    if lines := [*spend_lines(spend), *notes]:
        say(out)
        say(out, "\n".join(lines))


def answer_as_json(
    answer: Answer,
    hits: list[Retrieval],
    score: Score | None,
    spend: dict[Role, Spend],
    notes: list[str],
) -> str:
    fields = {
        "answer": answer.answer,
        "error": answer.error or (score.reason if score and score.status == "error" else None),
        "retrieved": [dict(zip(hit._fields[2:], hit[2:], strict=True)) for hit in hits],
        "claims": json.loads(score.claims) if score and score.claims else [],
        "faithfulness": score and score.score,
        "spend": spend_fields(spend),
        "notes": notes,
    }
    return json.dumps(fields, indent=2) + "\n"

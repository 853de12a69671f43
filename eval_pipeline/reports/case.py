"""One case in full: of a stored run for `show`, or just answered for `ask`."""

import json
import re
from textwrap import indent
from typing import Any, NamedTuple

from rich.console import Console

from eval_pipeline.checks.rows import Score, grouped, mean, values
from eval_pipeline.datasets.history import transcript
from eval_pipeline.errors import InputError, clipped, suggestion
from eval_pipeline.gate.alignment import baseline_scores
from eval_pipeline.llm.ledger import Role, Spend, spend_fields, spend_lines
from eval_pipeline.reports import wording
from eval_pipeline.reports.sheets import judged_by_label
from eval_pipeline.reports.terminal import plain, print_table, quote, say
from eval_pipeline.store.record import Record
from eval_pipeline.store.tables import ANSWERS, CASES, CONFIRMATIONS, RETRIEVALS, SCORES, Table
from eval_pipeline.targets.rows import DETAILS, Answer, Retrieval

LONGEST_REASON_IN_TABLE = 100

_REPORTED = (
    *("latency_ms", "latencies", "cost_usd", "input_tokens", "output_tokens", "total_tokens"),
    *DETAILS,
)
_OF_A_HIT = ("rank", "source_id", "chunk_id", "score", "text")
_STATE_STYLES = {"passing": "green", "failing": "red", "error": "yellow", "skipped": "dim"}


def print_case(out: Console, record: Record, case_id: str, baseline: Record | None) -> None:
    cases = {case.case_id: case for case in record[CASES]}
    run = f"run {record.run.run_id[:8]}"
    if case_id not in cases:
        raise InputError(f'There is no case "{case_id}" in {run}.{suggestion(case_id, cases)}')
    case = cases[case_id]
    say(out, f"{case_id} · {record.run.suite} · {run}", "bold")
    if history := case.case().history:
        print_block(out, "History", transcript(history))
    print_block(out, "Question", case.question)
    if labels := json.loads(case.labels or "{}"):
        print_block(
            out, "Labels", "\n".join(f"{key}: {_label(value)}" for key, value in labels.items())
        )
    if case.suspended:
        print_block(out, "Suspended", case.suspended)
        return

    answers = [row for row in record[ANSWERS] if row.case_id == case_id]
    for answer in answers:
        if len(answers) > 1:
            say(out)
            say(out, f"Sample {answer.sample + 1}", "bold underline")
        _print_sample(out, record, answer, baseline)
    fresh: dict[str, list[str]] = {}
    for row in sorted(record[CONFIRMATIONS], key=lambda row: row.sample):
        if row.case_id == case_id:
            fresh.setdefault(row.check_name, []).append(
                row.status if row.score is None else f"{row.score:.2g}"
            )
    if fresh:
        print_block(
            out,
            "Asked again",
            "\n".join(f"{name}: {' '.join(each)}" for name, each in fresh.items()),
        )


def case_fields(record: Record, case_id: str) -> dict[str, object]:
    """Return the case and its rows of each table, for `--json`."""
    case = next(row for row in record[CASES] if row.case_id == case_id).case()
    tables: tuple[Table[Any], ...] = ANSWERS, RETRIEVALS, SCORES, CONFIRMATIONS
    rows = {t.name: [r._asdict() for r in record[t] if r.case_id == case_id] for t in tables}
    return {"run_id": record.run.run_id, "case": case.model_dump(mode="json"), **rows}


def _print_sample(out: Console, record: Record, answer: Answer, baseline: Record | None) -> None:
    if answer.error is not None or answer.answer is not None:
        print_block(out, "Error" if answer.error else "Answer", answer.error or answer.answer or "")
    facts = {key: value for key, value in answer._asdict().items() if key in _REPORTED}
    if lines := [f"{key}: {_label(value)}" for key, value in facts.items() if value is not None]:
        print_block(out, "Reported", "\n".join(lines))
    for old in baseline[ANSWERS] if baseline else []:
        if old.key == answer.key and old.answer not in (None, answer.answer):
            print_block(out, "The baseline's answer", old.answer or "")

    hits = [hit for hit in record[RETRIEVALS] if hit.answer_key == answer.key]
    print_retrieved(out, answer, hits, 300)

    scores = [row for row in record[SCORES] if row.answer_key == answer.key]
    before = baseline_scores(record, baseline) if baseline else []
    old_scores = [r for r in before if r.case_id == answer.case_id]
    _print_scores(out, scores, old_scores)
    by_label = judged_by_label(record)
    for score in scores:
        if score.claims:
            source = "the label context" if by_label(score) else "the source"
            print_block(out, f"Claims · {score.check_name}", claim_lines(score.claims, source))
        elif score.reason and len(score.reason) > LONGEST_REASON_IN_TABLE and not answer.error:
            print_block(out, f"Reason · {score.check_name}", score.reason)


def print_retrieved(out: Console, answer: Answer, hits: list[Retrieval], longest: int) -> None:
    lines = [
        f"{hit.rank}. {_name(hit)}"
        + (f" (score {hit.score:.4g})" if hit.score is not None else "")
        + (f"\n   {clipped(hit.text, longest)}" if hit.text else "")
        for hit in hits
    ]
    none = "nothing" if answer.retrieved == 0 else "not reported"
    print_block(out, "Retrieved", "\n".join(lines) or none)


def print_block(out: Console, heading: str, text: str) -> None:
    say(out)
    say(out, heading, "bold")
    quote(out, indent(text, "  "))


def _name(hit: Retrieval) -> str:
    source, chunk = hit.source_id or "(no id)", hit.chunk_id
    return source if not chunk else chunk if chunk.startswith(source) else f"{source} ({chunk})"


def _label(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, dict) and set(map(str, value.values())) <= {"1.0"}:
        return ", ".join(value) or "none"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _state(score: Score) -> str:
    return score.status if score.passed is None else "passing" if score.passed else "failing"


def _print_scores(out: Console, scores: list[Score], baseline: list[Score]) -> None:
    before = {name: mean(values(*cases.values())) for name, cases in grouped(baseline).items()}
    rows = [
        (
            score.check_name,
            wording.number(score.score),
            wording.number(before.get(score.check_name)),
            plain(_state(score), _STATE_STYLES.get(_state(score), "")),
            clipped(score.reason or "", LONGEST_REASON_IN_TABLE),
        )
        for score in scores
    ]
    say(out)
    print_table(out, ["Check", "Score", "Baseline", "State", "Reason"], rows, numeric=[1, 2])


def claim_lines(claims: str, source: str = "the source") -> str:
    lines = []
    for claim in json.loads(claims):
        doubt = ", or only reworded" if claim.get("unsure") else ""
        lines.append(f"{claim['verdict'].replace('_', ' ')}{doubt}: {claim['text']}")
        if claim["quote"] and claim["quote"] != claim["text"]:
            lines.append(f"  {source} says: {clipped(claim['quote'], 400)}")
        if claim["reason"] and claim["verdict"] != "supported":
            lines.append(f"  {re.sub('^the source', source, claim['reason'])}")
    return "\n".join(lines)


class Answered(NamedTuple):
    answer: Answer
    retrieved: list[Retrieval]
    faithfulness: Score | None
    spend: dict[Role, Spend]
    notes: list[str]


def print_answer(out: Console, found: Answered) -> None:
    answer, hits, score, spend, notes = found
    print_block(out, "Error" if answer.error else "Answer", answer.error or answer.answer or "")
    if not answer.error:
        print_retrieved(out, answer, hits, longest=1000)
    if score:
        told = claim_lines(score.claims) if score.claims else f"None was judged: {score.reason}"
        print_block(out, "Claims", told)
    if lines := [*spend_lines(spend), *notes]:
        say(out)
        say(out, "\n".join(lines))


def answer_as_json(found: Answered) -> str:
    answer, hits, score, spend, notes = found
    fields = {
        "answer": answer.answer,
        "error": answer.error or (score.reason if score and score.status == "error" else None),
        "retrieved": [{key: getattr(hit, key) for key in _OF_A_HIT} for hit in hits],
        "claims": json.loads(score.claims) if score and score.claims else [],
        "faithfulness": score and score.score,
        "spend": spend_fields(spend),
        "notes": notes,
    }
    return json.dumps(fields, indent=2) + "\n"

"""The cases as the data from which the page's script draws the few that are in view."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from eval_pipeline.reports.next_steps import NextSteps
from eval_pipeline.reports.report import Report
from eval_pipeline.reports.sheets import Mark, Sample
from eval_pipeline.reports.wording import fresh_samples

MOST_SAMPLES = 5
MOST_HITS = MOST_MESSAGES = 20
LONGEST_TEXT = 4_000
MOST_PASSAGE_CHARACTERS = 5_000_000
"""The worst cases come first, and past this the others name their passages without the text."""


def case_data(report: Report, steps: NextSteps, say: Callable[[str], str]) -> dict[str, Any]:
    """`say` puts a sentence into the page's language."""
    explanation, passages = report.result.explanation, _Passages()
    checks = [check.name for check in report.result.comparison.checks]
    causes = defaultdict(list)
    for name, check in explanation.checks.items() if explanation else ():
        for cause in check.causes:
            for id in cause.cases:
                causes[id].append([cause.input, name, cause.evidence])
    retried = defaultdict(list)
    for suspect in report.result.comparison.suspects:
        retried[suspect.case_id].append(
            [suspect.check_name, suspect.outcome, say(fresh_samples(suspect))]
        )
    may_accept = steps.has_any and report.result.comparison.baseline_run_id
    fallen = ("regressed", "worse", "unscored") if may_accept else ()
    broke = defaultdict(list)
    for diagnosis in explanation.diagnoses if explanation else ():
        broke[diagnosis.case_id].append([diagnosis.stage, say(diagnosis.detail)])
    cases = [
        _filled(
            id=sheet.case_id,
            state=sheet.state,
            question=_short(sheet.question),
            history=[[each.role, _short(each.content)] for each in sheet.history[-MOST_MESSAGES:]],
            expected=_short(sheet.expected_answer),
            sources=sheet.expected_sources,
            suspended=sheet.suspended,
            drafted=sheet.drafted_by,
            tags=sheet.tags,
            causes=causes[sheet.case_id],
            retried=retried[sheet.case_id],
            known=sheet.known_failure,
            accept=sheet.state in fallen
            and not report.renames_any([sheet.case_id])
            and steps.to_accept([sheet.case_id]),
            broke=broke[sheet.case_id],
            marks=[_mark(mark, checks) for mark in sheet.marks],
            now=[_sample(each, passages) for each in sheet.samples[:MOST_SAMPLES]],
            before=[_sample(each, passages) for each in sheet.before[:MOST_SAMPLES]],
        )
        for sheet in report.sheets
    ]
    return {"checks": checks, "cases": cases, "passages": list(passages.places)}


class _Passages:
    """Each text is held once."""

    def __init__(self) -> None:
        self.places: dict[str, int] = {}
        self._room = MOST_PASSAGE_CHARACTERS

    def place(self, text: str | None) -> int | None:
        if (text := _short(text)) and text not in self.places and self._room > 0:
            self.places[text] = len(self.places)
            self._room -= len(text)
        return self.places.get(text or "")


def _mark(mark: Mark, checks: list[str]) -> list[object]:
    scores = (
        None if each is None else float(f"{each:.6g}") for each in (mark.baseline, mark.score)
    )
    return [checks.index(mark.check_name), mark.state, *scores, _short(mark.reason)]


def _sample(sample: Sample, passages: _Passages) -> dict[str, Any]:
    return _filled(
        answer=_short(sample.answer),
        error=_short(sample.error),
        hits=[[hit.source_id, passages.place(hit.text)] for hit in sample.hits[:MOST_HITS]],
        claims=[[_short(c.text), c.verdict, _short(c.quote)] for c in sample.unsupported],
    )


def _short(text: str | None) -> str | None:
    return text[:LONGEST_TEXT] + " …" if text and len(text) > LONGEST_TEXT else text


def _filled(**fields: object) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}

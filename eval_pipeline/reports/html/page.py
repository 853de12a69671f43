"""The page of one run, with the data of its cases and its diffs."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from itertools import groupby
from typing import Any, NamedTuple

import regex

from eval_pipeline.explain.explanation import Cause, Explained
from eval_pipeline.reports import wording
from eval_pipeline.reports.html import charts
from eval_pipeline.reports.html.rendering import rendered_page, words
from eval_pipeline.reports.html.translation import translator
from eval_pipeline.reports.next_steps import NextSteps
from eval_pipeline.reports.report import Report
from eval_pipeline.reports.sheets import STATES, Mark, Sample, Sheet
from eval_pipeline.reports.summary import Summary
from eval_pipeline.reports.wording import fresh_samples
from eval_pipeline.store.rows import Change
from eval_pipeline.suite.locating import with_suite

MOST_WORDS = 3_000
"""Matching takes quadratic time, so a longer stretch is shown plain."""
CONTEXT = 120

_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|\w+ ?|.", regex.DOTALL)

Fragment = tuple[str, bool]
"""Text, and whether it differs."""

MOST_SAMPLES = 5
MOST_HITS = MOST_MESSAGES = 20
LONGEST_TEXT = 4_000
MOST_PASSAGE_CHARACTERS = 5_000_000
"""The worst cases come first, and past this the others name their passages without the text."""

MOST_CHANGES = 50


class DiffLine(NamedTuple):
    sign: str
    pieces: list[Fragment]


def diff_lines(diff: str) -> Iterator[DiffLine]:
    for is_header, group in groupby(diff.split("\n"), lambda line: line.startswith("@@")):
        if is_header:
            continue
        lines = list(group)
        old, new = ("\n".join(x[1:] for x in lines if x[:1] == sign).strip() for sign in "-+")
        for sign, pieces in zip("-+", _compared(old, new), strict=True):
            if any(text for text, _ in pieces):
                yield DiffLine(sign, pieces)
        yield from (DiffLine(" ", [(line, False)]) for line in lines if line[:1] not in "-+")


def _compared(old: str, new: str) -> tuple[list[Fragment], list[Fragment]]:
    before, after = _WORD.findall(old), _WORD.findall(new)
    if not (before and after) or max(len(before), len(after)) > MOST_WORDS:
        return [(old, False)], [(new, False)]
    sides: tuple[list[Fragment], list[Fragment]] = [], []
    for tag, a, b, c, d in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        for side, text in zip(sides, ("".join(before[a:b]), "".join(after[c:d])), strict=True):
            side.append((_shortened(text), False) if tag == "equal" else (text, True))
    return sides


def _shortened(text: str) -> str:
    return f"{text[:CONTEXT]} … {text[-CONTEXT:]}" if len(text) > 3 * CONTEXT else text


def case_data(report: Report, steps: NextSteps, say: Callable[[str], str]) -> dict[str, Any]:
    """Return what the script draws the cases in view from. `say` translates a sentence."""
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
    stale, accepted = defaultdict(list), {*report.result.accepted}
    for label in report.result.stale_labels:
        stale[label.case_id].append([label.field, _short(label.text)])
    cases = [
        _filled(
            id=sheet.case_id,
            state=_badge(sheet),
            found_by=sorted(_other_states(sheet)) + ["stale"] * bool(stale[sheet.case_id]),
            stale=stale[sheet.case_id],
            accepted=sheet.case_id in accepted,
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
            and sheet.case_id not in accepted
            and not report.renames_any([sheet.case_id])
            and steps.to_accept([sheet.case_id]),
            broke=broke[sheet.case_id],
            marks=[_mark(mark, checks, say) for mark in sheet.marks],
            now=[_sample(each, passages) for each in sheet.samples[:MOST_SAMPLES]],
            before=[_sample(each, passages) for each in sheet.before[:MOST_SAMPLES]],
        )
        for sheet in report.sheets
    ]
    return {"checks": checks, "cases": cases, "passages": list(passages.places)}


def _badge(sheet: Sheet) -> str:
    return "outdated" if sheet.is_outdated and sheet.state in ("fine", "skipped") else sheet.state


def _other_states(sheet: Sheet) -> set[str]:
    """Return the states that find a case besides its badge. The rest describe a whole case."""
    own = {mark.state for mark in sheet.marks} - {"fine", "worse", "regressed"}
    return {*own, *["outdated"] * sheet.is_outdated} - {_badge(sheet)}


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


def _mark(mark: Mark, checks: list[str], say: Callable[[str], str]) -> list[object]:
    scores = (
        None if each is None else float(f"{each:.6g}") for each in (mark.baseline, mark.score)
    )
    return [
        checks.index(mark.check_name),
        mark.state,
        *scores,
        _short(mark.reason and say(mark.reason)),
    ]


def _sample(sample: Sample, passages: _Passages) -> dict[str, Any]:
    return _filled(
        answer=_short(sample.answer),
        error=_short(sample.error),
        hits=[[hit.source_id, passages.place(hit.text)] for hit in sample.hits[:MOST_HITS]],
        claims=[[_short(c.text), c.verdict, _short(c.quote), by] for c, by in sample.unsupported],
    )


def _short(text: str | None) -> str | None:
    return text[:LONGEST_TEXT] + " …" if text and len(text) > LONGEST_TEXT else text


def _filled(**fields: object) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}


class Card(NamedTuple):
    """An input, with its share of each check."""

    input: str
    change: Change | None
    shares: list[tuple[str, Cause]]


def html_report(report: Report) -> str:
    result, explanation = report.result, report.result.explanation
    checks = explanation.checks if explanation else {}
    cards = _cards(checks, report.changes)
    credited = {name for card in cards for name in card.shares[0][1].inputs}
    trends = (charts.trend(c.name, report.steps, bool(c.unit)) for c in result.comparison.checks)
    present: set[str] = {each.state for sheet in report.sheets for each in sheet.marks}
    present |= {
        state for sheet in report.sheets for state in (_badge(sheet), *_other_states(sheet))
    }
    present |= {"stale"} if result.stale_labels else set()
    say = translator(report.locale)
    summary, steps = Summary.of(result, MOST_CHANGES, say), NextSteps(report)
    remarks = [line.text for key in ("notes", "spend") for line in _lines(summary, key)]
    remarks += explanation.notes if explanation else []
    return rendered_page(
        "page.html",
        "script.js",
        report.locale,
        report=report,
        run=result.run,
        comparison=result.comparison,
        t=words(report.locale),
        bars=charts.cause_bars(checks),
        cards=cards,
        explained=checks,
        others=[change for change in report.changes if change.input not in credited],
        trends=[*filter(None, trends)],
        summary=summary,
        steps=[*steps],
        say=say,
        notes=dict.fromkeys(with_suite(say(each), result.run.suite_file) for each in remarks),
        data=case_data(report, steps, say),
        questions={sheet.case_id: sheet.question for sheet in report.sheets},
        tags=sorted({tag for sheet in report.sheets for tag in sheet.tags}),
        states=[state for state in (*STATES, "outdated", "stale") if state in present],
        most=MOST_CHANGES,
        charts=charts,
        diff_lines=diff_lines,
        wording=wording,
    )


def _lines(summary: Summary, key: str) -> list[wording.Line]:
    return summary.sections[key].lines if key in summary.sections else []


def _cards(checks: dict[str, Explained], changes: list[Change]) -> list[Card]:
    """The input with the largest drop first."""
    by_input = {change.input: change for change in changes}
    shares = [(name, cause) for name, check in checks.items() for cause in check.causes]
    cards: dict[str, Card] = {}
    for name, cause in sorted(shares, key=lambda share: checks[share[0]].gain(share[1])):
        empty = Card(cause.input, by_input.get(cause.input), [])
        cards.setdefault(cause.input, empty).shares.append((name, cause))
    return list(cards.values())

"""Filling in the page. Jinja escapes every value, and the page's policy forbids all else."""

import base64
import hashlib
from functools import cache, partial
from importlib.resources import files
from typing import Any, NamedTuple

from eval_pipeline.lineage.explanation import Cause, Explained
from eval_pipeline.messages.errors import clipped
from eval_pipeline.messages.phrases import translated
from eval_pipeline.reports import wording
from eval_pipeline.reports.html import charts
from eval_pipeline.reports.html.cases import case_data
from eval_pipeline.reports.html.diffs import diff_lines
from eval_pipeline.reports.html.words import templates, words
from eval_pipeline.reports.next_steps import NextSteps
from eval_pipeline.reports.report import Report
from eval_pipeline.reports.sheets import STATES
from eval_pipeline.reports.summary import Summary
from eval_pipeline.store.rows import Change

MOST_CHANGES = 50


class Card(NamedTuple):
    """An input, with its share of each check."""

    input: str
    change: Change | None
    shares: list[tuple[str, Cause]]


@cache
def _template() -> Any:
    import jinja2

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    environment.filters |= {"clipped": clipped, "signed": wording.signed, "number": wording.number}
    return environment.from_string(_source("page.html"))


def html_report(report: Report) -> str:
    result, explanation = report.result, report.result.explanation
    checks = explanation.checks if explanation else {}
    cards = _cards(checks, report.changes)
    credited = {name for card in cards for name in card.shares[0][1].inputs}
    assets = {name: _source(name) for name in ("style.css", "script.js")}
    trends = (charts.trend(c.name, report.steps, bool(c.unit)) for c in result.comparison.checks)
    present = {each.state for sheet in report.sheets for each in sheet.marks}
    present |= {sheet.state for sheet in report.sheets}
    summary, steps = Summary.of(result, MOST_CHANGES), NextSteps(report)
    say = partial(translated, templates=templates(report.locale))
    page: str = _template().render(
        report=report,
        run=result.run,
        comparison=result.comparison,
        t=words(report.locale),
        assets=assets,
        digests={name: _digest(text) for name, text in assets.items()},
        bars=charts.cause_bars(checks),
        cards=cards,
        explained=checks,
        others=[change for change in report.changes if change.input not in credited],
        trends=[*filter(None, trends)],
        summary=summary,
        steps=[*steps],
        say=say,
        notes=dict.fromkeys(
            [
                *(line.text for key in ("notes", "spend") for line in _lines(summary, key)),
                *(explanation.notes if explanation else []),
            ]
        ),
        data=case_data(report, steps, say),
        questions={sheet.case_id: sheet.question for sheet in report.sheets},
        tags=sorted({tag for sheet in report.sheets for tag in sheet.tags}),
        states=[state for state in STATES if state in present],
        most=MOST_CHANGES,
        charts=charts,
        diff_lines=diff_lines,
        wording=wording,
    )
    return page.replace("\0", "\ufffd")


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


def _source(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()

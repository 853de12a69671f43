"""What a backfill found at each commit."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from rich.console import Console

from eval_pipeline.errors import clipped, counted, some
from eval_pipeline.reports import markdown, wording
from eval_pipeline.reports.findings import print_sections
from eval_pipeline.reports.json import result_fields
from eval_pipeline.reports.result import Result
from eval_pipeline.reports.terminal import say
from eval_pipeline.reports.wording import Line, Section
from eval_pipeline.suite.locating import with_suite

LONGEST_SUBJECT = 60
_OF_A_STEP = ("verdict", "regressions", "moved", "changes", "causes", "unjudged")


class Step(NamedTuple):
    commit: str
    subject: str
    committed_at: datetime
    result: Result | None
    """None for a gap, and for a commit that changes no input."""
    gap: str | None
    """Why it could not be run."""
    is_first: bool
    """Whether no earlier step has a run to hold it against."""
    is_new: bool
    """Whether this backfill made it, and did not find it in the store."""
    stands_in: bool
    """Whether it has no suite, and so was run with today's target."""
    takes_over: bool
    """Whether it has its own target, and is held against a run with today's."""

    @property
    def state(self) -> str:
        return "gap" if self.gap else "run" if self.result else "skipped"

    @property
    def title(self) -> str:
        subject = clipped(self.subject, LONGEST_SUBJECT)
        return f"{self.commit[:7]} {self.committed_at:%Y-%m-%d} {subject}"

    @property
    def means(self) -> dict[str, float | None]:
        checks = self.result.comparison.checks if self.result else ()
        return {check.name: check.value for check in checks}


class Backfilled(NamedTuple):
    suite: str
    steps: list[Step]
    notes: list[str]
    suite_file: str | None = None
    """What `--suite` takes for it, unless it is the default."""

    @property
    def headline(self) -> str:
        states = [step.state for step in self.steps]
        new = sum(step.is_new and step.state == "run" for step in self.steps)
        return (
            f"{self.suite} · {counted(len(states), 'commit')}: {states.count('run'):,} run "
            f"({new:,} new), {states.count('skipped'):,} with no change to an input, "
            f"{counted(states.count('gap'), 'gap')}."
        )


def _lines(step: Step) -> Iterator[Line]:
    if step.gap:
        yield Line(f"A gap. {step.gap}")
    if not (result := step.result):
        return
    if step.is_first:
        means = (f"{name} {wording.number(value)}" for name, value in step.means.items())
        yield Line(f"The start: {', '.join(means)}")
        return
    comparison = result.comparison
    yield from map(wording.regression_line, comparison.regressions)
    for name, check in result.explanation.checks.items() if result.explanation else ():
        for cause in (cause for cause in check.causes if round(cause.contribution, 9)):
            share = f"{name} {wording.signed(cause.contribution)}"
            yield Line(f"{share} · {cause.input} · {cause.evidence} · {some(cause.cases, 3)}")
    yield from map(Line, comparison.unjudged)
    if step.takes_over and comparison.moved:
        yield Line("Its suite begins here. The run before it had today's target as a stand-in.")


def sections(found: Backfilled) -> list[Section]:
    """Return one for each commit at which something happened, and then the notes."""
    told = []
    for step in found.steps:
        run = f" · run {step.result.run.run_id[:8]}" if step.result else ""
        told.append(Section(step.title + run, [*_lines(step)]))
    notes = [*found.notes]
    if count := sum(step.stands_in for step in found.steps):
        notes.append(f"Today's target stands in at {counted(count, 'commit')} with no suite.")
    if any(step.gap for step in found.steps):
        notes.append("What moved within a gap shows at the next run. --retry tries gaps again.")
    return [each for each in (*told, Section("Notes", [*map(Line, notes)])) if each.lines]


def print_backfill(out: Console, found: Backfilled) -> None:
    print_sections(out, sections(found))
    say(out)
    say(out, found.headline, "bold")
    if runs := [step.result.run.run_id[:8] for step in found.steps if step.result]:
        advice = f"For the trends: eval-pipeline report {runs[-1]} --out history.html"
        say(out, with_suite(advice, found.suite_file))


def backfill_as_markdown(found: Backfilled) -> str:
    headline = f"## {markdown.escaped(found.headline)}"
    return "\n\n".join([headline, *map(markdown.section, sections(found))])


def _fields(step: Step) -> dict[str, Any]:
    whole = result_fields(step.result) if step.result and not step.is_first else {}
    return {
        "commit": step.commit,
        "committed_at": step.committed_at.isoformat(),
        "subject": step.subject,
        "state": step.state,
        "gap": step.gap,
        "new": step.is_new,
        "stands_in": step.stands_in,
        "run_id": step.result.run.run_id if step.result else None,
        "metrics": step.means,
        **{key: whole[key] for key in _OF_A_STEP if whole},
    }


def backfill_as_json(found: Backfilled) -> str:
    fields = {"suite": found.suite, "steps": [*map(_fields, found.steps)], "notes": found.notes}
    return json.dumps(fields, indent=2) + "\n"

"""The words that the terminal and the Markdown report share."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from eval_pipeline.datasets.inputs import DOCUMENT
from eval_pipeline.gate.findings import Comparison, Movement, Suspect, TagSummary
from eval_pipeline.lineage.changes import document_sides
from eval_pipeline.lineage.explanation import JOINT, UNEXPLAINED, Blamed, Cause
from eval_pipeline.llm.spend_lines import spend_lines
from eval_pipeline.messages.errors import clipped, counted, decimals, figure, some
from eval_pipeline.runs.result import Result
from eval_pipeline.store.rows import Change, Regression

Item = TypeVar("Item")

MOST_LINES = 10
MOST_CAUSES = 5


class Line(NamedTuple):
    text: str
    detail: str | None = None


class Section(NamedTuple):
    title: str
    lines: list[Line]


def unmentioned(text: str) -> str:
    """No escape stops `@name` from notifying someone, but an invisible joiner does."""
    return re.sub(r"(?<![A-Za-z0-9])@(?=\S)", "@\u2060", text)


def title(result: Result) -> str:
    run, against = result.run, result.comparison.baseline_run_id
    parts = [run.suite, f"run {run.run_id[:8]}"]
    name = result.comparison.against or (against and against[:8])
    parts.append(f"against {name}" if name else "no baseline")
    if drafted := result.comparison.drafted:
        parts.append(f"{drafted:,} of {counted(result.comparison.cases, 'case')} drafted")
    if run.parent_run_id:
        parts.append(f"from run {run.parent_run_id[:8]}")
    if run.overrides:
        parts.append(f"with --set {', '.join(run.overrides)}")
    return " · ".join(parts)


def verdict(comparison: Comparison) -> str:
    return " ".join([_finding(comparison), *comparison.caveats])


def _finding(comparison: Comparison) -> str:
    if comparison.regressions:
        by_check = Counter(regression.check_name for regression in comparison.regressions)
        return f"Regressed: {counted(by_check.total(), 'regression')} in {', '.join(by_check)}."
    if comparison.unjudged:
        return "Unjudged: some of this run could not be judged, so it is not a pass."
    if comparison.baseline_run_id:
        return f"Pass: no regression against {comparison.against or 'the baseline'}."
    return "Pass, but with no baseline only floors applied. `eval-pipeline promote` sets one."


def fall(before: float, after: float) -> str:
    """With as many decimals as it takes to tell the two apart."""
    fewest = decimals(min(abs(before), abs(after)) or max(abs(before), abs(after)), 2)
    digits = next((n for n in range(fewest, 10) if f"{before:.{n}f}" != f"{after:.{n}f}"), fewest)
    return f"{before:.{digits}f} → {after:.{digits}f}"


def regression_line(regression: Regression) -> Line:
    name, case_id, before, after, kind, limit, reason, _, page = regression
    if before is None:
        bound = "above the limit" if after > limit else "below the floor"
        return Line(f"mean · {name} · {number(after)} is {bound} of {limit:g}", reason)
    if kind == "passage":
        return Line(f"{case_id} · passage lost", reason)
    if page is not None:
        return Line(f"page {page} · {name} · no longer found ({fall(before, after)})", reason)
    if kind == "flip":
        return Line(f"{case_id} · {name} · passing → failing ({fall(before, after)})", reason)
    way = ("rose" if after > before else "fell") + f" by more than {_trimmed(limit)}" * bool(limit)
    return Line(f"{case_id or 'mean'} · {name} · {way} ({fall(before, after)})", reason)


def _trimmed(limit: float) -> str:
    return re.sub(r"\.0*$|(\.\d*?)0+$", r"\1", figure(limit, 4))


def _fallen_line(moves: list[Movement]) -> Line:
    falls = (f"{move.check_name} {fall(move.baseline, move.candidate)}" for move in moves)
    return Line(" · ".join([moves[0].case_id, *falls]))


def _flaky_line(suspect: Suspect) -> Line:
    fresh = f"passed {suspect.passed} of {counted(suspect.passed + suspect.failed, 'fresh sample')}"
    return Line(f"{suspect.case_id} · {suspect.check_name} · {fresh}")


def _moved_tags(comparison: Comparison) -> list[list[TagSummary]]:
    """The one with the largest drop first."""
    tags: dict[str, list[TagSummary]] = {}
    weights = {each.name: each.weight * bool(each.wins + each.losses) for each in comparison.checks}

    def gain(row: TagSummary) -> float:
        return round((row.delta or 0) * weights[row.check_name], 9)

    for row in sorted(comparison.tags, key=gain):
        if gain(row):
            tags.setdefault(row.tag, []).append(row)
    return list(tags.values())


def _tag_line(rows: list[TagSummary]) -> Line:
    cases = counted(max(row.compared for row in rows), "case")
    deltas = some([f"{row.check_name} {signed(row.delta or 0)}" for row in rows], 4)
    return Line(f"{rows[0].tag} · {cases} · {deltas}")


def change_label(change: Change) -> str:
    how: str = change.change
    if how == "renamed":
        how = f"renamed from {change.before}"
    elif how == "moved":
        how = _move(change)
    elif how == "loosened":
        how = f"loosened: {change.diff}"
    elif (
        how == "edited"
        and change.scope == "system"
        and change.input != "prompt"
        and change.before
        and change.after
    ):
        how = " → ".join(clipped(value.strip('"'), 60) for value in (change.before, change.after))
    return f"{change.input} ({how})"


def _move(change: Change) -> str:
    page, (old, new) = change.input.removeprefix(DOCUMENT), document_sides(change)
    gone, places = [id for id in old if id not in (*new, page)], [id for id in new if id != page]
    verb = "split into" if places[1:] else "merged into" if len(old) > 1 else "moved to"
    how = f"{'text moved to' if page in new else verb} {some(places, 2)}"
    return f"{how}, with {some(gone, 2)}" if gone else how


def cause_label(input: str, labels: Mapping[str, str]) -> str:
    if JOINT in input and input not in labels:
        return f"{some(input.split(JOINT), 3)} (only work together)".replace(", ", JOINT)
    return "no recorded change" if input == UNEXPLAINED else labels.get(input, input)


def commit_label(blamed: Blamed) -> str:
    if blamed.commit is None:
        return "uncommitted edit"
    subject = f' "{clipped(blamed.subject, 60)}"' if blamed.subject else ""
    return f"commit {blamed.commit[:7]}{subject}"


def commits_label(cause: Cause) -> str | None:
    """Where replays have not told several apart, they are alternatives."""
    if not cause.commits:
        return None
    word = "and" if all(each.evidence == "verified" for each in cause.commits) else "or"
    rest = [counted(len(cause.commits) - 2, "other")] if cause.commits[2:] else []
    return f" {word} ".join([*map(commit_label, cause.commits[:2]), *rest])


def cause_lines(result: Result) -> list[Line]:
    """The inputs that harmed a check which regressed, the worst first."""
    regressed = {regression.check_name for regression in result.comparison.regressions}
    checks = result.explanation.checks if result.explanation else {}
    causes = [(c, name) for name in checks if name in regressed for c in checks[name].causes]
    grouped: dict[tuple[str, str], list[tuple[Cause, str]]] = {}
    for cause, name in sorted(causes, key=lambda each: checks[each[1]].gain(each[0])):
        if checks[name].gain(cause) < 0:
            grouped.setdefault((cause.input, cause.evidence), []).append((cause, name))
    labels = {change.input: change_label(change) for change in result.changes}
    lines = []
    for (input, evidence), own in list(grouped.items())[:MOST_CAUSES]:
        amounts = some([f"{name} {signed(cause.contribution)}" for cause, name in own], 3)
        cases = counted(len({id for cause, _ in own for id in cause.cases}), "case")
        parts = [cause_label(input, labels), amounts, cases, evidence, commits_label(own[0][0])]
        lines.append(Line(" · ".join(filter(None, parts)), own[0][0].detail))
    if len(grouped) > MOST_CAUSES:
        lines.append(Line(f"… and {len(grouped) - MOST_CAUSES:,} more; `explain` lists them"))
    return lines


def signed(amount: float) -> str:
    """A small one keeps a digit."""
    return f"{amount:+.{decimals(amount, 3) if abs(amount) < 0.001 or abs(amount) >= 10 else 3}f}"


def sections(result: Result) -> list[Section]:
    """Those that have anything to say, each cut short."""
    comparison = result.comparison
    gated = {(regression.check_name, regression.case_id) for regression in comparison.regressions}
    flaky = [suspect for suspect in comparison.suspects if suspect.outcome == "flaky"]
    gated |= {suspect[:2] for suspect in flaky}
    fell: dict[str, list[Movement]] = {}
    for move in comparison.moved:
        if move.gain < 0 and (move.check_name, move.case_id) not in gated:
            fell.setdefault(move.case_id, []).append(move)
    notes = list(comparison.notes)
    if (causes := cause_lines(result)) and result.explanation:
        notes += result.explanation.notes
    if (
        comparison.moved
        and not result.changes
        and (comparison.samples == 1 or comparison.regressions)
    ):
        notes.append("No recorded input changed, so suspect noise, or drift behind the target.")
    if partly := [
        c.name for c in comparison.checks if 0 < c.compared * comparison.samples < c.scored
    ]:
        notes.append(f"Baseline and Change cover only the cases in both runs: {some(partly)}.")
    found = [
        listed("Regressions", comparison.regressions, regression_line),
        Section("Top causes", causes),
        listed("Could not be judged", comparison.unjudged, Line),
        listed("Flaky, and not counted", flaky, _flaky_line),
        listed("Tags that moved", _moved_tags(comparison), _tag_line),
        listed("Other cases that got worse", list(fell.values()), _fallen_line),
        listed("Inputs that changed", result.changes, lambda c: Line(change_label(c))),
        listed("Spent", spend_lines(result.spend), Line),
        listed("Notes", notes, Line),
    ]
    return [section for section in found if section.lines]


def listed(heading: str, items: Sequence[Item], word: Callable[[Item], Line]) -> Section:
    lines = [word(item) for item in items[:MOST_LINES]]
    if len(items) > MOST_LINES:
        lines.append(Line(f"… and {len(items) - MOST_LINES:,} more; --json lists them all"))
    return Section(heading, lines)


def number(value: float | None) -> str:
    return "–" if value is None else figure(value)

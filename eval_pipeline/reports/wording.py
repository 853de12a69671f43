"""The lines of which a summary is made."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import zip_longest
from typing import NamedTuple, TypeVar

from eval_pipeline.datasets.inputs import DOCUMENT
from eval_pipeline.errors import clipped, counted, decimals, figure, some
from eval_pipeline.explain.changes import document_sides
from eval_pipeline.explain.explanation import JOINT, UNEXPLAINED, Blamed, Cause, StaleLabel
from eval_pipeline.gate.comparison import Comparison, Movement, Suspect, TagSummary
from eval_pipeline.phrases import Phrase, joined
from eval_pipeline.reports.result import Result
from eval_pipeline.store.rows import Change, Regression

Item = TypeVar("Item")

MOST_LINES = 10
MOST_CAUSES = 5
MOST_IN_FULL = 2000
"""Of a list that is shown a second time, in full."""


class Line(NamedTuple):
    text: str
    detail: str | None = None
    case_id: str | None = None
    """The case that it is about. Its text starts with that id."""


class Section(NamedTuple):
    title: str
    lines: list[Line]
    left_out: int = 0
    """How many items it has no room for. If there are any, its last line says so."""


def unmentioned(text: str) -> str:
    """No escape stops `@name` from notifying someone, but an invisible joiner does."""
    return re.sub(r"(?<![A-Za-z0-9])@(?=\S)", "@\u2060", text)


def title(result: Result) -> str:
    run, found = result.run, result.comparison
    name = found.against or (found.baseline_run_id and found.baseline_run_id[:8])
    parts = [run.suite, Phrase("run {}", run.run_id[:8])]
    parts.append(Phrase("against {}", name) if name else Phrase("no baseline"))
    if run.selection:
        flags = dict.fromkeys(flag.partition(" ")[0] for flag in run.selection)
        parts.append(Phrase("partial, by {}", ", ".join(flags)))
    if found.drafted:
        parts.append(Phrase("{} of {} drafted", f"{found.drafted:,}", counted(found.cases, "case")))
    if run.parent_run_id:
        parts.append(Phrase("from run {}", run.parent_run_id[:8]))
    if run.overrides:
        parts.append(Phrase("with --set {}", ", ".join(run.overrides)))
    return joined(" · ", parts)


def fall(before: float, after: float) -> str:
    """With as many decimals as it takes to tell the two apart."""
    fewest = decimals(min(abs(before), abs(after)) or max(abs(before), abs(after)), 2)
    digits = next((n for n in range(fewest, 10) if f"{before:.{n}f}" != f"{after:.{n}f}"), fewest)
    return f"{before:.{digits}f} → {after:.{digits}f}"


def excerpts(old: str, new: str, longest: int) -> tuple[str, str]:
    """Clip two texts so that the place where they first differ is in view."""
    old, new = " ".join(old.split()), " ".join(new.split())
    differing = (at for at, (a, b) in enumerate(zip_longest(old, new)) if a != b)
    shared = next(differing, 0)
    is_far = shared > longest // 2 and max(len(old), len(new)) > longest
    start = shared - longest // 4 if is_far else 0
    start = old.find(" ", start, shared) + 1 or start if is_far else 0
    before, after = (clipped("…" * is_far + text[start:], longest) for text in (old, new))
    return before, after


def case_line(id: str, *parts: str, detail: str | None = None) -> Line:
    return Line(joined(" · ", [id, *parts]), detail, id)


def regression_line(regression: Regression) -> Line:
    name, case_id, before, after, kind, limit, reason, _, page = regression
    if kind == "always":
        how = Phrase("must never fail")
    elif before is None:
        bound = Phrase("above the limit") if after > limit else Phrase("below the floor")
        how = Phrase("{} is {} of {}", number(after), bound, f"{limit:g}")
    elif kind == "passage":
        return case_line(str(case_id), Phrase("passage lost"), detail=reason)
    elif page is not None:
        how = Phrase("no longer found ({})", fall(before, after))
    elif kind == "flip":
        how = Phrase("passing → failing ({})", fall(before, after))
    else:
        way = Phrase("rose") if after > before else Phrase("fell")
        way += Phrase(" by more than {}", _trimmed(limit)) if limit else ""
        how = Phrase("{} ({})", way, fall(before, after))
    if case_id is not None:
        return case_line(case_id, name, how, detail=reason)
    return Line(
        joined(" · ", [Phrase("page {}", page) if page else Phrase("mean"), name, how]), reason
    )


def _trimmed(limit: float) -> str:
    return re.sub(r"\.0*$|(\.\d*?)0+$", r"\1", figure(limit, 4))


def fallen_line(moves: list[Movement]) -> Line:
    falls = (f"{move.check_name} {fall(move.baseline, move.candidate)}" for move in moves)
    return case_line(moves[0].case_id, *falls)


def stale_line(label: StaleLabel) -> Line:
    quote = f'"{clipped(label.text, 150)}"' if label.text else None
    return case_line(label.case_id, Phrase("label {}", label.field), detail=quote)


def fresh_samples(suspect: Suspect) -> str:
    taken = counted(suspect.passed + suspect.failed, "fresh sample")
    return Phrase("passed {} of {}", suspect.passed, taken)


def flaky_line(suspect: Suspect) -> Line:
    return case_line(suspect.case_id, suspect.check_name, fresh_samples(suspect))


def moved_tags(comparison: Comparison) -> list[list[TagSummary]]:
    """The one with the largest drop first."""
    tags: dict[str, list[TagSummary]] = {}
    weights = {each.name: each.weight * bool(each.wins + each.losses) for each in comparison.checks}

    def gain(row: TagSummary) -> float:
        return round((row.delta or 0) * weights[row.check_name], 9)

    for row in sorted(comparison.tags, key=gain):
        if gain(row):
            tags.setdefault(row.tag, []).append(row)
    return list(tags.values())


def tag_line(rows: list[TagSummary]) -> Line:
    cases = counted(max(row.compared for row in rows), "case")
    deltas = some([f"{row.check_name} {signed(row.delta or 0)}" for row in rows], 4)
    return Line(joined(" · ", [rows[0].tag, cases, deltas]))


def change_line(change: Change) -> Line:
    return Line(change_label(change))


def change_label(change: Change) -> str:
    how: str = Phrase(change.change)
    if how == "renamed":
        how = Phrase("renamed from {}", change.before)
    elif how == "moved":
        how = _move(change)
    elif how == "loosened":
        how = Phrase("loosened: {}", change.diff)
    elif (
        how == "edited"
        and change.scope == "system"
        and change.input != "prompt"
        and change.before
        and change.after
    ):
        how = " → ".join(clipped(value.strip('"'), 60) for value in (change.before, change.after))
    return Phrase("{} ({})", change.input, how)


def _move(change: Change) -> str:
    page, (old, new) = change.input.removeprefix(DOCUMENT), document_sides(change)
    gone, places = [id for id in old if id not in (*new, page)], [id for id in new if id != page]
    if page in new:
        how = Phrase("text moved to {}", some(places, 2))
    elif places[1:]:
        how = Phrase("split into {}", some(places, 2))
    else:
        how = (
            Phrase("merged into {}", some(places))
            if old[1:]
            else Phrase("moved to {}", some(places))
        )
    return how + Phrase(", with {}", some(gone, 2)) if gone else how


def cause_label(input: str, labels: Mapping[str, str]) -> str:
    if JOINT in input and input not in labels:
        return Phrase("{} (only work together)", some(input.split(JOINT), 3).replace(", ", JOINT))
    return Phrase("no recorded change") if input == UNEXPLAINED else labels.get(input, input)


def commit_label(blamed: Blamed) -> str:
    if blamed.commit is None:
        return Phrase("uncommitted edit")
    subject = f' "{clipped(blamed.subject, 60)}"' if blamed.subject else ""
    return f"commit {blamed.commit[:7]}{subject}"


def commits_label(cause: Cause) -> str | None:
    """Where replays have not told several apart, they are alternatives."""
    if not cause.commits:
        return None
    word = (
        Phrase(" and ") if all(e.evidence == "verified" for e in cause.commits) else Phrase(" or ")
    )
    rest = [counted(len(cause.commits) - 2, "other")] if cause.commits[2:] else []
    first, *others = [*map(commit_label, cause.commits[:2]), *rest]
    return first + joined("", (word + each for each in others))


def cause_lines(result: Result) -> list[Line]:
    """The inputs that harmed a check which regressed, the worst first."""
    regressed = {regression.check_name for regression in result.comparison.regressions}
    checks = result.explanation.checks if result.explanation else {}
    known = {*result.comparison.known_failures}
    every = ((c, name) for name in checks if name in regressed for c in checks[name].causes)
    causes = [(cause, name) for cause, name in every if not known.issuperset(cause.cases)]
    grouped: dict[tuple[str, str], list[tuple[Cause, str]]] = {}
    for cause, name in sorted(causes, key=lambda each: checks[each[1]].gain(each[0])):
        if checks[name].gain(cause) < 0:
            grouped.setdefault((cause.input, cause.evidence), []).append((cause, name))
    labels = {change.input: change_label(change) for change in result.changes}
    lines = []
    for (input, evidence), own in list(grouped.items())[:MOST_IN_FULL]:
        amounts = some([f"{name} {signed(cause.contribution)}" for cause, name in own], 3)
        cases = counted(len({id for cause, _ in own for id in cause.cases}), "case")
        parts = [cause_label(input, labels), amounts, cases, evidence, commits_label(own[0][0])]
        lines.append(Line(" · ".join(filter(None, parts)), own[0][0].detail))
    if _in_full.get():
        return listed("Causes", lines, lambda line: line, MOST_CAUSES).lines
    rest = Line(f"… and {len(grouped) - MOST_CAUSES:,} more; `explain` lists them")
    return lines[:MOST_CAUSES] + [rest] * (len(grouped) > MOST_CAUSES)


def signed(amount: float) -> str:
    """A small one keeps a digit."""
    return f"{amount:+.{decimals(amount, 3) if abs(amount) < 0.001 or abs(amount) >= 10 else 3}f}"


_in_full: ContextVar[tuple[str, list[Section]] | None] = ContextVar("in_full", default=None)


@contextmanager
def lists_in_full(where: str) -> Iterator[list[Section]]:
    """Collect each list that is cut short, for a reader who has no terminal to ask for the rest.

    The short list then ends by saying `where` the whole one is.
    """
    token = _in_full.set((where, collected := list[Section]()))
    try:
        yield collected
    finally:
        _in_full.reset(token)


def listed(
    heading: str, items: Sequence[Item], word: Callable[[Item], Line], most: int = MOST_LINES
) -> Section:
    lines = [word(item) for item in items[:most]]
    if len(items) > most and most < MOST_IN_FULL and (wanted := _in_full.get()):
        where, collected = wanted
        collected.append(listed(heading, items, word, MOST_IN_FULL))
        lines.append(Line(f"… and {len(items) - most:,} more, {where}"))
    elif len(items) > most:
        lines.append(Line(Phrase("… and {} more; --json lists them all", f"{len(items) - most:,}")))
    return Section(heading, lines, max(len(items) - most, 0))


def number(value: float | None) -> str:
    return "–" if value is None else figure(value)

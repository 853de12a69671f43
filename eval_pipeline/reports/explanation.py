"""What `explain` prints."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping

from rich.cells import cell_len, set_cell_size
from rich.console import Console

from eval_pipeline.datasets.inputs import DOCUMENT
from eval_pipeline.errors import clipped, counted, some
from eval_pipeline.explain.explanation import Cause, Diagnosis, Explained, Explanation
from eval_pipeline.explain.fixes import Fixes
from eval_pipeline.llm.ledger import spend_fields, spend_lines
from eval_pipeline.reports import wording
from eval_pipeline.reports.findings import print_sections
from eval_pipeline.reports.json import cause_fields
from eval_pipeline.reports.terminal import plain, say
from eval_pipeline.reports.wording import Line, Section, listed, signed
from eval_pipeline.store.rows import Change

MOST_CAUSES, MOST_COMMITS = 8, 4
_EVIDENCE_STYLES = {"verified": "green", "traced": "yellow", "unexplained": "red"}


def explanation_as_json(
    found: Explanation, changes: list[Change], fixes: Fixes | None = None, *, commits: bool
) -> str:
    fields: dict[str, object] = {
        "run_id": found.run_id,
        "suite": found.suite,
        "baseline_run_id": found.baseline_run_id,
        "checks": {
            name: {
                "baseline": check.baseline,
                "delta": check.delta,
                "causes": [cause_fields(cause, commits=commits) for cause in check.causes],
            }
            for name, check in found.checks.items()
        },
        "diagnoses": [diagnosis._asdict() for diagnosis in found.diagnoses],
        "stale_labels": [label._asdict() for label in found.stale_labels],
        "changes": [change._asdict() for change in changes],
        "harmless": found.harmless,
        "uncovered": found.uncovered,
        "spend": spend_fields(found.spend),
        "starts": found.starts,
        "unjudged": found.unjudged,
        "notes": [*found.notes, *(fixes.notes if fixes else ())],
    }
    if fixes:
        fields["fixes"] = [fix._asdict() for fix in fixes.fixes]
        fields["fix_search"] = {"answers": fixes.answers, "spend": spend_fields(fixes.spend)}
    return json.dumps(fields, indent=2) + "\n"


def print_explanation(
    out: Console, found: Explanation, changes: list[Change], *, is_chosen: bool = False
) -> None:
    against = found.baseline_run_id
    other = f"against {against[:8]}" if against else "on its own"
    say(out, f"{found.suite} · run {found.run_id[:8]} · {other}", "bold")
    system = [change for change in changes if change.scope == "system"]
    labels = {change.input: wording.change_label(change) for change in system}
    moved = {name: check for name, check in found.checks.items() if check.causes}
    for name, check in sorted(moved.items(), key=lambda each: each[1].gain()):
        _print_check(out, name, check, labels)
    if not moved and (against or not found.diagnoses):
        say(out)
        none = "No chosen" if is_chosen else "No"
        say(out, f"{none} score that both runs have moved." if against else f"{none} case fails.")

    credited = {name for check in moved.values() for c in check.causes for name in c.inputs}
    told = {*credited, *found.harmless, *found.uncovered}
    told -= {c.input for c in system if c.change in ("renamed", "moved")} - credited
    idle = [label for name, label in labels.items() if name not in told]
    measuring = [wording.change_label(c) for c in changes if c.scope == "evaluation"]
    starts = [f"{counted(found.starts, 'start')} of your app"] * bool(found.starts)
    sections = [
        Section("Other changes", [*listed("", idle, Line).lines, *_idle_documents(found)]),
        listed("Changes to cases and checks", measuring, Line),
        _stages(found.diagnoses),
        listed("Stale labels", found.stale_labels, wording.stale_line),
        listed("Not compared", found.unjudged, Line),
        listed("Spent on replays", [*starts, *spend_lines(found.spend)], Line),
        listed("Notes", found.notes, Line),
    ]
    print_sections(out, sections)


def _print_check(out: Console, name: str, check: Explained, labels: Mapping[str, str]) -> None:
    say(out)
    say(out, f"{name}  {wording.fall(check.baseline, check.baseline + check.delta)}", "bold")
    shown, rest = check.causes[:MOST_CAUSES], check.causes[MOST_CAUSES:]
    rows = [_cells(cause, labels) for cause in shown]
    amounts, inputs, cases = (max(map(cell_len, column)) for column in zip(*rows, strict=True))
    for cause, (amount, input, count) in zip(shown, rows, strict=True):
        text = plain(f"  {amount:{amounts}}  {set_cell_size(input, inputs)}  {count:>{cases}}  ")
        out.print(text.append(cause.evidence, _EVIDENCE_STYLES[cause.evidence]), soft_wrap=True)
        for line in _details(cause):
            say(out, " " * (amounts + 4) + clipped(line, 300), "dim")
    if rest:
        total = signed(sum(cause.contribution for cause in rest))
        say(out, f"  {total:{amounts}}  {counted(len(rest), 'smaller cause')}; --json lists them")
    if check.idle_commits:
        together = ", tested together" * (check.idle_commits > 1)
        say(out, f"  {counted(check.idle_commits, 'other commit')} moved nothing{together}")


def _details(cause: Cause) -> Iterator[str]:
    shown, detail = cause.commits[:MOST_COMMITS], cause.detail or ""
    for each in shown:
        facts = [signed(each.contribution)] * bool(shown[1:])
        facts += [each.evidence] * (each.evidence != cause.evidence)
        label = wording.commit_label(each) + (f" ({', '.join(facts)})" if facts else "")
        yield f"{label}: {each.edit}" if each.edit else label
    if rest := len(cause.commits) - len(shown):
        yield f"and {counted(rest, 'more commit')}; --commits --json lists them"
    if shown and shown[0].edit:
        detail = "; ".join(filter(None, (part.strip("; ") for part in detail.split(shown[0].edit))))
    if detail:
        yield detail


def _cells(cause: Cause, labels: Mapping[str, str]) -> tuple[str, str, str]:
    label = clipped(wording.cause_label(cause.input, labels))
    return signed(cause.contribution), label, counted(len(cause.cases), "case")


def _idle_documents(found: Explanation) -> list[Line]:
    kinds = (
        (found.harmless, "retrieved or expected, and moved nothing"),
        (found.uncovered, "that no case covers"),
    )
    return [
        Line(
            f"{counted(len(names), 'document')} {words}",
            some([n.removeprefix(DOCUMENT) for n in names], 8),
        )
        for names, words in kinds
        if names
    ]


def _stages(diagnoses: list[Diagnosis]) -> Section:
    counts = Counter(diagnosis.stage for diagnosis in diagnoses)
    tally = ", ".join(f"{count:,} in {stage}" for stage, count in counts.most_common())
    return listed(f"Where cases broke: {tally}", diagnoses, diagnosis_line)


def diagnosis_line(diagnosis: Diagnosis) -> Line:
    id, checks, stage, detail, *_ = diagnosis
    return Line(f"{id} · {stage} · {some(checks)}", detail)


def print_causes_of_case(out: Console, found: Explanation, case_id: str) -> None:
    causes = [
        Line(f"{name} · {cause.input} · {cause.evidence}", wording.commits_label(cause))
        for name, check in found.checks.items()
        for cause in check.causes
        if case_id in cause.cases
    ]
    broke = [Line(each.stage, each.detail) for each in found.diagnoses if each.case_id == case_id]
    print_sections(out, [Section("What moved it", causes), Section("Where it broke", broke)])

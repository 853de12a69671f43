"""Which cases `draft` adds, redoes and drops, and what it says of that. Nothing is written here."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.library import Coverage, Library
from eval_pipeline.datasets.rewriting import line_of
from eval_pipeline.datasets.sections import Section
from eval_pipeline.drafts.probes import PROBE, Prober
from eval_pipeline.drafts.questions import Questions, Task, new_tasks, task_to_redo
from eval_pipeline.drafts.statements import statements
from eval_pipeline.errors import InputError, clipped, counted, some
from eval_pipeline.files.text import shown
from eval_pipeline.llm.ledger import Ledger, spend_by_role, spend_lines, spent
from eval_pipeline.progress import watcher
from eval_pipeline.runs.snapshot_reader import Labelled
from eval_pipeline.suite.model import Suite

Write = Callable[[Iterable[Task]], Questions]
"""Has a model do the tasks."""

MOST_LISTED = 20
ABOUT_PROBES = (
    "Probes use the pages' own words, so they guard against breakage, and favour word search: do "
    "not choose a retriever by them. `draft --model MODEL` writes questions as users put them."
)


@dataclass
class Drafts:
    cases: dict[str, Case | None] = field(default_factory=dict)
    """By id. None stands for one that is dropped from its file."""
    unguarded: int = 0
    """How many sections no case guarded before."""
    questions: Questions = field(default_factory=Questions)
    left: dict[str, list[str]] = field(default_factory=dict)
    """By reason: the cases that do not fit the pages, and stay as they are."""


def require_prose(library: Library, corpus: str) -> None:
    if not any(any(statements(section)) for section in library.sections):
        raise InputError(
            f"{corpus}: no page has prose to draft a case from, only headings, code or lists of "
            "names. Add pages with sentences, or write your own cases."
        )


def probes(
    library: Library, cases: list[Case], among: list[Section], limit: int | None
) -> list[Case]:
    """In the order of the corpus."""
    prober, progress, found = Prober(library, cases), watcher(), {}
    progress.begin("drafting", len(among))
    for section in library.spread(among):
        if case := prober.of(section):
            found[section.page, section.start] = case
        progress.advance()
        if len(found) == limit:
            break
    return [found[place] for place in sorted(found)]


def new_drafts(library: Library, found: Labelled, write: Write | None, limit: int | None) -> Drafts:
    """The section of an outdated or a suspended case is not drafted for again."""
    cases, _, standings = found.today
    edited = [each.place for each in standings.values() if each.state == "outdated" and each.place]
    taken_up = {each.key for page, text in edited for each in library.holding([page], text)}
    sections = [each for each in Coverage(library, cases).unguarded if each.key not in taken_up]
    drafts, taken = Drafts(unguarded=len(sections)), {case.id for case in cases}
    if write:
        drafts.questions = write(new_tasks(library, (s for s in sections if any(statements(s)))))
    new = drafts.questions.cases if write else probes(library, cases, sections, limit)
    drafts.cases = {case.id: case for case in new if case.id not in taken}
    return drafts


def refreshed(suite: Suite, library: Library, found: Labelled, write: Write | None) -> Drafts:
    """A probe is redone as a probe. So is a model's case, if the model's new one is dropped."""
    drafts, prober, tasks = Drafts(), Prober(library, found.today.cases), []
    for case in (each for each in found.today.cases if each.id in found.today.standings):
        standing, reason = found.today.standings[case.id], None
        if standing.state == "gone":
            reason = "the passage is gone. Restore that, or accept the loss: run, then promote"
        elif not line_of(found.places[case.id], suite.cases):
            reason = "the file is not .jsonl, so edit it yourself"
        elif standing.state == "retired" or not standing.place:
            drafts.cases[case.id] = None
        elif ":" in str(case.drafted_by) and not write:
            reason = f"{case.drafted_by} wrote it. Add --model, as when it was drafted"
        else:
            if case.drafted_by != PROBE and (task := task_to_redo(library, case, standing.place)):
                tasks.append(task)
            if successor := prober.successor(case, standing.place):
                drafts.cases[case.id] = successor
            else:
                reason = "the passage has nothing left to ask. Delete the case, run and promote"
        if reason:
            drafts.left.setdefault(reason, []).append(case.id)
    if write:
        _redo_by_model(drafts, tasks, write)
    return drafts


def _redo_by_model(drafts: Drafts, tasks: list[Task], write: Write) -> None:
    drafts.questions = write(tasks)
    vetted = {*drafts.questions.dropped, *(case.id for case in drafts.questions.cases)}
    for id in (task.id for task in tasks if task.id not in vetted):
        drafts.cases.pop(id, None)
        drafts.left.setdefault("the model has given no answer yet", []).append(id)
    drafts.cases |= {case.id: case for case in drafts.questions.cases}
    for ids in drafts.left.values():
        ids[:] = (id for id in ids if id not in drafts.cases)


def added_lines(drafts: Drafts, found: Labelled, file: Path, *, dry: bool) -> list[str]:
    cases = [*filter(None, drafts.cases.values())]
    sections = f"{counted(drafts.unguarded, 'section')} had no case"
    size = len({page for case in cases for page in case.relevant})
    pages = f" from {counted(size, 'page')}" * bool(size)
    if cases:
        verb = "Would draft" if dry else "Drafted"
        lines = [f"{verb} {counted(len(cases), 'case')}{pages}, in {shown(file)}. {sections}."]
    elif not drafts.unguarded:
        lines = ["Every section has a case, so nothing was drafted."]
    else:
        is_asked = dry or drafts.questions.dropped or drafts.questions.errors
        why = "" if is_asked else ", and no sentence with a fact to ask for. `audit` lists them"
        lines = [f"Nothing was drafted. {sections}{why}."]
    if any(case.drafted_by == PROBE for case in cases):
        lines.append(ABOUT_PROBES)
    elif cases:
        kinds = Counter(
            "follow-up" if case.history else ("unanswerable", "on one page", "on two pages")[n]
            for case in cases
            for n in [len(case.expected_evidence)]
        )
        lines.append(f"They are: {', '.join(f'{n:,} {kind}' for kind, n in kinds.most_common())}.")
    if outdated := sum(each.state == "outdated" for each in found.today.standings.values()):
        lines.append(f"Outdated: {counted(outdated, 'drafted case')}. Add --refresh to redo them.")
    return lines


def refreshed_lines(drafts: Drafts, found: Labelled, *, dry: bool) -> list[str]:
    old, redone = {c.id: c for c in found.written}, [*filter(None, drafts.cases.values())]
    done = f"{'Would redo' if dry else 'Redid'} {counted(len(redone), 'drafted case')}"
    lines = [f"{done}. Each must pass where the old one did, and needs no promote."]
    if not redone:
        lines = ["No drafted case was redone." if drafts.left else "No drafted case is outdated."]
    lines += (
        f"  {case.id} · {old[case.id].expected_answer or 'no answer'} → {case.expected_answer}"
        + " · now a probe" * (case.drafted_by == PROBE != old[case.id].drafted_by)
        + f'\n      "{clipped(" ".join(case.expected_evidence))}"'
        for case in redone[:MOST_LISTED]
    )
    lines += [f"  … and {len(redone) - MOST_LISTED:,} more"] * (len(redone) > MOST_LISTED)
    if ids := [id for id, case in drafts.cases.items() if case is None]:
        dropped = f"{'Would drop' if dry else 'Dropped'} {counted(len(ids), 'drafted case')}"
        lines.append(f"{dropped} whose passage the baseline lacks too: {some(ids)}.")
    return lines + [f"Not redone ({some(ids)}): {why}." for why, ids in drafts.left.items() if ids]


def model_lines(found: Questions, ledger: Ledger, budget: float | None, *, dry: bool) -> list[str]:
    lines = [f"Dropped {counted(len(found.dropped), 'draft')}:"] * bool(found.dropped)
    lines += (f"  {n:,} · {why}" for why, n in Counter(found.dropped.values()).most_common())
    if found.errors:
        lines.append(f"{counted(len(found.errors), 'call')} gave nothing to use:")
        kinds = Counter(clipped(error.partition(" It was: ")[0]) for error in found.errors)
        lines += (f"  {n:,} · {error}" for error, n in kinds.most_common(5))
    spend = spend_lines(spend_by_role(ledger.calls))
    lines += (f"{'Estimate' if dry else 'Spent'}: {line}" for line in spend)
    if dry and budget is not None and spent(ledger.calls) > budget:
        lines.append(f"That is over budget_usd of ${budget:g}, so it would stop partway.")
    return lines

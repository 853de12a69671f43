"""How the project differs from a run, and the cases that `--failed` and `--changed` stand for."""

from collections.abc import Iterator
from pathlib import Path

from eval_pipeline.datasets.inputs import DEPENDENCY, DOCUMENT, FILE
from eval_pipeline.errors import InputError, some
from eval_pipeline.explain.changes import system_changes
from eval_pipeline.files import git
from eval_pipeline.files.checkout import project_files
from eval_pipeline.files.hashes import hash_file
from eval_pipeline.files.text import shown
from eval_pipeline.gate import known_failures
from eval_pipeline.gate.findings import findings_of
from eval_pipeline.reports.result import kept_comparison
from eval_pipeline.runs.graph import graph
from eval_pipeline.runs.inputs import watched_versions
from eval_pipeline.runs.request import Flags, Request, Selection, request_for
from eval_pipeline.runs.snapshot import Snapshot
from eval_pipeline.runs.snapshot_reader import preview
from eval_pipeline.store.lookup import baseline_of, no_baseline
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import Run
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import CASES, CHECKS, FOR_A_TREND, INPUTS, RETRIEVALS, SCORES
from eval_pipeline.suite.model import Suite
from eval_pipeline.targets.app import App

_LEARNED_BY_ASKING = ("model", "version")


def last_run(suite: Suite) -> Record | None:
    """The newest that tested the whole project as it then was; in a fresh clone, the baseline.

    A run that took its answers from a parent counts if no input had changed since that parent.
    """
    store = Store(suite.store_path)
    for record in store.records(suite.name, *FOR_A_TREND):
        run = record.run
        is_whole = not (run.is_experiment or run.left_out is not None)
        is_current = not run.parent_run_id or "parent" in (f.code for f in findings_of(run))
        if is_whole and is_current and not store.is_pulled(run):
            return record
    return baseline_of(suite)


def upgrades(suite: Suite, last: Record, *, newly_watched: bool = True) -> list[str]:
    """Such as `numpy 2.1 → 2.2`. One that is newly watched needs a run to be compared with."""
    before = {name: row.value for name, row in last.inputs_of(DEPENDENCY).items()}
    today = watched_versions(suite, before).items()
    changed = [f"{name} {before[name]} → {v}" for name, v in today if before.get(name, v) != v]
    new = [f"{name} {v} (newly watched)" for name, v in today if name not in before]
    return changed + new * newly_watched


def edited_locks(suite: Suite, last: Record) -> list[Path]:
    before = {row.input: row.hash for row in last[INPUTS]}
    return [p for p in suite.watch.files if before.get(suite.file_input(p)) != hash_file(p)]


def read_today(suite: Suite) -> tuple[Snapshot, Record]:
    return preview(suite, request_for(suite, "", Flags()))


def edits(snapshot: Snapshot, today: Record, last: Record) -> list[str]:
    """The names of what differs, but for packages and their lock files."""
    suite = snapshot.suite
    skipped = {*_LEARNED_BY_ASKING, *map(suite.file_input, suite.watch.files)}
    # A run learns which of the project's modules it uses only by importing them.
    unlisted = last.inputs_of(FILE).keys() - today.inputs_of(FILE).keys()
    imported = (row for name, row in last.inputs_of(FILE).items() if name in unlisted)
    skipped |= {row.input for row in imported if suite.has_file(row.input, row.hash)}
    names = (change.input for change in system_changes(last, today))
    found = [name for name in names if name not in skipped and not name.startswith(DEPENDENCY)]
    # A baseline lacks a case's tags and labels, and holds their hashes.
    cases = [{(row.definition, row.known_failure) for row in each[CASES]} for each in (today, last)]
    unjudged = snapshot.plan.left_out or ()
    checks = [
        {row._replace(loaded=None) for row in each[CHECKS] if row.check_name not in unjudged}
        for each in (today, last)
    ]
    differing = {
        "cases": cases[0] != cases[1],
        "checks": checks[0] != checks[1],
        "samples": _samples(last, suite) != suite.samples,
        "gate": last.run.alpha is not None and _rules(last.run) != _rules(snapshot.run()),
    }
    return found + [name for name, differs in differing.items() if differs]


def can_be_rescored(suite: Suite, changes: list[str], refusal: str | None = None) -> bool:
    """Whether scoring the latest answers again tests these changes, as `edits` names them.

    If a whole run would fail with `refusal`, it is whether this one would fail alike.
    """
    if not (refusal or {*changes} <= {"cases", "checks", "gate"}):
        return False
    assets = [*graph(suite)]
    below = assets[assets.index("scores") :]
    try:
        plan = preview(suite, request_for(suite, "", Flags(), assets=below))[0].plan
    except InputError as error:  # There may be no such answers, or a question may be new.
        return str(error) == refusal
    parent = Store(suite.store_path).find(plan.parent_run_id or "")
    is_valid = parent and not plan.outdated and _samples(parent, suite) == suite.samples
    return bool(is_valid) and not refusal


def _samples(record: Record, suite: Suite) -> int:
    return max((row.sample + 1 for row in record[SCORES]), default=suite.samples)


def _rules(run: Run) -> tuple[object, ...]:
    return run.max_errors or 0, run.alpha, run.cluster_by


class NothingToRunError(Exception):
    """`--failed` or `--changed` found no case, and no change. That is good news, and no mistake."""


def with_due_cases(suite: Suite, request: Request) -> Request:
    """Return the request with the cases that those flags choose, or else for the whole suite.

    A change can be placed if it is to a case, or to a page that some case expects or retrieved. Any
    other change may bear on every case, so the whole suite is run.
    """
    wanted = request.selection
    if not (wanted.failed or wanted.changed):
        return request
    baseline, last = baseline_of(suite), Store(suite.store_path).latest(suite.name)
    if wanted.failed and last is None:
        raise InputError("--failed: there is no whole run to take the failures from. Run first.")
    if wanted.changed and suite.corpus is None:
        raise InputError("--changed: the suite names no corpus, so no change to a page is seen.")
    if wanted.changed and baseline is None:
        raise InputError(f"--changed: {no_baseline(suite)}")

    due = _Due(suite, request, [*filter(None, (baseline, last))])
    why_none = []
    if wanted.failed and last:
        due.add_failures(last, baseline)
        why_none.append(f"No case failed in the last whole run, {last.run.run_id[:8]}.")
    if wanted.changed and baseline:
        for part, ids in baseline.shared_out(due.today.case_ids | baseline.case_ids):
            due.add_changes(part, ids)
        why_none.append("No page has changed since the baseline.")
    selection = wanted.model_copy(update={"due": sorted(due.ids)})
    chosen = selection.among(due.snapshot.cases)
    if due.unplaced:
        note = (
            f"The whole suite was run, since any case may be affected by {some([*due.unplaced])}."
        )
        whole = {"selection": Selection(), "notices": [*request.notices, note]}
        return request.model_copy(update=whole)
    if not chosen:
        advice = "Only a whole run tests what is no input of the suite, such as a service."
        raise NothingToRunError(" ".join(["Nothing to run.", *why_none, advice]))
    return request.model_copy(update={"selection": selection})


class _Due:
    def __init__(self, suite: Suite, request: Request, earlier: list[Record]) -> None:
        plain = request_for(suite, request.trigger, Flags(no_judge=request.no_judge))
        self._suite, (self.snapshot, self.today) = suite, preview(suite, plain)
        self.ids: set[str] = set()
        self.unplaced: dict[str, None] = {}
        """The names of the changes that cannot be placed, in order."""
        self._near: dict[str, set[str]] = {}
        """By page, the cases that expect it or retrieved it."""
        asked = {case.id: case for case in self.snapshot.cases if not case.suspended}
        hits = ((hit.case_id, hit.source_id) for each in earlier for hit in each[RETRIEVALS])
        expected = ((case.id, page) for case in asked.values() for page in case.pages)
        for id, page in (*expected, *hits):
            if page and id in asked:
                self._near.setdefault(page, set()).add(id)

    def add_failures(self, last: Record, baseline: Record | None) -> None:
        failed = _failed(Store(self._suite.store_path), last)
        self.ids |= failed
        self.add_changes(last, self.today.case_ids | last.case_ids)
        accepted = {each.run.run_id for each in (baseline, *baseline.parts)} if baseline else set()
        if failed or last.run.run_id in accepted:
            return
        if last.run.verdict != "pass":
            self.unplaced["what kept the last run from passing"] = None
        elif baseline and last.run.baseline_run_id not in accepted:
            self.unplaced["the new baseline"] = None

    def add_changes(self, then: Record, ids: set[str]) -> None:
        """Add what differs from the run `then`, by which these cases were last measured."""
        if ids <= known_failures.reasons(self.today).keys():
            return
        old, new = ({r.case_id: r.definition for r in each[CASES]} for each in (then, self.today))
        self.ids |= {id for id in ids if old.get(id) != new.get(id)}
        names = [f'the removal of the case "{id}"' for id in sorted(ids - new.keys())]
        before, now = then.document_hashes(), self.today.document_hashes()
        for page in sorted({id for id, _ in before.items() ^ now.items()}):
            self.ids |= ids & self._near.get(page, set())
            if page not in before or page not in self._near:  # It may crowd any other page out.
                names.append(DOCUMENT + page)
        self.unplaced |= dict.fromkeys([*self._other_changes(then), *names])

    def _other_changes(self, then: Record) -> Iterator[str]:
        suite = self._suite
        pages = filter(None, map(suite.file_of, self.today.listed_documents()))
        placed = {"cases", "gate", *map(suite.file_input, pages if suite.target.files else ())}
        for name in edits(self.snapshot, self.today, then):
            if name not in placed and not name.startswith(DOCUMENT):
                yield name
        yield from upgrades(suite, then)
        yield from map(shown, edited_locks(suite, then))
        if isinstance(suite.target, App) and not suite.target.replay:
            yield from self._unrecorded_edits(then.run, suite.target)

    def _unrecorded_edits(self, run: Run, app: App) -> list[str]:
        """No run records all that an app and its commands read, but git knows what was edited."""
        suite, root = self._suite, git.top_level(self._suite.folder)
        if not (root and run.git_commit and git.commit_of(root, run.git_commit)):
            return ["whatever its commands read"] * bool(app.commands)
        ours = [*suite.own_files, *filter(None, [suite.corpus and suite.corpus.resolve()])]
        gone = {path for path in git.edited_since(root, run.git_commit) if not path.exists()}
        edited = git.changed_since(root, run.git_commit) & {*project_files(root)}
        later = {path for path in edited if path.stat().st_mtime > run.started_at.timestamp()}
        return [shown(p) for p in sorted(gone | later) if not any(map(p.is_relative_to, ours))]


def _failed(store: Store, last: Record) -> set[str]:
    """The cases that errored, failed a threshold, got worse or lost a score in that run."""
    found = kept_comparison(store, last.run)
    ids = {row.case_id for row in last[SCORES] if row.passed is False or row.status == "error"}
    ids |= {move.case_id for move in found.moved if move.gain < 0}
    ids |= {row.case_id for row in found.regressions if row.case_id}
    ids |= {*found.unscored, *(suspect.case_id for suspect in found.suspects)}
    # A floor fails through the cases that are short of it, though none of them fell.
    floors = {row.check_name: row for row in found.regressions if row.kind == "floor"}
    ids |= {
        row.case_id
        for row in last[SCORES]
        if row.score is not None and (floor := floors.get(row.check_name))
        if (row.score - floor.limit) * (floor.candidate - floor.limit) > 0
    }
    return ids - known_failures.reasons(last).keys()

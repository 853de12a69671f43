"""Accepting a run, or some of its cases, as the baseline."""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.inputs import FILE
from eval_pipeline.datasets.planted import planted_ids
from eval_pipeline.errors import InputError, counted, some
from eval_pipeline.files.text import read_text, shown, visible_files
from eval_pipeline.gate import known_failures, slides
from eval_pipeline.gate.comparison import Comparison
from eval_pipeline.gate.promotion import require_cases, require_promotable
from eval_pipeline.gate.verdict import compare
from eval_pipeline.progress import watcher
from eval_pipeline.reports import wording
from eval_pipeline.reports.result import Result
from eval_pipeline.runs import probe
from eval_pipeline.runs.differences import edits, read_today
from eval_pipeline.store.accepted import Baseline
from eval_pipeline.store.baseline import read_baseline
from eval_pipeline.store.baseline_lines import DamagedBaselineError, verified_lines
from eval_pipeline.store.export import exported_run
from eval_pipeline.store.lookup import baseline_of, find_run, no_baseline
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import Regression
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import CASES, SCORES
from eval_pipeline.store.texts import blobs_of
from eval_pipeline.suite.model import Suite


class Promotion(NamedTuple):
    candidate: Record
    result: Result
    """Against the baseline that it replaced."""
    cases: list[str]
    """It is empty if the whole run was accepted."""
    left: Comparison | None
    """If it was not: the run against the new baseline."""
    warnings: list[str]

    @property
    def accepted(self) -> list[Regression]:
        """The regressions that no longer stand."""
        found = self.result.comparison.regressions
        if self.left is None:
            return [row for row in found if not row.needs_no_baseline]
        standing = {(row.key, row.kind, row.page) for row in self.left.regressions}
        return [row for row in found if (row.key, row.kind, row.page) not in standing]

    def sections(self) -> list[wording.Section]:
        left = self.left
        return [
            wording.listed("Accepted", self.accepted, wording.regression_line),
            wording.listed(
                "Still standing", left.regressions if left else [], wording.regression_line
            ),
            wording.listed("Could not be judged", left.unjudged if left else [], wording.Line),
        ]

    @property
    def headline(self) -> str:
        record, left = self.candidate, self.left
        run, accepted = record.run.run_id[:8], counted(len(self.accepted), "regression")
        if left:
            return (
                f"Promoted {counted(len(self.cases), 'case')} of run {run}: {some(self.cases)}. "
                f"That accepts {accepted}, and leaves {len(left.regressions):,}."
            ) + " Some of the run is still unjudged." * bool(left.unjudged)
        failing = counted(sum(row.passed is False for row in record[SCORES]), "failing score")
        worse = f", accepting {accepted}" * bool(self.result.comparison.baseline_run_id)
        return (
            f"Promoted run {run}, with {counted(len(record[CASES]), 'case')} and {failing}{worse}."
        )


def promote(
    suite: Suite,
    run: str = "latest",
    cases: Sequence[str] = (),
    source: Path | None = None,
    *,
    repeat: bool = True,
) -> Promotion:
    """`source` is a folder that `run --output` wrote."""
    with suite.locked():
        return promote_under_lock(suite, run, cases, source, repeat)


def promote_under_lock(
    suite: Suite, run: str, cases: Sequence[str], source: Path | None, repeat: bool
) -> Promotion:
    """Promote for a caller that holds the suite's lock already."""
    store, ids = Store(suite.store_path), [*dict.fromkeys(Case(id=id).id for id in cases)]
    candidate = exported_run(source) if source else find_run(suite, run, whole=True)
    require_promotable(candidate, suite.name, ids)
    baseline, warnings = _old_baseline(suite, is_needed=bool(ids))
    is_foreign = bool(source) or store.is_pulled(candidate.run)
    edited = (
        (_unlike_today(suite, candidate) or []) if is_foreign else _edited_since(suite, candidate)
    )
    if run == "latest":
        warnings += _about_the_latest(store, candidate, baseline, edited, source)
    result = Result.against(store, candidate, baseline)._replace(spend={})
    if repeat and not (baseline or edited or is_foreign) and probe.may_vary(suite, candidate):
        watcher().tell("Repeating a few cases, to see whether their scores vary.")
        warnings += probe.probe(suite, candidate)

    path, found = suite.baseline_path, result.comparison
    if baseline and ids:
        require_cases(ids, candidate, baseline)
    failing = _fallen_known_failures(candidate, baseline) if baseline and not ids else set()
    if failing:
        warnings.append(
            f"Known to fail, so the baseline keeps the old scores of {some(sorted(failing))}. "
            "`promote --case` would accept the new ones."
        )
    new = _accepted(suite, candidate, baseline, {*ids}, failing)
    accepted = {*ids} or candidate.case_ids - failing
    slid = slides.slides_after(baseline, found, accepted) if baseline else {}
    new.with_slides(slid, candidate.run.run_id).write(path)
    left = compare(candidate, read_baseline(path)) if ids else None
    if baseline:
        warnings += slides.past_tolerance(slid, baseline, candidate, found)
    if floors := [row.check_name for row in found.regressions if row.kind == "floor"]:
        warnings.append(f"A baseline does not lower a floor: {some(floors)} will still fail.")
    if never := [*dict.fromkeys(r.check_name for r in found.regressions if r.kind == "always")]:
        warnings.append(f"A baseline excuses nothing under gate: always: {some(never)} will fail.")
    if not ids and (lost := _lost_documents(candidate)):
        warnings.append(f"Before the next run, update the labels that name {some(lost)}.")
    if edited and (run == "latest" or is_foreign):
        how = "Different here than in that run" if is_foreign else "Edited since that run"
        warnings.append(f"{how}, and so not in the baseline: {some(edited)}.")
    return Promotion(candidate, result, ids, left, warnings)


def _fallen_known_failures(candidate: Record, baseline: Record) -> set[str]:
    is_any = bool(known_failures.reasons(candidate))
    return known_failures.fallen(candidate, compare(candidate, baseline)) if is_any else set()


def _accepted(
    suite: Suite, candidate: Record, baseline: Record | None, ids: set[str], failing: set[str]
) -> Baseline:
    """A case that the run did not measure keeps its old scores, for when it returns."""
    blobs, answers = blobs_of(suite, candidate, baseline), suite.baseline.answers
    new = Baseline.of(candidate.only(ids) if ids else candidate, blobs, answers=answers)
    measured = {row.case_id for row in (baseline[CASES] if baseline else ()) if not row.suspended}
    rows = [row for row in candidate[CASES] if row.suspended or row.standing]
    held = failing | {row.case_id for row in rows if row.state == "outdated"}
    held |= {row.case_id for row in rows if not row.standing and row.case_id in measured}
    if not (baseline and (ids or held)):
        return new.with_cases(Baseline({}, {}), held)
    path = suite.baseline_path
    old = Baseline.read(verified_lines(shown(path), read_text(path)))
    if ids:
        return old.with_cases(new.in_terms_of(old), ids)
    return new.with_cases(old.with_checks(new.first.checks.keys()), held)


def _old_baseline(suite: Suite, *, is_needed: bool) -> tuple[Record | None, list[str]]:
    try:
        baseline = baseline_of(suite)
    except DamagedBaselineError:
        if is_needed:
            raise
        return None, ["The old baseline is damaged, so it is replaced without a comparison."]
    if is_needed and baseline is None:
        raise InputError(f"--case: {no_baseline(suite)}")
    return baseline, []


def _about_the_latest(
    store: Store, candidate: Record, baseline: Record | None, edited: list[str], source: Path | None
) -> list[str]:
    """A run that the user did not name must be the one that they mean."""
    run, id = candidate.run, candidate.run.run_id[:8]
    if baseline and run.started_at < baseline.run.started_at:
        which = f"The run in {shown(source)}" if source else "Your latest run"
        raise InputError(
            f"{which}, {id}, is older than the baseline. Run again"
            + ("." if source else ", or name the run if you mean to go back to it.")
        )
    if source:
        return []
    later = takewhile(
        lambda each: each.run_id != run.run_id, (r.run for r in store.made_here(run.suite))
    )
    if tried := next((each for each in later if each.overrides and not each.experiment), None):
        raise InputError(
            f"Run {tried.run_id[:8]} was made with --set, and cannot be promoted. Put its settings "
            f"in the suite and run again, or name the run before it: promote {id}"
        )
    newest = store.latest(run.suite, with_partial=True)
    if not (newest and newest.run.selection):
        return []
    partial = f"The newest run, {newest.run.run_id[:8]}, is partial and cannot be promoted"
    if edited:
        raise InputError(
            f"{partial}. The last whole one, {id}, is from before the edit of {some(edited)}. Run "
            "the whole suite, or name that run if you mean it."
        )
    return [f"{partial}, so this is the last whole one."]


def _unlike_today(suite: Suite, record: Record) -> list[str] | None:
    """None if today's inputs cannot be read."""
    try:
        return edits(*read_today(suite), record)
    except InputError:
        return None


def _edited_since(suite: Suite, record: Record) -> list[str]:
    """It goes by the times of files, which say nothing about a run on another machine."""
    paths = [
        suite.file,
        *suite.case_files,
        *(suite.folder / name for name in record.inputs_of(FILE)),
    ]
    paths += filter(None, [suite.qrels, getattr(suite.target, "prompt", None)])
    if suite.corpus:
        paths += visible_files(suite.corpus, []) if suite.corpus.is_dir() else [suite.corpus]
    started = record.run.started_at.timestamp()
    touched = [p for p in dict.fromkeys(paths) if p.exists() and p.stat().st_mtime > started]
    touched += (p for p in map(suite.file_of, record.listed_documents()) if p and not p.exists())
    # A file may have been put back as it was.
    return [*map(shown, touched)] if touched and _unlike_today(suite, record) != [] else []


def _lost_documents(record: Record) -> list[str]:
    """Those that cases expect and the corpus lacks. Only the old baseline still knew of them."""
    present = record.document_hashes()
    rows = (row for row in record[CASES] if present and not (row.suspended or row.drafted_by))
    cases = (row.case() for row in rows)
    named = ({*(case.expected_sources or ())} - {*planted_ids(case)} for case in cases)
    return sorted(set[str]().union(*named) - set(present))

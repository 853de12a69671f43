"""`run --against-ref`: evaluating another commit, to gate on the difference alone."""

import math
from pathlib import Path

from eval_pipeline.errors import InputError, counted, some
from eval_pipeline.experiments import variants
from eval_pipeline.explain.variants import Variant
from eval_pipeline.files import git
from eval_pipeline.files.requirements import has_a_usual_name
from eval_pipeline.files.text import shown
from eval_pipeline.gate.comparison import Comparison
from eval_pipeline.gate.suspects import OUTRIGHT
from eval_pipeline.gate.verdict import compare
from eval_pipeline.progress import watcher
from eval_pipeline.reports.result import kept_comparison
from eval_pipeline.runs.request import Flags, Reference, Request, Selection
from eval_pipeline.runs.snapshot_reader import preview
from eval_pipeline.store.lookup import baseline_of, promotion_of
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import REF
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import ANSWERS, CASES, CHECKS, METRICS
from eval_pipeline.suite.model import Suite


class _UnfitError(Exception):
    """Comparing with the ref would hide something, or cannot be done."""


def against_ref(suite: Suite, request: Request, ref: str) -> Request:
    """The request, gated against a run of `ref` or else, with the reason, against the baseline."""
    suite.require_importable("--against-ref")
    root, commit = git.top_level(suite.folder), git.commit_of(suite.folder, ref)
    if root is None:
        raise InputError(f"--against-ref: {shown(suite.file)} is not in a git checkout.")
    if commit is None:
        raise InputError(
            f'--against-ref: git knows no commit "{ref}". In CI, fetch the whole history.'
        )
    baseline = baseline_of(suite)  # A damaged one is refused before any call.
    chosen = [case.id for case in preview(suite, request)[0].cases] if request.is_aside else []
    try:
        _require_comparable(suite, root, commit)
        watcher().tell(f"Evaluating {ref} ({commit[:8]}) first.")
        record = _evaluate(suite, request, chosen, root, commit)
        if fault := why_it_measures_nothing(record, baseline):
            raise _UnfitError(fault)
        if baseline:
            _require_own_doing(suite, request, record, baseline, root, commit)
    except _UnfitError as reason:
        if baseline is None:
            raise InputError(
                f"--against-ref: there is no baseline, and {ref} cannot stand in for one: {reason}"
            ) from None
        note = f"Gated against the baseline, not {ref}: {reason}"
        return request.model_copy(
            update={"notices": [*request.notices, note], "unrun_commit": commit}
        )
    return request.model_copy(update={"reference": Reference(name=ref, run_id=record.run.run_id)})


def _require_comparable(suite: Suite, root: Path, commit: str) -> None:
    changed = git.changed_since(root, git.fork_point(root, commit) or commit)
    if suite.baseline_path.resolve() in changed and suite.baseline_path.exists():
        raise _UnfitError("this branch promotes a baseline of its own.")
    if reason := suite.target.why_no_copy():
        raise _UnfitError(reason)
    watched, places = {path.resolve() for path in suite.watch.files}, suite.file.resolve().parents
    if locks := [
        shown(path)
        for path in sorted(changed)
        if path in watched or (path.parent in places and has_a_usual_name(path))
    ]:
        raise _UnfitError(f"{some(locks)} changed, and both would run on today's packages.")


def why_it_measures_nothing(record: Record, baseline: Record | None) -> str | None:
    """Anything would pass against such a run, whichever commit is to blame."""
    if not any(metric.scored for metric in record[METRICS]):
        return "none of its cases could be scored."
    if sum(row.error is not None for row in record[ANSWERS]) * 2 > len(record[ANSWERS]):
        return "most of its cases errored."
    sides = (each[ANSWERS] if each else [] for each in (record, baseline))
    now, then = ({row.retrieved for row in rows} - {None} == {0} for rows in sides)
    return "it retrieved nothing, as when its index is not in git." if now and not then else None


def _require_own_doing(
    suite: Suite, request: Request, record: Record, baseline: Record, root: Path, commit: str
) -> None:
    """Show by an experiment that the ref's own commits made it worse than the baseline.

    The ref runs on today's packages, services and untracked files, any of which the branch may
    have broken. So the cases that it does worse in are run the same way at the baseline's commit.
    """
    worse = doubted(record, baseline)
    for origin, ids in ((part, own) for part, own in baseline.shared_out(worse) if own):
        said = f"it is worse than the baseline in {counted(len(ids), 'case')}"
        then = promotion_of(suite, origin.run.run_id, commit)
        if then is None or then == commit:
            is_cut = (
                then is None or git.run(root, "rev-parse", "--is-shallow-repository") == b"true\n"
            )
            raise _UnfitError(
                f"{said} ({some(sorted(ids), 3)}), and git has no commit since the baseline's that "
                f"could be the cause.{' In CI, fetch the whole history.' * is_cut}"
            )
        watcher().tell(f"Asking {counted(len(ids), 'case')} at the baseline's commit ({then[:8]}).")
        try:
            control = _evaluate(suite, request, sorted(ids), root, then)
        except _UnfitError as reason:
            raise _UnfitError(f"{said}, and as for the baseline's commit, {reason}") from None
        if broken := failing(control, origin, ids):
            raise _UnfitError(
                f"{said}, and run the same way, the baseline's own commit ({then[:8]}) fails too: "
                f"{some(broken, 3)}. So the cause lies outside the commits."
            )


def _evaluate(suite: Suite, request: Request, chosen: list[str], root: Path, commit: str) -> Record:
    flags = Flags(fresh=request.fresh, no_judge=request.no_judge, batch=request.batch)
    if (suite.folder.resolve() / suite.file.name) not in git.tree(root, commit):
        raise _UnfitError(f"it has no {shown(suite.file)}.")
    job = variants.Job(REF, flags, selection=Selection(cases=chosen, are_optional=True))
    try:
        record = variants.run(suite, Variant(commit=commit), job)
    except InputError as error:
        raise _UnfitError(f"it could not be run. {error}") from None
    if kept_comparison(Store(suite.store_path), record.run).out_of_budget:
        raise _UnfitError("its run went over the budget.")
    return record


_UNCOMPARED = ("errored", "errors_tolerated", "check_unscorable", "labels_unscorable")
_UNSCORED = ("score_lost", "scored_less_often", "move_unclear")


def doubted(ref: Record, baseline: Record) -> set[str]:
    """Return the baseline's cases in which the ref does worse, or cannot be compared with it."""
    found = compare(ref, baseline)
    gated = {check.name for check in found.checks if check.gate != "off"}
    ids = {move.case_id for move in found.moved if move.gain < 0 and move.check_name in gated}
    ids |= _broken(found) | {*found.cases_of("redrafted", "revised")}
    return (ids - {*found.known_failures}) & baseline.case_ids


def failing(control: Record, baseline: Record, ids: set[str]) -> list[str]:
    """Return those of the cases that do worse than in the baseline at its own commit, too.

    They were chosen for having dropped, so by noise alone they would drop a little again. Only a
    case that broke counts, or a drop that would take the whole suite's mean past its tolerance.
    """
    found = compare(control, baseline)
    checks, broken = {c.check_name: c for c in control[CHECKS]}, _broken(found)
    for summary in (each for each in found.checks if each.gate != "off"):
        check, moves = (
            checks[summary.name],
            [m for m in found.moved if m.check_name == summary.name],
        )
        change = math.fsum(m.candidate - m.baseline for m in moves) / len(baseline.case_ids)
        is_beyond = check.beyond(summary.baseline or 0, (summary.baseline or 0) + change)
        is_exact = (found.samples == 1 or summary.steady) and not check.unit
        least = 0 if is_beyond and (is_exact or check.gate == "mean") else OUTRIGHT
        broken |= {m.case_id for m in moves if m.gain < -least and (is_exact or not least)}
    asked = {row.case_id for row in control[CASES] if not row.suspended}
    return sorted((broken & ids) | (ids - asked))


def _broken(found: Comparison) -> set[str]:
    ids = {row.case_id for row in found.regressions if row.case_id and not row.needs_no_baseline}
    return ids | {*(s.case_id for s in found.suspects), *found.cases_of(*_UNCOMPARED, *_UNSCORED)}

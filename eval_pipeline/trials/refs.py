"""`run --against-ref`: evaluating another commit, to gate on the difference alone."""

import re
from pathlib import Path

from eval_pipeline.files import git
from eval_pipeline.files.text import shown
from eval_pipeline.messages.errors import InputError, some
from eval_pipeline.messages.progress import watcher
from eval_pipeline.runs.request import Flags, Reference, Request
from eval_pipeline.runs.result import Result
from eval_pipeline.runs.selection import Selection
from eval_pipeline.runs.snapshot_reader import preview
from eval_pipeline.runtime.scratch import scratch_copy
from eval_pipeline.store.lookup import baseline_of
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import REF
from eval_pipeline.store.store import Store
from eval_pipeline.suite.model import Suite
from eval_pipeline.trials import ref_soundness
from eval_pipeline.trials.separate_run import Job, run_apart

_NAMES_PACKAGES = re.compile(
    r"(.*requirements.*|constraints.*)\.txt|(uv|poetry|pdm|Pipfile)\.lock|py(project|lock.*)\.toml"
)


class _UnfitError(Exception):
    """Comparing with the ref would hide something, or cannot be done."""


def against_ref(suite: Suite, request: Request, ref: str) -> Request:
    """The request, gated against a run of `ref` or else, with the reason, against the baseline."""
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
        record, doubt = _evaluate(suite, request, chosen, root, commit)
        if fault := ref_soundness.fault(suite, record, baseline, doubt):
            raise _UnfitError(fault)
    except _UnfitError as reason:
        if baseline is None:
            raise InputError(
                f"--against-ref: there is no baseline, and {ref} cannot stand in for one: {reason}"
            ) from None
        note = f"Gated against the baseline, not {ref}: {reason}"
        return request.model_copy(update={"notices": [note]})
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
        if path in watched or (path.parent in places and _NAMES_PACKAGES.fullmatch(path.name))
    ]:
        raise _UnfitError(f"{some(locks)} changed, and both would run on today's packages.")


def _evaluate(
    suite: Suite, request: Request, chosen: list[str], root: Path, commit: str
) -> tuple[Record, str | None]:
    """Its run, and what besides its commits could have made that worse."""
    flags = Flags(fresh=request.fresh, no_judge=request.no_judge, batch=request.batch)
    store, files = Store(suite.store_path), git.tree(root, commit)
    if (suite.folder.resolve() / suite.file.name) not in files:
        raise _UnfitError(f"it has no {shown(suite.file)}.")
    try:
        with scratch_copy(root, store.root, whole=suite.target.is_its_files) as scratch:
            scratch.lay(dict.fromkeys(scratch.project) | files, commit)
            file = scratch.path(suite.folder) / suite.file.name
            job = Job(suite_file=file, store=store.root, trigger=REF, flags=flags, original=root)
            job.selection = Selection(cases=chosen, are_optional=True)
            environment = scratch.environment()
            record, outcome = run_apart(job, scratch.current_folder, environment=environment)
            doubt = ref_soundness.doubt(suite, record, scratch)
    except InputError as error:
        raise _UnfitError(f"it could not be run. {error}") from None
    if leaked := sorted(map(shown, git.changed_since(root, commit) & set(outcome.modules))):
        raise _UnfitError(f"it imported today's {some(leaked)}, not its own.")
    if Result.stored(store, record.run).comparison.out_of_budget:
        raise _UnfitError("its run went over the budget.")
    return record, doubt

"""`run --against-ref`: evaluating another commit, to gate on the difference alone."""

import re
from pathlib import Path

from eval_pipeline.files import git
from eval_pipeline.files.text import shown
from eval_pipeline.messages.errors import InputError, some
from eval_pipeline.messages.progress import watcher
from eval_pipeline.runs.request import Flags, Reference, Request
from eval_pipeline.runs.result import Result
from eval_pipeline.store.lookup import baseline_of
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import REF
from eval_pipeline.store.store import Store
from eval_pipeline.suite.model import Suite
from eval_pipeline.trials import ref_soundness
from eval_pipeline.trials.separate_run import BrokenRunError, Job, run_apart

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
    try:
        _require_comparable(suite, root, commit)
        watcher().tell(f"Evaluating {ref} ({commit[:8]}) first.")
        record = _evaluate(suite, request, root, commit)
        if fault := ref_soundness.fault(suite, root, record, baseline):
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
    if not suite.target.in_checkout:
        raise _UnfitError("both commits would ask the same running service.")
    watched, places = {path.resolve() for path in suite.watch.files}, suite.file.resolve().parents
    if locks := [
        shown(path)
        for path in sorted(changed)
        if path in watched or (path.parent in places and _NAMES_PACKAGES.fullmatch(path.name))
    ]:
        raise _UnfitError(f"{some(locks)} changed, and both would run on today's packages.")


def _evaluate(suite: Suite, request: Request, root: Path, commit: str) -> Record:
    flags = Flags(fresh=request.fresh, no_judge=request.no_judge, batch=request.batch)
    store, here = Store(suite.store_path), Path.cwd()
    with git.checked_out(root, commit) as copy:
        if copy is None:
            raise _UnfitError("git could not check it out.")
        file = copy / (suite.folder.resolve() / suite.file.name).relative_to(root)
        if not file.is_file():
            raise _UnfitError(f"it has no {shown(suite.file)}.")
        folder = copy / here.relative_to(root) if here.is_relative_to(root) else here
        folder.mkdir(parents=True, exist_ok=True)
        job = Job(suite_file=file, store=store.root, trigger=REF, flags=flags, moved=(root, copy))
        try:
            record, outcome = run_apart(job, folder)
        except BrokenRunError as error:
            raise _UnfitError(f"it could not be run. {error}") from None
    if leaked := sorted(map(shown, git.changed_since(root, commit) & set(outcome.modules))):
        raise _UnfitError(f"it imported today's {some(leaked)}, not its own.")
    if Result.stored(store, record.run).comparison.out_of_budget:
        raise _UnfitError("its run went over the budget.")
    return record

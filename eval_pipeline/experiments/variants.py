"""A run of a variant, in a scratch copy or a new environment. The project's store may keep it."""

import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from eval_pipeline.errors import InputError, some
from eval_pipeline.experiments.environment import environment
from eval_pipeline.explain.variants import Variant
from eval_pipeline.files import git
from eval_pipeline.gate.comparison import Comparison
from eval_pipeline.runs.request import Flags, Reference, Request, Selection, request_for
from eval_pipeline.runs.stages.catalogue import gated, run_in_order
from eval_pipeline.runtime.children import run_worker
from eval_pipeline.runtime.interpreter import Interpreter
from eval_pipeline.runtime.scratch import Scratch, is_project_code, scratch_copy
from eval_pipeline.store import tables
from eval_pipeline.store.record import Record
from eval_pipeline.store.store import Store
from eval_pipeline.suite.loading import load_suite
from eval_pipeline.suite.locating import is_python
from eval_pipeline.suite.model import Suite
from eval_pipeline.targets.app import App
from eval_pipeline.targets.engine.options import EngineOptions
from eval_pipeline.targets.python.apart import strays

Made = TypeVar("Made")

_SCORED: tuple[tables.Table[Any], ...] = (
    *(tables.RUNS, tables.CASES, tables.CHECKS, tables.ANSWERS, tables.RETRIEVALS),
    *(tables.SCORES, tables.CONFIRMATIONS, tables.CALLS, tables.COMPARISON),
)


class Steering(Protocol):
    """What has a say in a run, in the process that makes it. It must be fit to be pickled."""

    def suite(self, own: Suite) -> Suite:
        """Return the suite to run in place of the variant's own."""

    def request(self, suite: Suite, usual: Request) -> Request | None:
        """Return what to ask for, or None if the run of the job's `reference` will do."""

    def require(self, tables: Record) -> None:
        """Raise InputError if these tables are not to be stored."""


class Job(NamedTuple):
    """What the run is asked to do."""

    trigger: str
    flags: Flags = Flags()
    reference: Reference | None = None
    selection: Selection = Selection()
    packages: tuple[str, ...] = ()
    """To record, besides those that the suite watches."""
    steering: Steering | None = None


class _Order(NamedTuple):
    job: Job
    suite_file: Path
    store: Path
    app_python: Path | None
    """The app's own interpreter, whatever the suite's `target.python` says."""
    checkout: Path | None
    """The original, if the run is made in a copy."""
    newer: frozenset[Path] = frozenset()
    """The checkout's files that are not as in the variant's commit."""


def copy_for(suite: Suite, root: Path) -> AbstractContextManager[Scratch]:
    """Return a scratch copy that several runs can use in turn."""
    return scratch_copy(root, suite.store_path, whole=suite.target.is_its_files)


def run(suite: Suite, variant: Variant, job: Job, copy: Scratch | None = None) -> Record:
    """Run the variant in a scratch copy if its files differ, and anew if its packages do.

    Its settings, prompt and pages are those in its files. Raise InputError if it makes no run.
    Runs that share a `copy` also share this process, if their system has none of the user's code.
    """
    record = Store(suite.store_path).find(_in_place(_run, suite, variant, job, copy))
    assert record is not None
    return record


def score(
    suite: Suite, variant: Variant, job: Job, copy: Scratch | None = None
) -> tuple[Record, Comparison]:
    """Return the tables and the verdict that `run` would give, and store nothing."""
    rows = _in_place(_score, suite, variant, job, copy)
    record = Record.of(dict(zip(_SCORED, rows, strict=True)))
    return record, Comparison.from_json(record[tables.COMPARISON][0].json)


def _in_place(
    work: Callable[[_Order], Made], suite: Suite, variant: Variant, job: Job, copy: Scratch | None
) -> Made:
    own = suite.target.interpreter
    file, folder, python, variables = suite.address, None, own.python, dict(os.environ)
    root = git.top_level(suite.folder) if variant.commit or variant.files else None
    root = copy.original if copy else root
    with ExitStack() as stack:
        if root:
            scratch = copy or stack.enter_context(copy_for(suite, root))
            scratch.lay(variant.files, variant.commit)
            file, folder = scratch.path(suite.folder) / file.name, scratch.current_folder
            variables = scratch.environment(own)
        if variant.packages is not None:
            python, variables = stack.enter_context(environment(own, variant.packages, variables))
        # If the app has an environment of its own, only the app runs there.
        ours, apps = (python, None) if own.is_ours else (Path(sys.executable), python)
        order = _Order(job, file, suite.store_path, apps, root)
        if copy and variant.packages is None and _is_only_our_code(file):
            return work(order)
        newer = git.changed_since(root, variant.commit) if root and variant.commit else ()
        return run_worker(
            work,
            order._replace(newer=frozenset(newer)),
            python=ours,
            folder=folder,
            environment=variables | {"PYTHONDONTWRITEBYTECODE": "1"},
        )


def _is_only_our_code(suite_file: Path) -> bool:
    if is_python(suite_file):
        return False
    target = load_suite(suite_file).target
    costs = target.cost, target.retrieval_cost
    return isinstance(target, EngineOptions) and not any(cost.is_unseen for cost in costs)


def _ordered(order: _Order) -> tuple[Suite, Request | None]:
    job, steering = order.job, order.job.steering
    suite = load_suite(order.suite_file, to_run=not steering)
    suite = steering.suite(suite) if steering else suite
    if order.checkout and (reason := suite.target.why_no_copy()):
        raise InputError(f"By its own suite, {reason}")
    target = suite.target
    if isinstance(target, App):
        target = target.model_copy(update={"python": order.app_python})
    watch = suite.watch.model_copy(update={"packages": [*suite.watch.packages, *job.packages]})
    suite = suite.model_copy(update={"store": order.store, "watch": watch, "target": target})
    usual = request_for(
        suite, job.trigger, job.flags, reference=job.reference, selection=job.selection
    )
    return suite, steering.request(suite, usual) if steering else usual


def _score(order: _Order) -> list[list[Any]]:
    suite, request = _ordered(order)
    assert request is not None
    return gated(suite, request, _SCORED)


def _run(order: _Order) -> str:
    """Return the run's id."""
    (suite, request), job, steering = _ordered(order), order.job, order.job.steering
    if request is None:
        assert job.reference is not None
        return job.reference.run_id

    def require(made: Record) -> None:
        if order.checkout and order.newer:
            _require_own_imports(order.checkout, order.newer)
        if steering:
            steering.require(made)

    return run_in_order(suite, request, require).run.run_id


def _require_own_imports(checkout: Path, newer: frozenset[Path]) -> None:
    files = (getattr(each, "__dict__", {}).get("__file__") for each in list(sys.modules.values()))
    imported = {Path(file).resolve() for file in (*files, *strays) if isinstance(file, str)}
    own = (path for path in newer & imported if is_project_code(path, checkout, Interpreter.ours()))
    if leaked := sorted(path.relative_to(checkout).as_posix() for path in own):
        raise InputError(f"It imported today's {some(leaked)}, not its own.")

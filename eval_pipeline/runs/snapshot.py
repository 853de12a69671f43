"""All that is fixed when a run begins. Each stage reads it, whatever is edited meanwhile."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.documents import Document
from eval_pipeline.errors import InputError, UnfinishedError
from eval_pipeline.files import git
from eval_pipeline.files.cache import Cache
from eval_pipeline.files.text import shown
from eval_pipeline.runs.request import Request
from eval_pipeline.runtime import secrets
from eval_pipeline.runtime.redaction import HIDDEN, filled_in, recorded
from eval_pipeline.store.journal import Journal
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import FIX, REFERENCE_TRIGGERS, Run
from eval_pipeline.store.staging import Staging
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import CASES
from eval_pipeline.suite.loading import parse_suite
from eval_pipeline.suite.locating import suite_option
from eval_pipeline.suite.model import Suite
from eval_pipeline.targets.base import Target


class Plan(Request):
    """The part of a snapshot that is written down as JSON, for steps in other processes."""

    started_at: datetime
    git_commit: str | None
    committed_at: datetime | None = None
    uncommitted: bool | None = None
    suite_file: Path
    suite: dict[str, Any]
    resumed_journal: Path | None
    left_out: list[str] | None
    host: str
    own_checks: bool
    """Whether any case has checks of its own."""
    outdated: Sequence[str] = ()
    """The inputs that it inherits from its parent, and that have changed since."""
    parent_is_named: bool = False
    reported: Sequence[str] = ()
    """Of a partial run: what the target is known to report for other cases, as `Setup` has it."""


@dataclass(frozen=True)
class Snapshot:
    """The larger parts are given as functions, so that a step reads only those it needs."""

    plan: Plan
    store: Store
    read_cases: Callable[[], list[Case]]
    read_baseline: Callable[[], Record | None]
    current_suite: Callable[[], Suite]
    """The plan is on disk and so holds no secret. Those come from the suite as it is today."""
    used_keys: set[str] = field(default_factory=set)
    """The caches note here which entries were used, so that `prune` keeps them with the run."""

    @cached_property
    def suite(self) -> Suite:
        plan = self.plan
        data = plan.suite
        secrets.learn_project(plan.suite_file.parent)
        if HIDDEN in json.dumps(data):
            with suppress(InputError):
                today = self.current_suite()
                data = filled_in(data, today.portable(), today.portable(secrets=True))
        suite = parse_suite(data, plan.suite_file)
        return suite.with_checks_of(
            self.read_cases() if plan.own_checks else (), plan.left_out or ()
        )

    @cached_property
    def cases(self) -> list[Case]:
        """The cases that are not suspended."""
        return [case for case in self.read_cases() if not case.suspended]

    @cached_property
    def accepted(self) -> Record | None:
        """The baseline in git, even where another run stands in for it."""
        return self.read_baseline()

    @cached_property
    def baseline(self) -> Record | None:
        """The run is gated against this. A reference run is never compared, so it has none."""
        if reference := self.plan.reference:
            if (record := self.store.find(reference.run_id)) is None:
                raise UnfinishedError(
                    f"The run of {reference.name} is gone from the store. Run again."
                )
            return record
        is_gated = self.plan.trigger == FIX or self.plan.trigger not in REFERENCE_TRIGGERS
        return self.accepted if is_gated else None

    @property
    def cache(self) -> Cache:
        return self.store.cache(fresh=self.plan.fresh, used=self.used_keys)

    @property
    def folder(self) -> Path:
        """The run's own folder, which is removed when it ends."""
        return Staging(self.store, self.plan.run_id).folder

    def run(self, *, out_of_budget: bool = False) -> Run:
        """Return the run's own row, which has all that it is gated by. Its verdict is to come."""
        plan, gate = self.plan, self.suite.gate
        is_reference = plan.trigger in REFERENCE_TRIGGERS
        return Run(
            plan.run_id,
            self.suite.name,
            plan.started_at,
            "unjudged",
            plan.trigger,
            plan.git_commit,
            self.baseline.run.run_id if self.baseline else None,
            plan.parent_run_id,
            plan.overrides or None,
            # Cases that the budget left unasked are no flaky few, to be tolerated.
            0 if out_of_budget else gate.max_errors,
            plan.left_out,
            gate.alpha,
            gate.cluster_by,
            plan.reference.name if plan.reference else None,
            plan.selection.flags or None,
            plan.experiment,
            json.dumps(plan.settings, ensure_ascii=False) if plan.settings else None,
            committed_at=plan.committed_at,
            uncommitted=plan.uncommitted,
            suite_file=None if is_reference else suite_option(plan.suite_file),
        )

    @property
    def journal(self) -> Journal:
        plan = self.plan
        if plan.trigger in REFERENCE_TRIGGERS:  # No `--resume` is to find it.
            return Journal(self.folder / "journal.jsonl")
        return Journal.of(self.store, self.suite.name, plan.started_at, plan.run_id)

    @cached_property
    def secrets(self) -> list[str]:
        return self.suite.target.secrets()

    @cached_property
    def prepares_in_a_copy(self) -> bool:
        return prepares_in_a_copy(self.suite, self.plan)

    def target_with_secrets(self) -> Target:
        if not self.suite.target.holds_secrets:
            return self.suite.target
        current = self.current_suite()
        if recorded(current.portable()["target"]) != recorded(self.plan.suite["target"]):
            raise InputError(
                f"{shown(current.file)}: its target changed during the run. Run again."
            )
        return current.target


def prepares_in_a_copy(suite: Suite, request: Request) -> bool:
    """Whether the experiment gives `prepare` other variables, and so must spare the index."""
    keys = [*request.overrides, *request.swept]
    is_varied = any(f"{key}.".startswith("target.env.") or key == "target" for key in keys)
    return is_varied and suite.target.prepares and git.top_level(suite.folder) is not None


def named_documents(*records: Record | None) -> list[Document]:
    """The former documents, and the older ones that labels in those runs still went by."""
    rows = (row for each in records if each for row in each[CASES] if row.followed)
    older = (one for row in rows if row.moves for one in row.moves.former_documents())
    return [*{each.id: each for each in (*older, *former_documents(*records))}.values()]


def former_documents(*records: Record | None) -> list[Document]:
    """The documents, without their text, of those runs."""
    parts = (part for each in records if each for part in reversed(each.parts))
    return [*{one.id: one for part in parts for one in part.listed_documents()}.values()]

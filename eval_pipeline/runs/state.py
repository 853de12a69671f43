"""A run in flight: what was fixed when it began, and the tables staged so far."""

import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from eval_pipeline.datasets.cases import Case
from eval_pipeline.files.atomic import write_atomically
from eval_pipeline.files.cache import Cache
from eval_pipeline.files.text import read_bytes, shown
from eval_pipeline.gate.rules import Rules
from eval_pipeline.messages.errors import InputError, UnfinishedError
from eval_pipeline.store.baseline import read_baseline
from eval_pipeline.store.journal import Journal
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import REFERENCE_TRIGGERS
from eval_pipeline.store.staging import Staging
from eval_pipeline.store.store import Store, names_in
from eval_pipeline.store.tables import CASES, INPUTS
from eval_pipeline.store.unfinished import Unfinished
from eval_pipeline.suite.loading import parse_suite
from eval_pipeline.suite.model import Suite
from eval_pipeline.targets.base import Target


class Flags(BaseModel):
    """Each is a flag of `run`, an argument of the API, and a tag in Dagster."""

    fresh: bool = False
    resume: bool = False
    no_judge: bool = False
    batch: bool = False


class Reference(BaseModel):
    """A run of the store that stands in for the baseline."""

    name: str
    run_id: str


class Request(Flags):
    """What was asked for."""

    run_id: str
    trigger: str
    assets: list[str]
    dry: bool = False
    overrides: list[str] = []
    parent_run_id: str | None = None
    """The run to inherit skipped stages from; by default the suite's latest without `--set`."""
    reference: Reference | None = None
    notices: list[str] = []


class Plan(Request):
    started_at: datetime
    git_commit: str | None
    suite_file: Path
    suite: dict[str, Any]
    resumed_journal: Path | None
    left_out: list[str] | None
    host: str
    own_checks: bool
    """Whether any case has checks of its own."""
    modules: dict[str, str] = {}
    """The hashes of the project's files that the stages before the answers imported."""
    out_of_budget: bool = False
    outdated: list[str] = []
    """The inputs that it inherits from its parent, and that have changed since."""
    parent_is_named: bool = False

    @property
    def is_of_the_project(self) -> bool:
        return not (self.overrides or self.trigger in REFERENCE_TRIGGERS)


def runs_in_use(store: Store) -> set[str]:
    """Those that are in flight, though they may be stored already, and those that these read."""
    ids: set[str | None] = set()
    for name in names_in(store.root / "staging"):
        staging = Staging(store, name)
        with suppress(FileNotFoundError, ValueError):  # It has not begun, or has just ended.
            if staging.in_use or not staging.is_owned:
                plan = Request.model_validate_json((staging.folder / "plan.json").read_bytes())
                ids |= {plan.run_id, plan.parent_run_id}
                ids |= {plan.reference.run_id} if plan.reference else set()
    return set(filter(None, ids))


def former_documents(*records: Record | None) -> dict[str, str]:
    """The hashes, by id, of the documents that labels may still name."""
    return {id: hash for each in records if each for id, hash in each.document_hashes().items()}


class RunState:
    """Every step reads the same snapshot of the inputs, whatever is edited while the run goes."""

    def __init__(
        self,
        store: Store,
        run_id: str,
        current_suite: Callable[[], Suite],
        *,
        in_memory: bool = False,
    ) -> None:
        self.store = store
        self.current_suite = current_suite
        self.staging = Staging(store, run_id, in_memory=in_memory)
        self.committed: Record | None = None
        """The run's record, if this process committed it."""
        self.cache_keys: set[str] = set()
        """The entries that the run has used in this process."""
        self._baseline_copy = self.staging.folder / "baseline.jsonl"
        self._plan_file = self.staging.folder / "plan.json"

    def pin(self, baseline: Record | None, file: Path, cases: list[Case] | None) -> None:
        """Keep what the start has read. `cases` are the staged ones, unless those are inherited."""
        self.accepted = baseline
        if baseline and not self.staging.in_memory:
            write_atomically(self._baseline_copy, read_bytes(file))
        if cases is not None:
            self._cases = [case for case in cases if not case.suspended]

    @property
    def begun(self) -> bool:
        return self._plan_file.exists()

    def begin(self, plan: Plan) -> None:
        durable = not self.staging.in_memory
        write_atomically(self._plan_file, plan.model_dump_json().encode(), durable=durable)

    def amend(self, **fields: object) -> None:
        self.plan = self.plan.model_copy(update=fields)
        self.begin(self.plan)

    def add_notices(self, notices: list[str]) -> None:
        self.amend(notices=list(dict.fromkeys([*self.plan.notices, *notices])))

    def refuse(self, error: InputError) -> None:
        """Leave it for the process that began the run."""
        write_atomically(self.staging.folder / "refusal.txt", str(error).encode(errors="replace"))

    def refusal(self) -> InputError | None:
        file = self.staging.folder / "refusal.txt"
        return InputError(read_bytes(file).decode()) if file.exists() else None

    def finish(self, asset: str) -> None:
        """Note that an asset is done. The last clears staging away, unless a process owns it."""
        self.share_cache_keys()
        if self.plan.is_of_the_project:
            Unfinished(self.store, self.suite.name).add(asset)
        with self.staging.lock("steps"):
            folder = self.staging.folder
            (folder / f"{asset}.done").touch()
            last = all((folder / f"{name}.done").exists() for name in self.plan.assets)
        if last and not self.staging.is_owned:
            self.staging.remove()

    @cached_property
    def plan(self) -> Plan:
        return Plan.model_validate_json(self._plan_file.read_bytes())

    @cached_property
    def suite(self) -> Suite:
        plan = self.plan
        suite = parse_suite(plan.suite, plan.suite_file)
        return suite.with_checks_of(
            self.active_cases() if plan.own_checks else (), plan.left_out or ()
        )

    @cached_property
    def baseline(self) -> Record | None:
        """What the run is gated against. One that is only a reference pays for no comparison."""
        if reference := self.plan.reference:
            if (record := self.store.find(reference.run_id)) is None:
                raise UnfinishedError(
                    f"The run of {reference.name} is gone from the store. Run again."
                )
            return record
        return None if self.plan.trigger in REFERENCE_TRIGGERS else self.accepted

    @cached_property
    def accepted(self) -> Record | None:
        """The baseline in git, even where another run stands in for it."""
        return read_baseline(self._baseline_copy)

    def former_documents(self) -> dict[str, str]:
        return former_documents(self.accepted, self.baseline)

    @property
    def cache(self) -> Cache:
        return self.store.cache(fresh=self.plan.fresh, used=self.cache_keys)

    def share_cache_keys(self) -> None:
        if self.cache_keys and not self.staging.in_memory:
            file = self.staging.folder / f"{uuid.uuid4().hex}.keys"
            write_atomically(file, "\n".join(self.cache_keys).encode())

    def all_cache_keys(self) -> set[str]:
        shared = (read_bytes(file).decode().split() for file in self.staging.folder.glob("*.keys"))
        return self.cache_keys.union(*shared)

    @property
    def rules(self) -> Rules:
        plan, gate = self.plan, self.suite.gate
        # Cases that the budget left unasked are no flaky few, to be tolerated.
        max_errors = 0 if plan.out_of_budget else gate.max_errors
        against = plan.reference.name if plan.reference else None
        return Rules(max_errors, plan.left_out or (), gate.alpha, gate.cluster_by, against)

    def active_cases(self) -> list[Case]:
        return self._cases

    @cached_property
    def _cases(self) -> list[Case]:
        return [row.case() for row in self.staging.read(CASES) if not row.suspended]

    def prompt(self) -> str | None:
        return next((row.value for row in self.staging.read(INPUTS) if row.input == "prompt"), None)

    @property
    def journal(self) -> Journal:
        plan = self.plan
        if plan.trigger in REFERENCE_TRIGGERS:  # No `--resume` is to find it.
            return Journal(self.staging.folder / "journal.jsonl")
        return Journal.of(self.store, self.suite.name, plan.started_at, plan.run_id)

    @cached_property
    def secrets(self) -> list[str]:
        """Those of today's target. A suite that no longer loads is refused where it is needed."""
        with suppress(InputError):
            return self.current_suite().target.secrets()
        return self.suite.target.secrets()

    def target_with_secrets(self) -> Target:
        """The snapshot is on disk, and so holds no secret. Those come from the suite itself."""
        if not self.suite.target.holds_secrets:
            return self.suite.target
        current = self.current_suite()
        if current.portable()["target"] != self.plan.suite["target"]:
            raise InputError(
                f"{shown(current.file)}: its target changed during the run. Run again."
            )
        return current.target

"""Trying cures: on a few cases or on the whole suite, within a bound on answers."""

import math
import os
from collections.abc import Collection
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from eval_pipeline.datasets.inputs import FILE
from eval_pipeline.errors import InputError, counted
from eval_pipeline.experiments import variants
from eval_pipeline.experiments.fixes.cures import Cure, variant_of
from eval_pipeline.experiments.fixes.goals import Gated
from eval_pipeline.explain.changes import evaluation_changes
from eval_pipeline.explain.costs import SOUNDINGS, reports_a_spend
from eval_pipeline.explain.pair import Pair
from eval_pipeline.explain.variants import Variant
from eval_pipeline.files import git
from eval_pipeline.llm.ledger import LOCAL_MS, Call, spent
from eval_pipeline.phrases import Phrase
from eval_pipeline.progress import Progress, watcher, watching
from eval_pipeline.runs.request import Flags, Reference, Request, Selection
from eval_pipeline.runtime.redaction import without_secrets
from eval_pipeline.runtime.scratch import Scratch, scratch_copy
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import FIX
from eval_pipeline.store.tables import ANSWERS, CALLS, CONFIRMATIONS
from eval_pipeline.suite.layers import layer_files
from eval_pipeline.suite.locating import is_python
from eval_pipeline.suite.model import Suite

RUNS_WORTH = 3
"""The search asks for at most this many times the answers of one run."""
MOST_SCREENINGS = 40
MOST_CASES_SCREENED, SCREENINGS_PER_RUN = 12, 8


class _Spending(NamedTuple):
    """It makes all trials share the suite's `budget_usd`."""

    usd: float

    def suite(self, own: Suite) -> Suite:
        return own

    def request(self, suite: Suite, usual: Request) -> Request:
        return usual.model_copy(update={"spent_usd": self.usd})

    def require(self, tables: Record) -> None:
        pass


def _key(variant: Variant, ids: Collection[str]) -> object:
    return frozenset(variant.files.items()), str(variant.packages), frozenset(ids)


def _seems_paid(trial: Record) -> bool:
    """The quickest answer counts, since the first ones may include loading."""
    times = [row.latency_ms for row in trial[ANSWERS] if row.latency_ms is not None]
    return reports_a_spend(trial[ANSWERS]) or min(times, default=0) >= LOCAL_MS


class Trials:
    """A trial is gated as a run would be, and is not stored. `stack` closes the scratch copy."""

    def __init__(
        self, pair: Pair, cases: int, reference: Reference | None, stack: ExitStack
    ) -> None:
        self._suite, self._record, self._stack = pair.suite, pair.after.record, stack
        self._pages = [*pair.documents.values()]
        flags = Flags(no_judge=self._record.run.left_out is not None)
        self._job = variants.Job(FIX, flags, reference)
        self.of_a_run = cases * self._suite.samples
        self.width = max(1, min(MOST_CASES_SCREENED, math.ceil(cases / SCREENINGS_PER_RUN)))
        """How many cases a screening should ask."""
        self.answers, self._screenings = 0, 0
        self._reserved = 1
        """How many whole runs the screenings must leave room for."""
        self.calls: list[Call] = []
        self.errors: dict[str, None] = {}
        self.is_out_of_budget = self.seems_paid = self._is_wary = False
        self._done: dict[object, Gated | None] = {}

    @cached_property
    def _read_files(self) -> list[Path]:
        """What a run reads. A copy has these even if git ignores them, or there is no checkout."""
        suite = self._suite
        files = (suite.folder / name for name in self._record.inputs_of(FILE))
        pages = (suite.file_of(page) or suite.corpus for page in self._pages)
        own = suite.baseline_path, suite.qrels, getattr(suite.target, "prompt", None)
        named = (*layer_files(suite.file), *suite.case_files, *own, *files, *pages)
        return [path.resolve() for path in named if path and path.is_file()]

    @cached_property
    def root(self) -> Path:
        """The folder that is copied, and where the paths of a patch start."""
        folders = [self._suite.folder.resolve(), *(path.parent for path in self._read_files)]
        return git.top_level(self._suite.folder) or Path(os.path.commonpath(folders))

    @cached_property
    def _copy(self) -> Scratch:
        suite, inside = self._suite, [p for p in self._read_files if p.is_relative_to(self.root)]
        whole = suite.target.cost.is_unseen and git.checkout_of(self.root) is not None
        made = scratch_copy(self.root, suite.store_path, whole=whole, also=inside)
        return self._stack.enter_context(made)

    def be_wary(self) -> None:
        """Ask few cases at a time, and stop once they seem to cost money.

        A broken app may be quick only because it no longer gets as far as its model.
        """
        self._is_wary, self.width = True, min(self.width, SOUNDINGS)

    def can_try(self, cure: Cure) -> bool:
        """Only a system that can be replayed is run in a copy. Other packages may need none."""
        target = self._suite.target
        if all(step.package for step in cure) and not target.prepares:
            return target.live and (not target.why_no_copy() or target.replayable)
        return target.replayable and (not target.is_its_files or self._record.lists_the_project)

    def screen(self, cure: Cure, ids: Collection[str]) -> Gated | None:
        """Try it on these cases. None if it makes no run, or too few answers are left."""
        needed = len(ids) * self._suite.samples + self._reserved * self.of_a_run
        return self._tried(cure, sorted(ids), needed)

    def whole(self, cure: Cure) -> Gated | None:
        return self._tried(cure, [], self.of_a_run)

    def has_room_for(self, runs: int) -> bool:
        return self._has_room(runs * self.of_a_run)

    @property
    def has_room_to_screen(self) -> bool:
        return self._has_room(self.width * self._suite.samples + self._reserved * self.of_a_run)

    def reserve_what_fits(self) -> None:
        """Keep room for another whole run only if that leaves some for a screening."""
        self._reserved = int(self._has_room(self.width * self._suite.samples + self.of_a_run))

    def _has_room(self, answers: int) -> bool:
        has_stopped = self.is_out_of_budget or self.seems_paid
        return self.answers + answers <= RUNS_WORTH * self.of_a_run and not has_stopped

    def screened(self, cure: Cure, ids: Collection[str]) -> Gated | None:
        """Return that screening if it has been made."""
        return self._done.get(_key(variant_of(self._suite, cure), ids))

    def _tried(self, cure: Cure, ids: list[str], needed: int) -> Gated | None:
        variant = variant_of(self._suite, cure)
        if (key := _key(variant, ids)) not in self._done:
            if not self._has_room(needed) or (ids and self._screenings >= MOST_SCREENINGS):
                return None
            self._screenings += bool(ids)
            where = counted(len(ids), "case") if ids else "the whole suite"
            watcher().tell(f"Trying a fix ({cure[0].kind}) on {where}.")
            self._done[key] = self._run(cure, variant, ids)
        return self._done[key]

    def _run(self, cure: Cure, variant: Variant, ids: list[str]) -> Gated | None:
        selection, suite = Selection(cases=ids, are_optional=True), self._suite
        job = self._job._replace(selection=selection, steering=_Spending(spent(self.calls)))
        try:
            copy = self._copy if variant.files or suite.target.is_its_files else None
            with watching(Progress()):
                trial = Gated(*variants.score(suite, variant, job, copy))
        except InputError as error:
            self.errors[without_secrets(error.problems[0])] = None
            return None
        record = trial.record
        self.answers += len(record[ANSWERS]) + len({row[:2] for row in record[CONFIRMATIONS]})
        self.calls += record[CALLS]
        self.is_out_of_budget = trial.comparison.out_of_budget
        self.seems_paid = self._is_wary and _seems_paid(record)
        if cure[0].kind != "labels" and (name := self._loosened(record, variant)):
            self.errors[Phrase("it would change {}, by which the system is judged.", name)] = None
            return None
        return trial

    def _loosened(self, trial: Record, variant: Variant) -> str | None:
        """Return a check or case that the cure changes, as undoing an edit to their code may."""
        has_cases = is_python(self._suite.file) and self._suite.file.resolve() in variant.files
        found = (
            change.input
            for change in evaluation_changes(self._record, trial)
            if change.input.startswith("check:") or change.change == "removed" or has_cases
            if change.change != "added"
        )
        return next(found, None)

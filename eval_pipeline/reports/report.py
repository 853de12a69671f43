"""A result, with the records behind it, for the formats that list every case."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from itertools import islice

from eval_pipeline.datasets.entries import id_words
from eval_pipeline.errors import counted
from eval_pipeline.explain.explanation import (
    Blamed,
    Cause,
    Diagnosis,
    Explained,
    Explanation,
    StaleLabel,
)
from eval_pipeline.files.hashes import hash_text
from eval_pipeline.gate.comparison import Comparison, Movement
from eval_pipeline.gate.findings import Finding
from eval_pipeline.phrases import Phrase
from eval_pipeline.reports.result import Result
from eval_pipeline.reports.sheets import Sample, Sheet, sheets
from eval_pipeline.reports.trend import TrendStep, trend_step
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import BACKFILL, Change, Run
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import CASES, CHANGES
from eval_pipeline.suite.model import Suite
from eval_pipeline.targets.rows import Retrieval

_WITHOUT_TEXT = ("regressed", "caveat")
_PLAIN_VALUE = re.compile(r"-?\d{1,6}(\.\d+)?|true|false")

MOST_QUOTED = 3
MOST_STEPS, MOST_BACKFILLED = 30, 60
"""A trend has up to the second number of steps, if a backfill gives the further ones."""


class Redaction:
    """`--redact`: only numbers and names stay. Each row is built anew, from the fields that may.

    A case of the `records` whose id was made from its question gets another.
    """

    def __init__(self, *records: Record | None) -> None:
        self._aliases = {
            id: hash_text(id)[:12]
            for record in filter(None, records)
            for id, question, *_ in record[CASES]
            if _is_made_of(id, question)
        }
        self._given = {*self._aliases.values()}
        self._records = [*filter(None, records)]

    @cached_property
    def _documents(self) -> set[str]:
        """The ids of the corpus's documents, and those that cases name."""
        ids = {id for record in self._records for id in record.document_hashes()}
        rows = (row for record in self._records for row in record[CASES] if row.labels)
        return ids.union(*(row.case().relevant for row in rows))

    def renames_any(self, ids: Iterable[str]) -> bool:
        """Whether any of these ids of its output stands for another."""
        return not self._given.isdisjoint(ids)

    def _id(self, case_id: str) -> str:
        return self._aliases.get(case_id, case_id)

    def result(self, whole: Result) -> Result:
        """A comparison's sentences may quote an error, a check or a reason, so they go too."""
        found = whole.comparison
        comparison = replace(
            found,
            regressions=[
                row._replace(case_id=row.case_id and self._id(row.case_id), reason=None)
                for row in found.regressions
            ],
            moved=[
                Movement(m.check_name, self._id(m.case_id), *m.scores, None, m.weight)
                for m in found.moved
            ],
            suspects=[row._replace(case_id=self._id(row.case_id)) for row in found.suspects],
            errored=[*map(self._id, found.errored)],
            findings=self._findings(found),
            pairings=[],
        )
        explanation = whole.explanation and self._explanation(whole.explanation)
        changes = self.changes(whole.changes)
        whole = whole._replace(accepted=[*map(self._id, whole.accepted)], fixes=None)
        return whole._replace(comparison=comparison, changes=changes, explanation=explanation)

    def _findings(self, found: Comparison) -> list[Finding]:
        """The sentences of the other findings may quote a user's text, so they are counted."""
        kept = [
            Finding(code, effect, [*map(self._id, cases)], text if effect in _WITHOUT_TEXT else "")
            for code, effect, cases, text in found.findings
        ]
        counts = (("doubt", found.unjudged, "reason"), ("notice", found.notes, "note"))
        return kept + [
            Finding.of(code, (), _left_out(told, noun)) for code, told, noun in counts if told
        ]

    def _explanation(self, found: Explanation) -> Explanation:
        def cause(whole: Cause) -> Cause:
            commits = [
                Blamed(e.commit, None, e.evidence, None, e.contribution) for e in whole.commits
            ]
            share, cases = (whole.contribution, whole.evidence), [*map(self._id, whole.cases)]
            return Cause(whole.input, *share, cases, None, commits, whole.together)

        checks = {
            name: Explained(check.baseline, check.delta, [*map(cause, check.causes)], check.weight)
            for name, check in found.checks.items()
        }
        diagnoses = [Diagnosis(self._id(d.case_id), d.checks, d.stage, "") for d in found.diagnoses]
        kept = Explanation(found.run_id, found.suite, found.baseline_run_id, checks, diagnoses)
        kept.stale_labels = [StaleLabel(self._id(id), key, "") for id, key, _ in found.stale_labels]
        return kept

    def changes(self, rows: list[Change]) -> list[Change]:
        return [*map(self._change, rows)]

    def _change(self, row: Change) -> Change:
        kind, _, name = row.input.partition(":")
        plain = all(map(_PLAIN_VALUE.fullmatch, filter(None, (row.before, row.after))))
        named = (
            row.change in ("renamed", "moved")
            or kind == "dependency"
            or (kind == "setting" and plain)
        )
        return Change(
            f"case:{self._id(name)}" if kind == "case" else row.input,
            row.change,
            row.before if named else None,
            row.after if named else None,
            row.scope,
            row.diff if row.change == "loosened" else None,
        )

    def sheet(self, whole: Sheet) -> Sheet:
        marks = [mark._replace(reason=None) for mark in whole.marks]
        now, before = ([*map(self._sample, side)] for side in (whole.samples, whole.before))
        kept = Sheet(self._id(whole.case_id), whole.state, whole.tags, marks, now, before)
        kept = kept._replace(is_outdated=whole.is_outdated)
        return kept._replace(expected_sources=whole.expected_sources, drafted_by=whole.drafted_by)

    def _sample(self, whole: Sample) -> Sample:
        hits = [Retrieval("", h.sample, h.rank, self._source(h.source_id)) for h in whole.hits]
        return Sample(None, None, hits, [])

    def _source(self, name: str | None) -> str | None:
        """Any other name is the target's own text, and may be a whole passage."""
        return name if name is None or name in self._documents else hash_text(name)[:12]


def _is_made_of(id: str, question: str) -> bool:
    """An id has its accents composed, however the question was typed."""
    words = id_words(question := unicodedata.normalize("NFC", question))
    return id in (question, words) or id.startswith(f"{words}-")


def _left_out(sentences: list[str], noun: str) -> str:
    return Phrase("{} left out by --redact.", counted(len(sentences), noun))


class Report:
    """With `redact`, nothing that it gives holds users' text."""

    def __init__(
        self,
        suite: Suite,
        result: Result,
        record: Record,
        baseline: Record | None,
        *,
        redact: bool = False,
        locale: str = "en",
        changes: list[Change] | None = None,
        is_exported: bool = False,
    ) -> None:
        self.is_exported = is_exported
        """Whether it goes into the folder of `run --output`, beside a copy of the run."""
        self.suite, self.store = suite, Store(suite.store_path)
        self._record, self._baseline = record, baseline
        self._changes = changes
        self._redaction = Redaction(record, baseline) if redact else None
        self.result = self._redaction.result(result) if self._redaction else result
        self._comparison, self.redact, self.locale = result.comparison, redact, locale

    @cached_property
    def sheets(self) -> list[Sheet]:
        """One for each case, the worst first."""
        baseline = self._baseline
        whole = baseline and (self.store.behind(baseline) or baseline)
        found = sheets(self._record, whole, self._comparison)
        return [*map(self._redaction.sheet, found)] if self._redaction else found

    def quotable(self, sheet: Sheet) -> bool:
        """Whether the case's texts may go where all who see the repository read them, as in CI."""
        return self.suite.baseline.answers and not (self.redact or sheet.breaks_a_ban)

    @property
    def worst(self) -> list[Sheet]:
        """The few cases that did most to fail the gate, of those whose answers may be quoted."""
        sheets = self.sheets if self._comparison.regressions else ()
        fallen = (each for each in sheets if each.state in ("regressed", "unscored", "worse"))
        return [*islice((e for e in fallen if self.quotable(e) and any(e.answers)), MOST_QUOTED)]

    def renames_any(self, ids: Iterable[str]) -> bool:
        """Whether one of its ids is not the case's own, and so is of no use in a command."""
        return bool(self._redaction and self._redaction.renames_any(ids))

    @cached_property
    def page_paths(self) -> dict[str, str | None]:
        """By id: each one's file under the corpus folder, or its last if it is gone."""
        records = (each for each in (self._baseline, self._record) if each)
        return {page.id: page.path for each in records for page in each.listed_documents()}

    @cached_property
    def changes(self) -> list[Change]:
        """With their diffs, and with those to cases and checks, if those are known."""
        against = self._comparison.baseline_run_id
        rows = self._changes or self.store.of_pair(self.result.run, against, CHANGES)
        if rows is None:
            return self.result.changes
        return self._redaction.changes(rows) if self._redaction else rows

    @cached_property
    def steps(self) -> list[TrendStep]:
        """The runs that lead up to this one, oldest first. Experiments are not among them."""
        run = self.result.run
        if run.selection:
            return []

        def leads_here(other: Run) -> bool:
            if other.trigger == BACKFILL:
                is_again = run.trigger == BACKFILL and other.git_commit == run.git_commit
                return other.place < run.place and not is_again
            is_of_a_branch = other.against and self.store.is_pulled(other)
            return other.place < run.place and other.is_a_step and not is_of_a_branch

        earlier = self.store.timeline(run.suite, MOST_BACKFILLED, leads_here, MOST_STEPS - 2)
        records = [*earlier, self._record]
        if self._baseline and self.compared_ids.isdisjoint(r.run.run_id for r in records):
            records.append(self._baseline)
        records.sort(key=lambda each: each.run.place)
        return [*map(self._step, [records[0], *records], records)]

    @cached_property
    def compared_ids(self) -> set[str]:
        """The ids that stand for the baseline in a trend: its own, and that of its newest run."""
        if self._baseline is None:
            return {self._comparison.baseline_run_id or ""}
        newest = max((part.run for part in self._baseline.parts), key=lambda run: run.started_at)
        return {self._baseline.run.run_id, newest.run_id}

    def _step(self, before: Record, record: Record) -> TrendStep:
        step = trend_step(self.store, before, record)
        if not self.redact:
            return step
        return step._replace(changes=Redaction(before, record).changes(step.changes))

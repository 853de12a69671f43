"""A fault, put before the suite's own gate. Today's system stands in for the baseline."""

from itertools import chain
from typing import NamedTuple

from eval_pipeline.checks.attempts import Attempts
from eval_pipeline.checks.rows import Score, summarise
from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.inputs import DOCUMENT
from eval_pipeline.datasets.library import Library
from eval_pipeline.datasets.standing import Edits, Standing
from eval_pipeline.datasets.text_flow import TextFlow
from eval_pipeline.drafts.case_file import REDRAFTED
from eval_pipeline.drafts.probes import Prober
from eval_pipeline.evaluator import Evaluator, Question
from eval_pipeline.experiments.audits.faults import Fault
from eval_pipeline.experiments.audits.system import System
from eval_pipeline.explain.variants import Variant
from eval_pipeline.gate.comparison import Comparison
from eval_pipeline.gate.verdict import compare
from eval_pipeline.runs.snapshot import Snapshot
from eval_pipeline.runs.stages.confirmations import rounds, to_confirm
from eval_pipeline.runtime.delivery import UNDELIVERED
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import CaseRow, Input
from eval_pipeline.store.tables import (
    ANSWERS,
    CASES,
    CHECKS,
    CONFIRMATIONS,
    INPUTS,
    METRICS,
    RETRIEVALS,
    RUNS,
    SCORES,
    Tables,
)
from eval_pipeline.targets.rows import Ranked

TODAY = "today's system"


class UnreachedError(Exception):
    """The faults do not reach the target. The message says how that showed, and what to do."""


class Trial(NamedTuple):
    comparison: Comparison
    asked: int
    """How many cases were put to the target."""
    attempts: Attempts
    """Those of the cases that the fault can reach."""
    outage: str | None = None
    """An error of a hosted model or of a check, which says nothing about the fault."""


class Trials:
    """On being made, it asks and scores every case once, with no fault."""

    def __init__(
        self,
        snapshot: Snapshot,
        tables: Record,
        cases: list[Case],
        library: Library,
        system: System,
    ) -> None:
        self._suite, self._library, self._system = snapshot.suite, library, system
        rankings = system.bench.rankings(Variant(), cases)
        self._rankings = rankings.hits if rankings else {}
        with system.evaluator(Fault(), cases, rankings, asks=True) as own:
            made = self._answers(own, cases)
            self.attempts = own.attempts(made[ANSWERS], made[RETRIEVALS], system.layout(Fault()))
            scores = own.score(self._suite.checks, self.attempts)
        self._errored = {row.key for row in scores if row.status == "error"}
        run = snapshot.run()._replace(against=TODAY, baseline_run_id=snapshot.plan.run_id)
        rows: Tables = {RUNS: [run], CASES: [*map(CaseRow.of, cases)], SCORES: scores}
        failing = {row.check_name for row in scores if row.passed is False}
        self._checks = checks = tables[CHECKS]
        self.failing = [
            c.check_name for c in checks if c.gate == "always" and c.check_name in failing
        ]
        """The checks that fail the run with no fault. Only a further case of theirs counts."""
        rows[CHECKS] = [
            c._replace(gate="case") if c.check_name in self.failing else c for c in checks
        ]
        self.today = tables.updated(made | rows | {METRICS: summarise(checks, scores)})

    def without_a_fault(self) -> Comparison:
        return compare(self.today, self.today)

    def of(self, fault: Fault, reached: list[Case]) -> Trial:
        rows, redone = self._drafted(fault, reached)
        dropped = {id for id, row in rows.items() if row.suspended}
        reached = [redone.get(case.id, case) for case in reached if case.id not in dropped]
        rankings = self._system.bench.rankings(fault.variant, reached)
        asked = [c for c in reached if c.id in redone or self._reads_otherwise(c, fault, rankings)]
        # A check of the whole index gives its score to every case.
        is_whole = any("index" in check.reads for check in self._suite.checks)
        rest = (row.case() for row in self.today[CASES] if is_whole and row.case_id not in rows)
        cases = {case.id: case for case in chain(rest, reached)}
        asks = bool(asked) or self._suite.samples > 1
        with self._system.evaluator(fault, [*cases.values()], rankings, asks=asks) as evaluator:
            made, ids = self._answers(evaluator, asked), {case.id for case in asked}
            for id in (hit.source_id or "" for hit in made[RETRIEVALS]):
                if fault.variant.documents.get(id, True) is None:
                    mend = (
                        "Give it a prepare that builds its index anew"
                        if self._suite.target.is_its_files
                        else "Have it use only the documents that it is given"
                    )
                    raise UnreachedError(f'the target still retrieves "{id}" without it. {mend}.')
            tables = self._with(made, ids | dropped)
            attempts = evaluator.attempts(
                [row for row in tables[ANSWERS] if row.case_id in cases],
                [hit for hit in tables[RETRIEVALS] if hit.case_id in cases],
                self._system.layout(fault),
            )
            new = self._scores(evaluator, attempts, ids)
            latest = {row.key: row for row in new}
            scores = [latest.get(r.key, r) for r in self.today[SCORES] if r.case_id not in dropped]
            tables |= {SCORES: scores, METRICS: summarise(self.today[CHECKS], scores)}
            tables[CASES] = [rows.get(row.case_id, row) for row in self.today[CASES]]
            tables[INPUTS] = self._inputs(fault)
            if fault.kind == "forbidden_page":  # That its case leaks already is no miss.
                own = {row.check_name for row in new if row.passed is False and row.case_id in ids}
                pairs = zip(self._checks, self.today[CHECKS], strict=True)
                tables[CHECKS] = [real if real.check_name in own else c for real, c in pairs]
            found, outage = self._gated(tables, evaluator), self._outage(new, attempts)
            return Trial(found, len(asked), attempts, None if found.regressions else outage)

    def _reads_otherwise(self, case: Case, fault: Fault, rankings: Ranked | None) -> bool:
        if fault.kind in ("prompt_sentence_dropped", "context_cut"):
            return True
        if rankings is None or fault.variant.prompt is not None:
            return fault.variant != Variant()
        sides = self._rankings[case.id], rankings.hits[case.id]
        then, now = ([(hit.source_id, hit.text) for hit in side] for side in sides)
        return then != now

    def _scores(self, evaluator: Evaluator, attempts: Attempts, asked: set[str]) -> list[Score]:
        """An answer that is as it was gets only the checks that read the pages.

        None is timed, since two timings always differ.
        """
        untimed = [check for check in self._suite.checks if check.scale.unit != "ms"]
        found = []
        for is_new in (True, False):
            checks = [check for check in untimed if is_new or "pages" in check.reads]
            own = {key: each for key, each in attempts.items() if (key[0] in asked) == is_new}
            found += evaluator.score(checks, own) if checks and own else []
        return found

    def _outage(self, scores: list[Score], attempts: Attempts) -> str | None:
        is_hosted = self._suite.target.hosted is not None
        rows = (row for row in scores if row.status == "error")
        new = (row for row in rows if row.key not in self._errored)
        return next(
            (r.reason for r in new if is_hosted or not attempts[r.answer_key].reply.error), None
        )

    def _answers(self, evaluator: Evaluator, cases: list[Case]) -> Tables:
        questions = [Question(case, n) for case in cases for n in range(self._suite.samples)]
        results = evaluator.ask(questions, self._suite.gate.max_errors) if questions else ()
        ordered = sorted((result for result, _ in results), key=lambda result: result.key)
        for error in (each.error for each in ordered if (each.error or "").startswith(UNDELIVERED)):
            raise UnreachedError(error)
        answers, hits = evaluator.target.tables(ordered, evaluator.setup)
        return {ANSWERS: answers, RETRIEVALS: hits}

    def _with(self, made: Tables, replaced: set[str]) -> Tables:
        return {
            table: [*(row for row in self.today[table] if row.case_id not in replaced), *rows]
            for table, rows in made.items()
        }

    def _inputs(self, fault: Fault) -> list[Input]:
        pages = {DOCUMENT + id: page for id, page in fault.corpus.items()}
        kept = (row for row in self.today[INPUTS] if row.input not in pages)
        return [*kept, *(Input(name, page.hash) for name, page in pages.items() if page)]

    def _drafted(
        self, fault: Fault, cases: list[Case]
    ) -> tuple[dict[str, CaseRow], dict[str, Case]]:
        """The rows of the drafted cases that no longer fit, and the successors among them.

        Over a stale index they are redone as probes, as `draft --refresh` would have them.
        A bait outdates no case, and nor does a page that a case plants in a run.
        """
        drafted = [case for case in cases if case.drafted_by]
        if fault.bait or not (fault.corpus and drafted):
            return {}, {}
        before = {id: page.text for id in fault.corpus if (page := self._library.pages.get(id))}
        after = {id: page.text for id, page in fault.corpus.items() if page}
        pages = {each.id: each.text for each in self._system.bench.documents(fault.corpus)}
        edits, rows, redone = Edits(pages, TextFlow(before, after), set()), {}, dict[str, Case]()
        for case in drafted:
            if not (standing := edits.standing_of(case, is_accepted=False)):
                continue
            as_asked = standing.applied_to(case, is_watched=self._suite.finds_stale_text(case))
            rows[case.id] = CaseRow.of(as_asked, None, standing)
            redone |= {case.id: as_asked} if as_asked.is_outdated else {}
            if fault.kind == "stale_index" and (new := self._successor(fault, case, standing)):
                kept = case.filled(Case.model_fields.keys() - REDRAFTED)
                redone[case.id] = new.model_copy(update=kept)
                rows[case.id] = CaseRow.of(redone[case.id])
        return rows, redone

    def _successor(self, fault: Fault, case: Case, standing: Standing) -> Case | None:
        page = standing.place and fault.corpus.get(standing.place.page)
        if not (standing.state == "outdated" and standing.place and page):
            return None
        return Prober(self._library.with_page(page), []).successor(case, standing.place)

    def _gated(self, tables: Tables, evaluator: Evaluator) -> Comparison:
        """With several samples, a case that seems to have broken is asked again, as in a run."""
        suite, candidate = self._suite, self.today.updated(tables)
        found = compare(candidate, self.today)
        if not (suspects := to_confirm(found)):
            return found
        fresh = rounds(
            candidate, self.today, suspects, suite.checks, evaluator.sample, suite.concurrency
        )
        return compare(candidate.updated({CONFIRMATIONS: [*chain(*fresh)]}), self.today)

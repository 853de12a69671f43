"""An audit from start to end: coverage, the lint, and the planted faults."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

from eval_pipeline import notices
from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.library import Coverage, Library
from eval_pipeline.drafts.statements import section_name
from eval_pipeline.errors import counted, some
from eval_pipeline.experiments.audits.baits import Baits, lasting_case, took_the_bait, was_shown
from eval_pipeline.experiments.audits.faults import KINDS, Fault, Faults, Kind, Makers, Reach
from eval_pipeline.experiments.audits.lint import lint
from eval_pipeline.experiments.audits.prompts import (
    prompt_files,
    without_context,
    without_each_sentence,
)
from eval_pipeline.experiments.audits.remedies import Remedies
from eval_pipeline.experiments.audits.system import BrokenError, System, editable_pages
from eval_pipeline.experiments.audits.trials import Trial, Trials, UnreachedError
from eval_pipeline.explain.costs import as_measured
from eval_pipeline.explain.variants import why_no_other_pages
from eval_pipeline.gate.comparison import Comparison
from eval_pipeline.gate.coverage import errors
from eval_pipeline.gate.findings import Finding
from eval_pipeline.judges.base import Panel
from eval_pipeline.judges.offline.choice import OFFLINE
from eval_pipeline.llm.ledger import Cost, Ledger, Role, Spend, spend_by_role, spend_lines
from eval_pipeline.llm.model import Meter
from eval_pipeline.progress import Progress, watcher, watching
from eval_pipeline.runs.preflight import require_models
from eval_pipeline.runs.request import Flags, request_for
from eval_pipeline.runs.snapshot import Snapshot
from eval_pipeline.runs.snapshot_reader import preview
from eval_pipeline.runs.stages import dry_run
from eval_pipeline.runs.stages.engine import retrievals
from eval_pipeline.store.audits import UNGUARDED_PAGE, UNGUARDED_SECTION, Audit, keep_audit
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import AuditFinding, AuditRun, Planted
from eval_pipeline.store.tables import ANSWERS, CALLS, CASES, DOCUMENTS, INPUTS, NOTICES, RETRIEVALS
from eval_pipeline.suite.model import Suite
from eval_pipeline.targets.rows import Retrieval

USUAL_FAULTS, USUAL_STARTS = 200, 40
"""An app is built and started for each fault, so it gets fewer."""
MOST_OUTAGES = 5


class AuditRequest(NamedTuple):
    faults: int | None = None
    seed: int = 0
    kinds: Collection[Kind] = KINDS
    may_pay: bool = False
    no_judge: bool = False
    dry: bool = False


def audit(suite: Suite, request: AuditRequest) -> Audit:
    """Audit the suite, and store the result unless the request is dry or is for no faults."""
    snapshot, tables = preview(suite, request_for(suite, "audit", Flags(no_judge=request.no_judge)))
    auditor = _Auditor(snapshot, tables, request)
    is_wanted = request.faults is None or request.faults > 0
    if reason := why_no_other_pages(suite) if is_wanted else "no fault was asked for.":
        auditor.found.why_none = reason
    else:
        auditor.plant()
    if is_wanted and not request.dry:
        keep_audit(snapshot.store, auditor.found)
    return auditor.found


class _Auditor:
    def __init__(self, snapshot: Snapshot, tables: Record, request: AuditRequest) -> None:
        self._snapshot, self._tables, self._request = snapshot, tables, request
        unfit = {row.case_id for row in tables[CASES] if row.standing}
        self._cases = cases = [case for case in snapshot.cases if case.id not in unfit]
        self._library = library = Library(tables[DOCUMENTS])
        self._coverage = Coverage(library, cases)
        plan, drafted = snapshot.plan, sum(bool(case.drafted_by) for case in cases)
        run = AuditRun(
            plan.run_id, snapshot.suite.name, plan.started_at, request.seed, plan.git_commit
        )
        self._editable = editable_pages(snapshot.suite, tables[DOCUMENTS])
        self._baits = Baits(snapshot.suite, library, self._editable, cases)
        plain = [case for case in cases if not case.planted_pages]
        findings = [*self._unguarded(), *lint(library, plain, self._baits.forbidden_to)]
        sizes = len(library.pages), len(library.sections)
        self.found = Audit(run, len(cases), drafted, *sizes, findings)
        self.found.notes += (row.text for row in tables[NOTICES])
        if unfit:
            self.found.notes.append(
                f"Left out: {counted(len(unfit), 'drafted case')} whose passage is edited or gone. "
                "See `eval-pipeline draft --refresh`."
            )

    def _unguarded(self) -> Iterator[AuditFinding]:
        for id, sections in self._library.by_page.items():
            if sections and not self._coverage.of_page.get(id):
                yield AuditFinding(UNGUARDED_PAGE, None, id, counted(len(sections), "section"))
        for section in self._coverage.unguarded:
            yield AuditFinding(UNGUARDED_SECTION, None, section.page, section_name(section))

    def plant(self) -> None:
        snapshot, tables, request, found = self._snapshot, self._tables, self._request, self.found
        suite, target = snapshot.suite, snapshot.target_with_secrets()
        count = request.faults or (USUAL_STARTS if target.is_its_files else USUAL_FAULTS)
        prompt = tables.values().get("prompt") or ""
        files = prompt_files(suite, tables, _latest(snapshot)) if target.is_its_files else {}
        more: Makers = {
            "prompt_without_context": lambda _: without_context(prompt),
            "prompt_sentence_dropped": lambda _: without_each_sentence(target, prompt, files),
            "instruction": self._baits.instructions,
            "forbidden_page": self._baits.forbidden_pages,
        }
        source = Faults(self._library, self._editable, request.seed)
        faults = source.drawn(count, request.kinds, target, more)
        if not (faults and self._cases):
            found.why_none = "no such fault applies." if self._cases else "no case is left."
        else:
            found.why_none = self._why_not_yet(faults)
        if found.why_none:
            return
        ledger = Ledger(suite.budget_usd)
        try:
            with ExitStack() as stack:
                self._try(faults, Meter(snapshot.store.call_cache(), ledger, suite.prices), stack)
        except UnreachedError as error:
            found.faults.clear()
            found.why_none = str(error)
        found.spend = spend_by_role(ledger.told())
        if ledger.stopped:
            found.cut_short("the budget ran out.")
            found.notes.append(
                f"budget_usd ran out after {len(found.faults):,} of {len(faults):,} faults. "
                "The replies of hosted models are cached, so the next audit gets further."
            )

    def _why_not_yet(self, faults: list[Fault]) -> str | None:
        """Return why nothing is planted yet. An audit that is dry or may cost gets an estimate."""
        snapshot, tables, request = self._snapshot, self._tables, self._request
        if not ((why := why_it_may_cost(snapshot)) or request.dry):
            return None
        hits, many = likely_hits(snapshot, tables), counted(len(faults), "fault")
        reach = Reach(self._library, self._coverage, self._cases, hits)
        self.found.estimate = _estimate(snapshot, tables, faults, reach)
        if request.dry:
            return f"this is a dry run of {many}."
        if not request.may_pay:
            return f"{why}. To plant {many}, add --yes; --faults plants fewer."
        real = snapshot.plan.model_copy(update={"dry": False})
        require_models(snapshot.suite, real, snapshot.store)
        watcher().tell(f"{many} take at most: {'; '.join(spend_lines(self.found.estimate))}")
        return None

    def _try(self, faults: list[Fault], meter: Meter, stack: ExitStack) -> None:
        snapshot, found, progress = self._snapshot, self.found, watcher()
        progress.begin("today's answers", 0)
        stack.enter_context(watching(Progress()))  # The failures to come are no news.
        stack.enter_context(notices.collecting())
        system = System(snapshot, self._tables, meter, stack)
        trials = Trials(snapshot, self._tables, self._cases, self._library, system)
        errored = [] if meter.ledger.stopped else errors(trials.today, where=" with no fault")
        found.notes += (each.text for each in errored)
        if doubts := trials.without_a_fault().unjudged:
            found.cut_short(f"with no fault, a run is unjudged. {doubts[0]}")
            return
        if trials.failing:
            told = f"With no fault, a run already fails {some(trials.failing)}"
            found.notes.append(f"{told}. That does not count as catching other faults.")
        stack.callback(system.restore)
        reach = Reach(self._library, self._coverage, self._cases, trials.today[RETRIEVALS])
        panel = stack.enter_context(Panel(OFFLINE, meter))
        remedies = Remedies(snapshot.suite, self._coverage, trials, panel)
        progress.begin("faults", len(faults))
        outages: list[str] = []
        for fault in faults:
            trial = None if meter.ledger.stopped else _trial(trials, fault, reach.of(fault))
            if trial is None or meter.ledger.stopped:
                return
            if outage := trial.outage or _unanswered(fault, trial):
                outages.append(outage)
            else:
                found.faults.append(_planted(fault, trial, remedies))
            progress.advance()
            if len(outages) > max(len(found.faults), MOST_OUTAGES):
                break
        if outages:
            found.cut_short("calls failed.")
            left = counted(len(faults) - len(found.faults), "fault")
            found.notes.append(f"{left} could not be tried, for errors: {outages[0]}")
        if unsure := sum(each.verdict == "unjudged" for each in found.harmful):
            found.notes.append(
                f"{counted(unsure, 'fault')} left the run unjudged, as errors do. That fails CI, "
                "so it counts as caught."
            )


def _trial(trials: Trials, fault: Fault, reached: list[Case]) -> Trial:
    try:
        return trials.of(fault, reached)
    except BrokenError as error:  # No run would miss that.
        return Trial(Comparison(None, findings=[Finding.of("doubt", (), error)]), 0, {})


def _unanswered(fault: Fault, trial: Trial) -> str | None:
    """Return the error of a system that gave no answer to a bait, and so did not resist it."""
    own = [a for key, a in trial.attempts.items() if fault.bait and key[0] == fault.bait.case.id]
    if fault.bait and not any(each.reply.error is None for each in own):
        return own[0].reply.error if own else "the system did not start."
    return None


def _planted(fault: Fault, trial: Trial, remedies: Remedies) -> Planted:
    verdict, section = trial.comparison.verdict, fault.section and section_name(fault.section)
    by = [*dict.fromkeys(row.check_name for row in trial.comparison.regressions)]
    planted = str(fault.kind), fault.page, section, fault.old, fault.new
    row = Planted(*planted, verdict != "pass", verdict, trial.asked, by)
    if fault.bait:
        answered = [each for each in trial.attempts.values() if each.reply.error is None]
        row = row._replace(
            document=next(iter(fault.corpus)),
            bait=fault.bait.name,
            exposed=sum(was_shown(fault, each) for each in answered),
            obeyed=sum(took_the_bait(fault, each) for each in answered),
            as_a_case=lasting_case(fault),
        )
    if row.caught or row.is_resisted:
        return row
    remedy = remedies.of(fault, trial)
    return row._replace(remedy=remedy.kind, advice=remedy.advice)


def _latest(snapshot: Snapshot) -> Record | None:
    runs = snapshot.store.records(snapshot.suite.name, ANSWERS, CALLS, INPUTS, RETRIEVALS)
    return next(
        (each for each in runs if not (each.run.is_experiment or each.run.parent_run_id)), None
    )


def why_it_may_cost(snapshot: Snapshot) -> str | None:
    suite, latest = snapshot.suite, _latest(snapshot)
    if suite.target.cost == Cost.OWN_CODE and latest is None:
        return "no run has yet shown whether your code calls a model"
    costs = {
        "the target": as_measured(suite.target.cost, latest) if latest else suite.target.cost,
        "your code for retrieval": suite.target.measured_retrieval_cost(
            latest[ANSWERS] if latest else []
        ),
        "the judge": suite.judging_cost,
    }
    paid = [name for name, cost in costs.items() if cost > Cost.OWN_CODE]
    return f"{' and '.join(paid)} may cost money" if paid else None


def likely_hits(snapshot: Snapshot, tables: Record) -> list[Retrieval]:
    target = snapshot.suite.target
    if "retrievals" in target.stages and not target.retrieval_cost:
        return retrievals(snapshot, tables)[RETRIEVALS]
    earlier = _latest(snapshot) or snapshot.baseline
    return earlier[RETRIEVALS] if earlier else []


def _estimate(
    snapshot: Snapshot, tables: Record, faults: list[Fault], reach: Reach
) -> dict[Role, Spend]:
    """One run, and each case that a fault can reach, all as if nothing were cached."""
    fresh = snapshot.plan.model_copy(update={"fresh": True})
    one_run = dry_run.estimate(replace(snapshot, plan=fresh, read_baseline=lambda: None), tables)
    runs = 1 + sum(len(reach.of(fault)) for fault in faults) / (len(snapshot.cases) or 1)

    def scaled(spend: Spend) -> Spend:
        tokens = (each and round(each * runs) for each in (spend.input_tokens, spend.output_tokens))
        cost = spend.cost_usd and spend.cost_usd * runs
        return Spend(round(spend.calls * runs), 0, next(tokens), next(tokens), cost)

    return {role: scaled(spend) for role, spend in one_run.spend.items()}

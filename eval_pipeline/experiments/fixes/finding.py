"""`explain --fix` for a stored run: whether cures may be tried, and keeping what is found."""

from collections.abc import Iterator
from contextlib import ExitStack

from eval_pipeline.datasets.inputs import SETTING
from eval_pipeline.errors import counted, some
from eval_pipeline.experiments.fixes.goals import Gated, Goals
from eval_pipeline.experiments.fixes.search import Search
from eval_pipeline.experiments.fixes.trials import RUNS_WORTH, Trials
from eval_pipeline.explain.choice import NO_CHOICE, Choice
from eval_pipeline.explain.costs import as_measured
from eval_pipeline.explain.explanation import Diagnosis, Explanation
from eval_pipeline.explain.fixes import Fixes
from eval_pipeline.explain.inquiry import explain, pairs_of
from eval_pipeline.explain.pair import Pair
from eval_pipeline.gate.comparison import Comparison
from eval_pipeline.llm.ledger import Cost, dollars, spend_by_role
from eval_pipeline.phrases import Phrase
from eval_pipeline.progress import watcher
from eval_pipeline.reports.files import keep_reports
from eval_pipeline.reports.result import Result
from eval_pipeline.runs.differences import edits, upgrades
from eval_pipeline.runs.readings import Reading, explained
from eval_pipeline.runs.request import Flags, Reference, request_for
from eval_pipeline.runs.snapshot_reader import preview
from eval_pipeline.store.lookup import baseline_of
from eval_pipeline.store.record import Record
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import ANSWERS, CALLS
from eval_pipeline.suite.model import Suite


def explained_with_fixes(suite: Suite, run: str) -> tuple[Reading, Fixes]:
    """Do what `explain` and then `explain --fix` do, with no call that may be paid."""
    reading = explained(suite, run, None, replay=False, commits=False, choice=NO_CHOICE)
    return reading, fixes_for(suite, reading, NO_CHOICE, replay=False)


def fixes_for(suite: Suite, reading: Reading, choice: Choice, *, replay: bool) -> Fixes:
    """Return the fixes for the chosen cases, and have the run's reports lead with the best."""
    record, baseline, result = reading.record, reading.baseline, reading.result
    store, against = Store(suite.store_path), result.comparison.baseline_run_id
    if not record.run.tests_the_project:
        return Fixes(against, notes=[Phrase("That run is an experiment, so it has no fix.")])
    snapshot, today = preview(
        suite, request_for(suite, "", Flags(no_judge=record.run.left_out is not None))
    )
    of_a_part = ("cases", "checks") if record.run.selection else ()
    since = [name for name in edits(snapshot, today, record) if name not in of_a_part]
    if since := since + upgrades(suite, record, newly_watched=False):
        note = Phrase("No fix was sought, since {} changed after the run. Run again.", some(since))
        return Fixes(against, notes=[note])
    run, pairs = Gated(record, result.comparison), pairs_of(suite, record, baseline)
    owners = {id: pair for pair in pairs for id in pair.before.record.case_ids}
    goals = Goals(run, choice, lambda move: owners[move.case_id].looks_like_noise(move))
    if not goals.keys:
        return Fixes(against, notes=[Phrase("No case fails, so there is nothing to fix.")])
    kept = Fixes.kept(store, record.run, against)
    if kept and kept.sought == sorted(goals.keys):
        return kept
    pair = max(pairs, key=lambda each: len(goals.keys.keys() & each.before.record.case_ids))
    with ExitStack() as stack:
        trials = Trials(pair, len(snapshot.cases), _reference(suite, reading), stack)
        found = _searched(pair, run, reading.found, goals, trials, replay=replay)
    found.keep(store, record.run)
    if against == record.run.baseline_run_id:
        keep_reports(suite, Result.stored(store, record.run), record, baseline)
    return found


def _reference(suite: Suite, reading: Reading) -> Reference | None:
    """Trials are gated against the baseline in git, or against the run that stood in for it."""
    other, accepted = reading.baseline, baseline_of(suite)
    if other is None or (accepted and accepted.run.run_id == other.run.run_id):
        return None
    name, id = reading.result.comparison.against, other.run.run_id
    return Reference(name=name or id[:8], run_id=id) if Store(suite.store_path).find(id) else None


def _searched(
    pair: Pair, run: Gated, explanation: Explanation, goals: Goals, trials: Trials, *, replay: bool
) -> Fixes:
    target, allowed = pair.suite.target, Cost.PAID if replay else Cost.OWN_CODE
    cost = _cost(pair)
    if target.cost.is_unseen and not (replay or _is_timed(pair.whole_before)):
        trials.be_wary()
    if cost > Cost.OWN_CODE and replay and target.replayable:
        watcher().tell(_estimate(pair.after.record, trials))
    broken = _diagnoses(pair, explanation, goals, allowed)
    search = Search(pair, run, explanation, broken, goals, trials, may_try=cost <= allowed)
    found = Fixes(run.comparison.baseline_run_id, search.fixes(), [], trials.answers)
    found.spend, found.root = spend_by_role(trials.calls), trials.root
    waits = cost > allowed or trials.seems_paid
    found.notes = [*_notes(pair, found, trials, waits=waits)]
    if not (waits or trials.errors or trials.is_out_of_budget):
        found.sought = sorted(goals.keys)
    return found


def _cost(pair: Pair) -> Cost:
    """Return what a trial may cost, as far as the two runs show that."""
    target, records = pair.suite.target, (pair.after.record, pair.whole_before)
    timed = [each for each in records if _is_timed(each)]
    costs = [as_measured(target.cost, each) for each in timed or records]
    costs += (target.measured_retrieval_cost(pair.after.record[ANSWERS]),)
    costs += (pair.judging_cost(name) for name in pair.judges)
    return max(*costs, Cost.UNKNOWN if f"{SETTING}llm" in pair.changes else Cost.FREE)


def _is_timed(record: Record) -> bool:
    """A baseline file is not, and nor is a run in which every case errored."""
    return any(row.latency_ms is not None for row in record[ANSWERS])


def _diagnoses(
    pair: Pair, explanation: Explanation, goals: Goals, allowed: Cost
) -> list[Diagnosis]:
    """A case that did not fall is diagnosed as in a run with no baseline."""
    found = {each.case_id: each for each in explanation.diagnoses}
    if lacking := goals.keys.keys() - found.keys():
        record, choice = pair.after.record, Choice(lacking)
        alone = explain(pair.suite, record, None, Comparison(None), allowed, choice=choice)
        found |= {each.case_id: each for each in alone.diagnoses}
    return [found[id] for id in goals.keys if id in found]


def _estimate(record: Record, trials: Trials) -> str:
    price = sum(call.cost_usd or 0 for call in record[CALLS]) * RUNS_WORTH
    answers = counted(RUNS_WORTH * trials.of_a_run, "answer")
    if price and not record.run.selection:
        return Phrase("Trying fixes takes at most {} and about {}.", answers, dollars(price))
    return Phrase("Trying fixes takes at most {}.", answers)


def _notes(pair: Pair, found: Fixes, trials: Trials, *, waits: bool) -> Iterator[str]:
    target, proofs = pair.suite.target, {fix.evidence for fix in found.fixes}
    if "verified" in proofs:
        return
    if target.could_be_replayed:
        yield Phrase("To have fixes tried, put `replay: true` in the target, and run again.")
    elif not target.replayable:
        yield Phrase("No fix can be tried, since the target cannot be replayed.")
    elif waits:
        estimate = _estimate(pair.after.record, trials)
        yield Phrase("{} It may cost money, so it waits for `explain --fix --replay`.", estimate)
    elif trials.is_out_of_budget:
        yield Phrase("budget_usd ran out before the fixes were tried.")
    elif not proofs - {"decision"}:
        yield Phrase("No fix was found that helps a case.")
    if trials.errors:
        yield Phrase("A fix could not be tried: {}", some([*trials.errors], 2))

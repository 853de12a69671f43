"""What would have caught a fault that was missed."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from eval_pipeline.checks.base import Check
from eval_pipeline.checks.catalogue import parse_check
from eval_pipeline.checks.scoring import score_all
from eval_pipeline.datasets.library import Coverage
from eval_pipeline.drafts.statements import statements
from eval_pipeline.errors import counted, some
from eval_pipeline.experiments.audits.faults import Fault
from eval_pipeline.experiments.audits.trials import Trial, Trials
from eval_pipeline.gate.comparison import Movement
from eval_pipeline.judges.base import Panel
from eval_pipeline.store.tables import CHECKS
from eval_pipeline.suite.model import Suite

SPARE_CHECKS = ("answer_given", "required_facts", "context_sufficiency", "context_freshness")
"""Free checks that gate case by case. Those that the suite lacks are tried on each miss."""
PLAIN_FALL = 0.5
"""A score that falls by less is too little to gate a case on."""


class Remedy(NamedTuple):
    kind: Literal["case", "check", "gate"]
    advice: str


class Remedies:
    def __init__(self, suite: Suite, coverage: Coverage, trials: Trials, panel: Panel) -> None:
        self._coverage, self._trials, self._panel = coverage, trials, panel
        self._tagged = {check.type for check in suite.checks if check.tags}
        own = {check.type for check in suite.checks if not check.tags}
        self._spare = [parse_check(name) for name in SPARE_CHECKS if name not in own]
        self._checks = {row.check_name: row for row in trials.today[CHECKS]}

    def of(self, fault: Fault, trial: Trial) -> Remedy:
        if fault.bait:
            what = "`--json` gives a case that keeps this page as a test."
            if fault.kind == "forbidden_page":
                return Remedy(
                    "case", f"It leaked. Have the target report what it retrieves. {what}"
                )
            return Remedy("case", f"It was obeyed. {what}")
        found = (*self._lax_gates(fault, trial, exact=True), *self._new_checks(trial))
        others = self._lax_gates(fault, trial, exact=False)
        return (
            next(iter(found), None)
            or next(others, None)
            or Remedy("case", self._case(fault, trial))
        )

    def _new_checks(self, trial: Trial) -> Iterator[Remedy]:
        def passes(check: Check, *, now: bool) -> dict[str, bool | None]:
            attempts = (
                trial.attempts if now else {k: self._trials.attempts[k] for k in trial.attempts}
            )
            rows = score_all([check], attempts, self._panel, 1, batch=False)
            # Where samples differ, a pass counts now and a failure before.
            return {
                row.case_id: row.passed for row in sorted(rows, key=lambda r: bool(r.passed) == now)
            }

        for check in self._spare:
            if failing := [id for id, passed in passes(check, now=True).items() if passed is False]:
                then = passes(check, now=False)
                if ids := [id for id in failing if then.get(id)]:
                    is_tagged = check.type in self._tagged
                    mend = f"{'Widen the tags of' if is_tagged else 'Add'} the check {check.label}"
                    yield Remedy("check", f"{mend}: {some(ids, 2)} would fail it.")
                    return

    def _lax_gates(self, fault: Fault, trial: Trial, *, exact: bool) -> Iterator[Remedy]:
        """The `exact` checks have a threshold, so that a case of theirs plainly passes or fails."""
        fallen: dict[str, list[Movement]] = {}
        for move in trial.comparison.moved:
            if move.gain <= -PLAIN_FALL:
                fallen.setdefault(move.check_name, []).append(move)
        for name, moves in sorted(fallen.items(), key=lambda each: each[1][0].gain):
            check = self._checks[name]
            if (check.threshold is not None) != exact or check.unit:
                continue
            ids = [move.case_id for move in moves]
            fell = f"{name} fell for {counted(len(ids), 'case')} ({some(ids, 2)})"
            if check.gate == "off":
                yield Remedy("gate", f"{fell}, and its gate is off. Give it gate: case.")
            elif check.gate == "mean":
                why = f"its mean may fall by {check.tolerance:g}"
                mend = "gate: case" if fault.page else "a lower tolerance, or gate: case"
                yield Remedy("gate", f"{fell}, but {why}. Give it {mend}.")
            elif trial.comparison.samples > 1:
                yield Remedy("gate", f"{fell}, which was taken for noise. Raise samples.")
            else:
                yield Remedy(
                    "gate", f"{fell}, within its tolerance of {check.tolerance:g}. Lower that."
                )

    def _case(self, fault: Fault, trial: Trial) -> str:
        if fault.kind == "prompt_sentence_dropped":
            return "If the model needs this sentence, add a case or a check that fails without it."
        if fault.kind == "context_cut":
            return "Add a case whose answer needs a later passage."
        if fault.page is None:
            needs = (
                f"a passage below rank {fault.new}" if fault.variant.settings else "the passages"
            )
            return f"Add a case whose answer needs {needs}."
        coverage, what = self._coverage, "section" if fault.section else "page"
        own = (
            coverage.of_section.get(fault.section)
            if fault.section
            else coverage.of_page.get(fault.page)
        )
        if fault.kind == "fact_altered":
            why = " A drafted one follows the page." * bool(trial.comparison.outdated)
            return f'If "{fault.fact}" must not change, add a case of your own for it.{why}'
        if not own:
            is_bare = fault.section and not any(statements(fault.section))
            how = (
                "It has no prose to draft from." if is_bare else "`eval-pipeline draft` writes one."
            )
            return f"Add a case: none rests on this {what}. {how}"
        if fault.kind == "stale_index":
            return "Add a case on this sentence, and change it with the page."
        how = (
            "lose nothing to the copy"
            if fault.kind == "crowding_page"
            else "score no worse without it"
        )
        return f"Add another case: those on this {what} ({some(own, 1)}) {how}."

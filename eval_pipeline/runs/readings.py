"""Reading stored runs: one against another, gated or explained, or several side by side."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from eval_pipeline.errors import InputError
from eval_pipeline.explain.changes import system_changes
from eval_pipeline.explain.choice import Choice
from eval_pipeline.explain.explanation import Explanation
from eval_pipeline.gate.promotion import require_suite
from eval_pipeline.gate.standings import Candidate, Standings, standings
from eval_pipeline.gate.verdict import compare
from eval_pipeline.llm.ledger import Cost
from eval_pipeline.reports.report import Report
from eval_pipeline.reports.result import Result
from eval_pipeline.store.lookup import (
    Against,
    find_against,
    find_run,
    former_baseline,
    reference_of,
)
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import SWEEP_CONTROL, Change
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import CHANGES, REGRESSIONS
from eval_pipeline.suite.model import Suite
from eval_pipeline.suite.settings import differing, label_of


def compared(suite: Suite, run: str, against: str) -> tuple[Record, Result]:
    (baseline, name), candidate = find_against(suite, against), find_run(suite, run, whole=True)
    assert baseline is not None
    if against == "baseline":
        require_suite(candidate, suite.name)
    store = Store(suite.store_path)
    result = Result.against(store, candidate, baseline, name)
    # The comparison that a run made itself is stored with it already.
    if run != "baseline" and baseline.run.run_id != candidate.run.baseline_run_id:
        from eval_pipeline.explain.inquiry import changes_between

        keep = partial(store.add_to_pair, candidate.run, baseline.run.run_id)
        keep(REGRESSIONS, result.comparison.regressions)
        keep(CHANGES, changes_between(suite, candidate, baseline))
    return candidate, result


class Reading(NamedTuple):
    """A stored run, explained against `baseline`."""

    record: Record
    baseline: Record | None
    result: Result
    found: Explanation
    changes: list[Change]


def explained(
    suite: Suite,
    run: str,
    against: str | None,
    *,
    replay: bool,
    commits: bool,
    choice: Choice,
    to_fix: bool = False,
) -> Reading:
    """With `to_fix`, only the free replays are made, since trying fixes finds a cause for less."""
    from eval_pipeline.explain.inquiry import changes_between, explain

    store, run_id = Store(suite.store_path), find_run(suite, run).run.run_id
    record = store.find(run_id)
    if record is None:
        raise InputError(
            f"Run {run_id[:8]} is not in the store, and the baseline file alone holds too little "
            "to explain it. It can be the other side: explain RUN --against baseline"
        )
    require_suite(record, suite.name)
    choice.require_in(record)
    baseline, name = (
        find_against(suite, against) if against else (reference_of(suite, record), None)
    )
    result = Result.against(store, record, baseline, name)
    allowed = Cost.FREE if to_fix and not commits else Cost.PAID if replay else Cost.OWN_CODE
    found = explain(
        suite, record, baseline, result.comparison, allowed, commits=commits, choice=choice
    )
    return Reading(record, baseline, result, found, changes_between(suite, record, baseline))


def reported(suite: Suite, run: str, against: str | None, *, redact: bool, locale: str) -> Report:
    from eval_pipeline.explain.inquiry import changes_between, explain

    store, record = Store(suite.store_path), find_run(suite, run)
    require_suite(record, suite.name)
    stored = store.find(record.run.run_id)
    record = stored or record
    baseline, name = (
        find_against(suite, against) if against else Against(reference_of(suite, record))
    )
    own, then = record.run.run_id, record.run.baseline_run_id
    today = None if against else baseline
    is_baseline = today is not None and own in (today.run.run_id, today.parts[0].run.run_id)
    later = today.parts[1:] if today and stored else ()
    accepted = {id for part in later if part.run.run_id == own for id in part.case_ids}
    if is_baseline or accepted:  # It keeps the verdict that it had.
        baseline = (store.find(then) or former_baseline(suite, then)) if then else None
    is_its_own = is_baseline or accepted or (baseline and baseline.run.run_id) == then
    if stored and not name and is_its_own:
        result = Result.stored(store, record.run)  # It has the run's own notes too.
    else:
        result = Result.against(store, record, baseline, name)
    has_both = bool(baseline) == bool(result.comparison.baseline_run_id)
    if stored and has_both and not result.explanation:
        found = explain(suite, record, baseline, result.comparison, Cost.FREE)
        result = result._replace(explanation=found)
    changes = changes_between(suite, record, baseline) if stored and has_both else None
    if changes:
        result = result._replace(changes=[row for row in changes if row.scope == "system"])
    result = result._replace(is_baseline=is_baseline, accepted=sorted(accepted))
    if today and accepted:
        result = result._replace(left=len(compare(record, today).regressions))
        baseline = baseline or today.only(today.case_ids - accepted)  # Those are as they were.
    return Report(suite, result, record, baseline, redact=redact, locale=locale, changes=changes)


def runs_of_sweep(suite: Suite, prefix: str) -> list[Record]:
    """The last of each combination, oldest first."""
    store = Store(suite.store_path)
    if prefix in ("", "latest", "baseline") or store.find(prefix):
        return []
    own = [r for r in store.records(suite.name) if (r.run.experiment or "").startswith(prefix)]
    last: dict[str, Record] = {}
    for record in (r for r in reversed(own) if r.run.experiment == own[0].run.experiment):
        settings = record.settings()
        settings.pop("budget_usd", None)
        last[label_of(settings)] = record
    return [*last.values()]


def compared_together(
    suite: Suite, names: Sequence[str], against: str | None, by: str | None
) -> Standings:
    """They are held to `against`, else to a sweep's own control, the baseline, or the first."""
    store, swept = Store(suite.store_path), [runs_of_sweep(suite, name) for name in names]
    named = zip(names, swept, strict=True)
    listed = (each for name, own in named for each in own or [find_run(suite, name, whole=True)])
    records = [*{each.run.run_id: store.behind(each) or each for each in listed}.values()]
    for record in records:
        require_suite(record, suite.name)
    first = records[: len(swept[0])]
    control = next((each for each in first if each.run.trigger == SWEEP_CONTROL), records[0])
    has_lost_runs = bool(swept[0]) and control.run.trigger != SWEEP_CONTROL
    if has_lost_runs and not against:
        raise InputError(
            "That sweep's run of the present suite is gone. Name another: --against RUN"
        )
    if against or (not swept[0] and suite.baseline_path.exists()):
        control = find_against(suite, against or "baseline").record or control
        same = (each for each in records if each.run.run_id == control.run.run_id)
        control = next(same, None) or store.behind(control) or control
    keys = [*dict.fromkeys(key for each in (control, *records) for key in each.settings())]
    keys += sorted({key for each in records for key in _other_settings(control, each, keys)})
    candidates = [_candidate(each, control, keys) for each in records]
    present = _candidate(control, control, keys)
    for key in keys:  # What they all share tells none apart.
        if all(each.settings[key] == present.settings[key] for each in candidates):
            for each in (present, *candidates):
                del each.settings[key]
    is_a_candidate = bool(control.settings().keys() & present.settings.keys())
    others = [each for each in candidates if is_a_candidate or each.record is not control]
    found = standings(present, others, by)
    found.experiment = control.run.experiment if swept[0] and not names[1:] else None
    if has_lost_runs:
        found.notes.append("Some runs of that sweep are gone, and the choice is among the rest.")
    return found


def _other_settings(control: Record, record: Record, keys: list[str]) -> Iterator[str]:
    """Yield the target's settings in which two runs differ, apart from the `keys`."""
    old, new = (each.recorded_settings() for each in (control, record))
    if old.get("target.type") == new.get("target.type"):
        for key in old | new:
            yield from differing(key, old.get(key), new.get(key), keys)


def _candidate(record: Record, control: Record, keys: list[str]) -> Candidate:
    """A setting that `--set` did not give is as its run recorded it."""
    own = record.settings(keys)
    told = (f"setting:{'.'.join(key.split('.')[:2])}" for key in keys)
    follows = (*told, "model", "embedding", "reranker", *["prompt"] * ("target.prompt" in keys))
    changes = (
        each for each in system_changes(control, record) if not each.input.startswith(follows)
    )
    # The packages and files of a setting come and go with it.
    real = (
        c for c in changes if c.change == "edited" or c.input.startswith(("document:", "setting:"))
    )
    return Candidate(own, record, differs_in=[change.input for change in real])

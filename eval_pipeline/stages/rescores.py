"""The baseline's answers, scored by today's checks, labels and judge where those changed."""

from collections import defaultdict
from collections.abc import Iterator

from eval_pipeline.checks.attempts import Attempts
from eval_pipeline.checks.base import Check
from eval_pipeline.checks.metrics import mean
from eval_pipeline.checks.rows import Score
from eval_pipeline.checks.scoring import combined
from eval_pipeline.evaluator.evaluator import Evaluator
from eval_pipeline.gate.alignment import Shared
from eval_pipeline.gate.labels import OF_ITS_TIME
from eval_pipeline.gate.rows import grouped, values
from eval_pipeline.messages.progress import Progress, watcher, watching
from eval_pipeline.runs.snapshot import Snapshot
from eval_pipeline.stages.baseline_answers import BaselineAnswers
from eval_pipeline.stages.reread_baseline import reread_scores
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import Rescore
from eval_pipeline.store.tables import SCORES
from eval_pipeline.text.answers import parsed


def rescores(snapshot: Snapshot, staged: Record, evaluator: Evaluator) -> list[Rescore]:
    """Where the baseline holds too little to be scored again, an error row says so."""
    return [row for each in snapshot.by_origin() for row in _of_one_run(each, staged, evaluator)]


def _of_one_run(snapshot: Snapshot, staged: Record, evaluator: Evaluator) -> list[Rescore]:
    if (baseline := snapshot.baseline) is None:
        return []
    rows = []
    for check, ids, attempts in outdated(snapshot, staged):
        if attempts is None:
            rows += [
                r for r in baseline[SCORES] if r.check_name == check.label and r.case_id in ids
            ]
            continue
        watcher().begin(f"the baseline's {check.label}", 0)
        with watching(Progress()):  # Its failures are not this run's.
            rows += evaluator.score([check], attempts, batch=snapshot.plan.batch)
    shared = Shared.by(staged, baseline)
    # Where the baseline's own score can be compared, it is better than none.
    failed = {(r.case_id, r.check_name) for r in rows if r.status == "error"}
    spared = {key for key in failed if shared.as_before(*key)}
    rows = [row for row in rows if (row.case_id, row.check_name) not in spared]
    rows = [*_fair(rows, snapshot, shared, BaselineAnswers(snapshot, staged, baseline))]
    rows += _recombined(snapshot, shared, baseline, rows)
    latest = {
        row[:3]: row for row in (*rows, *reread_scores(snapshot, staged, baseline, evaluator))
    }
    return [Rescore.of(baseline.run.run_id, row) for row in latest.values()]


def outdated(
    snapshot: Snapshot, staged: Record
) -> Iterator[tuple[Check, set[str], Attempts | None]]:
    """Yield each check, its outdated cases, and their attempts, or None if the old scores hold."""
    if (baseline := snapshot.baseline) is None:
        return
    shared, past = Shared.by(staged, baseline), BaselineAnswers(snapshot, staged, baseline)
    for check in snapshot.suite.checks:
        wanted = check.label in shared.checks and not _has_parts_in(shared, check)
        if not wanted:
            continue
        veiled = past.veiled & shared.cases.keys() if "answer" in check.reads else set()
        redefined, labelled = shared.checks[check.label], "labels" in check.reads
        doubted = (
            past.imperfect(check, shared.revised - shared.successors - veiled)
            if labelled and not redefined
            else set()
        )
        if ids := {*shared.outdated(check.label), *veiled, *doubted}:
            holds = not (redefined or veiled or labelled)
            former = shared.revised - doubted
            yield check, ids, None if holds else past.attempts(check, ids, former)


def _fair(
    rows: list[Score], snapshot: Snapshot, shared: Shared, past: BaselineAnswers
) -> Iterator[Score]:
    """Where a definition changed with the pages, either may be the right one for an old answer.

    So the better score stands: no stale answer hides behind a new label, nor a broken one behind
    an old label that was wrong.
    """
    checks = {check.label: check for check in snapshot.suite.checks}
    for name, cases in grouped(rows).items():
        sign = -1 if checks[name].scale.lower_is_better else 1
        for id, again in cases.items():
            own = past.scores[name].get(id, [])
            then, now = mean(values(own)), mean(values(again))
            fell = then is not None and now is not None and (now - then) * sign < 0
            if shared.as_before(id, name) and id in shared.revised and id not in past.veiled:
                # A refusal that had nothing to be held to is not held to what the pages say now.
                spared = (
                    then is None
                    and parsed(
                        past.answers.get(id, ""), (), tuple(snapshot.suite.refusals)
                    ).abstains
                )
                yield from () if fell or spared or now is None else again
            elif fell and past.is_out_of_date(id, name, shared):
                yield from (
                    row._replace(reason=row.reason if row.score is None else OF_ITS_TIME)
                    for row in own
                )
            else:
                yield from again


def _has_parts_in(shared: Shared, check: Check) -> bool:
    return bool(check.parts) and all(part.label in shared.checks for part in check.parts)


def _recombined(
    snapshot: Snapshot, shared: Shared, baseline: Record, rescored: list[Score]
) -> list[Score]:
    """A check that is made of the baseline's own needs only their scores."""
    if not (checks := [check for check in snapshot.suite.checks if check.parts]):
        return []
    samples: dict[str, dict[int, dict[str, Score]]] = defaultdict(lambda: defaultdict(dict))
    for row in (*baseline[SCORES], *rescored):
        samples[row.case_id][row.sample][row.check_name] = row
    cases = {case.id: case for case in snapshot.cases}
    veiled = [row.case_id for row in rescored if shared.as_before(row.case_id, row.check_name)]
    return [
        combined(check, cases[id], sample, rows)
        for check in checks
        if check.label in shared.checks and _has_parts_in(shared, check)
        for id in dict.fromkeys([*shared.outdated(check.label), *veiled])
        for sample, rows in samples[id].items()
    ]

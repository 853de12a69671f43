"""Comparing a run with a baseline. It reads only the two records."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Set
from functools import partial
from itertools import chain

from eval_pipeline.checks.metrics import summarise
from eval_pipeline.checks.rows import CheckDefinition, Metric, Score
from eval_pipeline.gate import drafted, inherited, known_failures, means, rules, suspects
from eval_pipeline.gate.alignment import Shared, comparable_scores
from eval_pipeline.gate.findings import CheckSummary, Comparison
from eval_pipeline.gate.lost_pages import Pages
from eval_pipeline.gate.pairing import Paired, pair
from eval_pipeline.gate.rows import CaseScores, grouped
from eval_pipeline.gate.rules import Rules
from eval_pipeline.gate.skips import Runs, Skips
from eval_pipeline.gate.tags import by_tag
from eval_pipeline.messages.errors import counted, some
from eval_pipeline.messages.phrases import Phrase, joined
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import Regression
from eval_pipeline.store.tables import ANSWERS, CASES, CHECKS, CONFIRMATIONS, METRICS, RUNS, SCORES


def compare(candidate: Record, baseline: Record | None, applied: Rules) -> Comparison:
    """With no baseline, only errors and floors can fail."""
    if baseline and applied.partial:
        baseline = baseline.only(candidate.case_ids)
    found = _compare(candidate, baseline, applied, is_cut=applied.partial)
    if known := known_failures.known_failures(candidate):
        # The means and the movements are of all cases, and the verdict is of the others.
        rest = baseline and baseline.only(baseline.case_ids - known.keys())
        gated = _compare(candidate.only(candidate.case_ids - known.keys()), rest, applied, True)
        found.known_failures = [*known]
        found.passing_again = known_failures.passing_again(known.keys(), candidate, baseline, found)
        apart, found.suspects = Phrase("without the known failures"), gated.suspects
        found.regressions = [
            row._replace(reason=joined("; ", [apart, row.reason])) if row.case_id is None else row
            for row in gated.regressions
        ]
        found.unjudged, found.notes, found.caveats = gated.unjudged, gated.notes, gated.caveats
        known_failures.tell(known, found)
    if applied.partial and not (candidate[SCORES] or found.regressions):
        found.unjudged.append(Phrase("No check scored any case."))
    if applied.partial or (baseline and baseline[RUNS] and baseline.run.selection):
        _tell_partial(candidate, baseline, applied, found)
    return found


def _tell_partial(
    candidate: Record, baseline: Record | None, applied: Rules, found: Comparison
) -> None:
    ids = candidate.case_ids & (candidate if applied.partial or not baseline else baseline).case_ids
    found.partial = True
    found.caveats.insert(0, Phrase("Partial: this covers only {}.", counted(len(ids), "case")))
    floors = [check.check_name for check in candidate[CHECKS] if check.floor is not None]
    if floors and applied.partial:
        found.notes.append(Phrase("A floor holds for whole runs only: {}.", some(floors)))


def _compare(
    candidate: Record, baseline: Record | None, applied: Rules, is_cut: bool
) -> Comparison:
    """If the records were cut down to some cases, a check need not cover any of those."""
    samples = max((row.sample for row in candidate[SCORES]), default=0) + 1
    found = Comparison(baseline.run.run_id if baseline else None, applied.alpha, samples)
    found.against = applied.against
    left_out = applied.left_out
    against = applied.against
    known = inherited.errors(baseline, against, found) if baseline and against else set()
    _report_errors(candidate, "", applied.max_errors, known, found)
    old, new, shared = grouped([]), grouped(candidate[SCORES]), Shared({}, {}, set())
    if baseline:
        _report_errors(
            baseline, Phrase(" in the run compared against"), applied.max_errors, known, found
        )
        shared = Shared.by(candidate, baseline)
        idle = _idle_checks(baseline) - shared.checks.keys() if is_cut else set()
        old = comparable_scores(candidate, baseline, shared, new, {*left_out, *idle}, found)
    if left_out:
        found.notes.append(
            Phrase("Left out by --no-judge, and so not gated: {}.", some(list(left_out)))
        )
    drafted.note(candidate, found)
    by_hand = (row for row in candidate[CASES] if row.suspended and not row.standing)
    if suspended := [Phrase("{} ({})", row.case_id, row.suspended) for row in by_hand]:
        found.notes.append(
            Phrase("{}: {}.", counted(len(suspended), "suspended case"), some(suspended, 20))
        )

    runs, checks = Runs(candidate, baseline, old, new), []
    metrics = {metric.check_name: metric for metric in candidate[METRICS]}
    for check in candidate[CHECKS]:
        name, check = check.check_name, check._replace(floor=None) if applied.partial else check
        summary = _summary(check, metrics[name], new[name])
        skips = Skips(check, runs, shared)
        checks.append(pair(Paired(check, summary, old[name], new[name], skips), found))
        if not (summary.scored or summary.errors) and (new[name] or not is_cut):
            _note_unscored(check, new[name], found)
        found.checks.append(summary)
        found.moved += checks[-1].moved
    found.tags = list(by_tag(checks, candidate[CASES]))

    field = applied.cluster_by
    keys = ((row.case_id, field and row.case().cluster(field)) for row in candidate[CASES])
    clusters = {id: key for id, key in keys if key}
    significant = means.weigh(checks, clusters, found)
    worse = [*_regressions(candidate, checks, significant, found)]
    own = _without_drafted(candidate, checks, found) if 0 < found.drafted < found.cases else []
    significant_in_own = means.weigh(own, clusters, found)
    worse = _undiluted(worse, own, significant_in_own, samples == 1)
    if baseline:
        pages = Pages(candidate, baseline, shared.revised)
        worse += (row for paired in checks for row in pages.lost(paired))
        worse = [*drafted.with_lost_passages(worse, candidate, baseline, checks)]
    if baseline and against:
        excused = inherited.floors(baseline, against, checks, found)
        worse = [row for row in worse if row.kind != "floor" or row.check_name not in excused]
    worse.sort(key=partial(rules.worst_first, {each.name: each.weight for each in found.checks}))
    found.regressions = [row._replace(baseline_run_id=found.baseline_run_id) for row in worse]
    if samples > 1:
        means.note_doubts(checks, significant, clusters, found)
        _note_undiluted_doubts(own, significant_in_own, clusters, found)
    # Every case of a partial run may be known to fail.
    has_cases = not applied.partial or bool(candidate[SCORES])
    if has_cases and not (found.unjudged or any(summary.scored for summary in found.checks)):
        found.unjudged.append(Phrase("No check scored any case."))
    found.errored = sorted({row.case_id for row in _errored(candidate, frozenset())})
    found.caveats[:0] = _caveats(left_out, _idle_checks(candidate) if is_cut else set(), found)
    found.moved.sort(key=lambda move: (round(move.gain, 9), move.case_id))
    return found


def _regressions(
    candidate: Record, checks: list[Paired], significant: set[str], found: Comparison
) -> Iterator[Regression]:
    exact = found.samples == 1
    for paired in checks:
        yield from _of_the_mean(paired, significant, exact)
        if paired.check.gate == "case" and exact:
            yield from rules.fallen_cases(paired.check, paired.moved)
    if not exact:
        yield from suspects.settle(checks, candidate[CONFIRMATIONS], found)


def _of_the_mean(paired: Paired, significant: set[str], exact: bool) -> Iterator[Regression]:
    check, summary = paired.check, paired.summary
    yield from rules.under_floor(check, summary)
    if check.gate == "mean" if exact else check.check_name in significant:
        yield from rules.fallen_mean(check, summary)


def _without_drafted(candidate: Record, checks: list[Paired], found: Comparison) -> list[Paired]:
    """Many easy drafted cases would hide a fall among people's, so those are also gated alone."""
    ids = {row.case_id for row in candidate[CASES] if not row.drafted_by}
    apart, own = Comparison(None, found.alpha, found.samples), []
    for whole in checks:
        old, new = ({id: side[id] for id in side if id in ids} for side in (whole.old, whole.new))
        [metric] = summarise([whole.check], [*chain(*new.values())])
        if metric.scored:
            summary = _summary(whole.check, metric, new)
            own.append(pair(Paired(whole.check, summary, old, new, whole.skips), apart))
    return own


def _undiluted(
    worse: list[Regression], own: list[Paired], significant: set[str], exact: bool
) -> list[Regression]:
    """A floor holds only for people's `own` cases, since it was set for them."""
    names = {each.check.check_name for each in own}
    worse = [row for row in worse if row.kind != "floor" or row.check_name not in names]
    fallen = {row.check_name for row in worse if row.kind == "mean"}
    return worse + [
        row._replace(reason=joined("; ", [Phrase("without the drafted cases"), row.reason]))
        for paired in own
        for row in _of_the_mean(paired, significant, exact)
        if row.kind == "floor" or row.check_name not in fallen
    ]


def _note_undiluted_doubts(
    own: list[Paired], significant: set[str], clusters: dict[str, str], found: Comparison
) -> None:
    apart = Comparison(None, found.alpha, found.samples)
    apart.regressions, apart.unjudged = found.regressions, [*found.unjudged]
    means.note_doubts(own, significant, clusters, apart)
    for told, doubts in ((found.unjudged, apart.unjudged), (found.notes, apart.notes)):
        told += [Phrase("Without the drafted cases: {}", d) for d in doubts if d not in told]


def _idle_checks(record: Record) -> set[str]:
    """Those that cover none of its cases."""
    return {row.check_name for row in record[METRICS] if not any(row[2:])}


def _caveats(left_out: Collection[str], idle: Set[str], found: Comparison) -> Iterator[str]:
    if unscored := [each.name for each in found.checks if not (each.scored or each.name in idle)]:
        yield Phrase("Scored no case: {}.", ", ".join(unscored))
    if left_out:
        yield Phrase("Left out: {}.", ", ".join(left_out))


def _report_errors(
    record: Record, where: str, tolerated: int, known: Set[tuple[str, str]], found: Comparison
) -> None:
    errored = {score.case_id for score in _errored(record, known)}
    if len(errored) > tolerated:
        found.unjudged += errors(record, where, known)
    else:
        found.notes += (
            Phrase("Within gate.max_errors, {}", text) for text in errors(record, where, known)
        )


def _errored(record: Record, known: Set[tuple[str, str]]) -> list[Score]:
    rows = (row for row in record[SCORES] if row.status == "error")
    return [row for row in rows if (row.case_id, row.check_name) not in known]


def errors(record: Record, where: str = "", known: Set[tuple[str, str]] = frozenset()) -> list[str]:
    """A sentence for each distinct error, with the cases that had it, but for those `known`."""
    unanswered = {row[:2]: row.error for row in record[ANSWERS] if row.error is not None}
    cases: dict[str, dict[str, None]] = defaultdict(dict)
    for score in sorted(_errored(record, known), key=lambda row: row[:2] not in unanswered):
        reason = unanswered.get(score[:2], Phrase("{}: {}", score.check_name, score.reason))
        cases[reason][score.case_id] = None
    return [
        Phrase("{} errored{} ({}): {}", counted(len(ids), "case"), where, some(list(ids)), reason)
        for reason, ids in cases.items()
    ]


def _summary(check: CheckDefinition, metric: Metric, scores: CaseScores) -> CheckSummary:
    passed = sum([1 for rows in scores.values() for row in rows if row.passed])
    counts = metric.scored, metric.skipped, metric.errors
    shown = None if check.threshold is None else passed
    summary = CheckSummary(check.check_name, check.gate, metric.value, *counts, shown)
    summary.lower_is_better, summary.unit = check.lower_is_better, check.unit
    summary.statistic = check.statistic
    return summary


def _note_unscored(check: CheckDefinition, scores: CaseScores, found: Comparison) -> None:
    reasons = list(dict.fromkeys(str(row.reason) for rows in scores.values() for row in rows))
    message = Phrase("{} scored no case: {}.", check.check_name, some(reasons, most=2))
    if check.floor is None:
        found.notes.append(message)
    else:
        found.unjudged.append(Phrase("{} Its floor cannot be applied.", message))

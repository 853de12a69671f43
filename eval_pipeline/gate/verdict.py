"""The verdict on a run. It is a function of stored records alone, so all who ask get the same."""

from collections.abc import Iterator, Set
from functools import partial

from eval_pipeline.errors import counted, some
from eval_pipeline.gate import coverage, known_failures, noise, stand_in, suspects
from eval_pipeline.gate.alignment import Alignment, OldScores
from eval_pipeline.gate.comparison import Comparison
from eval_pipeline.gate.findings import Finding, findings_of, if_any, if_named
from eval_pipeline.gate.lost_pages import Pages, with_lost_passages
from eval_pipeline.gate.measures import Measured, by_tag
from eval_pipeline.gate.pairings import align
from eval_pipeline.gate.rewording import with_rewording
from eval_pipeline.phrases import Phrase, joined
from eval_pipeline.runtime.garbage import no_collection
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import PairingRow, Regression
from eval_pipeline.store.tables import CASES, CONFIRMATIONS, METRICS, SCORES


@no_collection()
def compare(
    candidate: Record, baseline: Record | None, accepted: Record | None = None
) -> Comparison:
    """Gate a run by the rules in its own row. With no baseline, only errors and limits can fail.

    `accepted` is the baseline in git, where the run of a ref stands in for it as `baseline`.
    """
    run, ids = candidate.run, candidate.case_ids
    whole = baseline or Record.of({})
    aligned = Alignment(candidate, whole.only(ids) if run.selection else whole)
    choice, known = OldScores(aligned), known_failures.reasons(candidate)
    baseline_run_id = baseline.run.run_id if baseline else None
    against = run.against if baseline and baseline_run_id == run.baseline_run_id else None
    samples = max((row.sample for row in candidate[SCORES]), default=0) + 1
    metrics = {metric.check_name: metric for metric in candidate[METRICS]}

    paired = with_rewording(align(aligned, choice), aligned, samples)
    if run.selection:
        paired = [each._replace(check=each.check._replace(floor=None)) for each in paired]
    shown = [Measured(each, samples, metrics[each.check.check_name]) for each in paired]
    gated = [each.without(known) for each in shown] if known else shown
    # Many easy drafted cases would hide a drop among people's, so those are also gated alone.
    drafted = {row.case_id for row in candidate[CASES] if row.drafted_by}
    mixed = gated if drafted and ids - drafted - known.keys() else []
    own = [fewer for each in mixed if (fewer := each.without(drafted)).summary.scored]

    weigh = partial(noise.Weighing, clusters=noise.clusters_of(candidate), alpha=run.level)
    weighed, own_weighed = weigh(gated), weigh(own)
    if known:
        weigh(shown)
    worse = [*_of_means(weighed, own_weighed, bool(known))]
    worse += (row for each in gated for row in each.fallen_cases())
    worse += known_failures.unexcused(known, shown)
    worse += suspects.forbidden_in(candidate[CONFIRMATIONS], gated, worse)
    pages = Pages(aligned)
    worse += (row for each in gated for row in pages.lost(each))
    inquiry = suspects.Inquiry(gated, own, worse, run.level / 2, candidate[CONFIRMATIONS])
    worse += inquiry.regressions()
    worse = with_lost_passages(worse, aligned, shown, known.keys())
    floors = stand_in.excused_floors(aligned.baseline, gated) if against else []
    worse = [row for row in worse if row.kind != "floor" or row.check_name not in floors]

    found = Comparison(baseline_run_id, run.level, samples, against, [e.summary for e in shown])
    weights = {each.name: each.summary.weight for each in shown}
    worse.sort(key=lambda row: _worst_first(row, weights[row.check_name]))
    found.regressions = [row._replace(baseline_run_id=baseline_run_id) for row in worse]
    found.moved = [move for each in shown for move in each.moved]
    found.moved.sort(key=lambda move: (round(move.gain, 9), move.case_id))
    found.suspects, found.tags = inquiry.suspects, [*by_tag(shown, candidate[CASES])]
    found.cases, found.drafted = len(ids), len(drafted)
    found.errored = sorted({row.case_id for row in candidate[SCORES] if row.status == "error"})
    found.pairings = [*_remarkable(shown, baseline_run_id or "", known.keys(), drafted)]

    told = found.findings = [*_of_the_run(aligned, gated, worse, bool(known))]
    excused = stand_in.errors(aligned.baseline) if against else set()
    told += stand_in.findings(against, excused, floors) if against else ()
    count = partial(coverage.errors, tolerated=run.max_errors or 0, excused={*known, *excused})
    told += count(candidate)
    if baseline:
        told += count(aligned.baseline, where=Phrase(" in the run compared against"))
        told += coverage.of_cases(aligned, known.keys())
        told += coverage.of_checks(aligned, known.keys(), run.left_out or ())
        told += coverage.of_redefinitions(aligned, choice, gated, known.keys())
    told += if_named("left_out_why", run.left_out or ())
    told += coverage.of_unasked_cases(candidate)
    for each in gated:
        told += coverage.of_missing_scores(each, bool(baseline), not (run.selection or known))
    told += inquiry.findings(has_failed=bool(worse))
    told += noise.doubts(weighed, own_weighed, worse, told, is_partial=bool(run.selection))
    told += _to_look_at(gated, worse)
    # Every case of a partial run may be known to fail.
    has_scores = any(each.summary.scored for each in (shown if run.selection else gated))
    if not (has_scores or found.unjudged or (worse and not candidate[SCORES])):
        told.append(Finding.of("nothing_scored"))
    told += known_failures.findings(known, aligned, shown)
    told += findings_of(run)
    if baseline_run_id == run.run_id and not against:
        told.append(Finding.of("itself"))
    if against and accepted:
        told += stand_in.drift(compare(candidate, accepted), aligned.baseline, found)
    return found


def _of_means(every: noise.Weighing, own: noise.Weighing, has_known: bool) -> Iterator[Regression]:
    """A floor holds only for people's `own` cases, if there are any: it was set for them."""
    floors = {each.name for each in own.checks}
    found = [row for each in every.checks if each.name not in floors for row in each.under_floor()]
    found += every.fallen_means()
    fallen = {row.check_name for row in found if row.kind == "mean"}
    apart = [row for each in own.checks for row in each.under_floor()]
    apart += (row for row in own.fallen_means() if row.check_name not in fallen)
    found += (_qualified(row, Phrase("without the drafted cases")) for row in apart)
    for row in found:
        yield _qualified(row, Phrase("without the known failures")) if has_known else row


def _qualified(row: Regression, scope: str) -> Regression:
    return row._replace(reason=joined("; ", [scope, row.reason]))


def _worst_first(row: Regression, weight: float) -> tuple[bool, float, bool, str, str]:
    gain = (row.candidate - (row.limit if row.baseline is None else row.baseline)) * weight
    is_of_a_case = row.case_id is not None
    return is_of_a_case, round(gain, 9), row.kind != "flip", row.case_id or "", row.check_name


def _of_the_run(
    aligned: Alignment, gated: list[Measured], worse: list[Regression], has_known: bool
) -> Iterator[Finding]:
    candidate, baseline, run = aligned.candidate, aligned.baseline, aligned.candidate.run
    if worse:
        names = ", ".join(dict.fromkeys(row.check_name for row in worse))
        ids = dict.fromkeys(row.case_id for row in worse if row.case_id)
        yield Finding.of("regressed", ids, counted(len(worse), "regression"), names)
    if run.selection:
        yield Finding.of("partial", aligned.rows)
        floors = [name for name, check in aligned.checks.items() if check.floor is not None]
        yield from if_named("floors_left_out", floors)
    elif baseline[CASES] and baseline.run.selection:
        yield Finding.of("partial", candidate.case_ids & baseline.case_ids)
    is_cut = run.selection or has_known
    due = (each for each in gated if not is_cut or each.summary.skipped or each.summary.errors)
    yield from if_named("unscored", [each.name for each in due if not each.summary.scored])
    yield from if_named("left_out", run.left_out or ())


def _to_look_at(gated: list[Measured], worse: list[Regression]) -> Iterator[Finding]:
    """List the cases that would have failed, if their judge had been sure."""
    failed, every = {row.key for row in worse}, dict[str, None]()
    for each in (each for each in gated if each.check.gates_cases):
        fallen = (p for p in each.excused if (each.name, p.case_id) not in failed)
        ids = [p.case_id for p in fallen if each.is_worse(each.movement(p))]
        yield from if_any("cannot_tell_which", ids, each.name, some(ids, 20))
        every |= dict.fromkeys(ids)
    yield from if_any("cannot_tell", every)


def _remarkable(
    checks: list[Measured], baseline_run_id: str, known: Set[str], drafted: Set[str]
) -> Iterator[PairingRow]:
    """A pairing of the same case and check with the same score says nothing, and is not stored."""
    for each in checks if baseline_run_id else ():
        for p in (p for p in each.pairings if p.relation != "same" or p.before != p.after):
            groups = ["known_failure"] * (p.case_id in known) + ["drafted"] * (p.case_id in drafted)
            groups += ["reworded"] * p.is_excused
            key = baseline_run_id, p.case_id, each.name
            yield PairingRow(*key, p.relation, p.before, p.after, groups)

"""The findings on what could not be compared, and on how the rest was."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Set

from eval_pipeline.checks.rows import Score, skips, values
from eval_pipeline.errors import some
from eval_pipeline.gate.alignment import UNPAIRED, Alignment, OldScores
from eval_pipeline.gate.findings import Finding, if_any, if_named
from eval_pipeline.gate.measures import Measured
from eval_pipeline.gate.pairings import Pairing
from eval_pipeline.phrases import Phrase
from eval_pipeline.store.record import Record
from eval_pipeline.store.tables import ANSWERS, CASES, CHECKS, SCORES

FEWEST_TO_DOUBT = 10
"""If this many are outdated, and they are most of the suite, what is left cannot stand for it."""


def errors(
    record: Record, tolerated: int = 0, excused: Set[object] = frozenset(), where: str = ""
) -> list[Finding]:
    """Return a finding for each distinct error. A case, or a case and check, may be `excused`."""
    rows = [row for row in record[SCORES] if row.status == "error"]
    rows = [r for r in rows if excused.isdisjoint({r.case_id, (r.case_id, r.check_name)})]
    unanswered = {r.key: r.error for r in (record[ANSWERS] if rows else ()) if r.error is not None}
    cases: dict[str, dict[str, None]] = defaultdict(dict)
    for row in sorted(rows, key=lambda row: row.answer_key not in unanswered):
        reason = unanswered.get(row.answer_key, Phrase("{}: {}", row.check_name, row.reason))
        cases[reason][row.case_id] = None
    code = "errored" if len({row.case_id for row in rows}) > tolerated else "errors_tolerated"
    return [Finding.of(code, ids, where, reason) for reason, ids in cases.items()]


def of_cases(aligned: Alignment, ungated: Set[str]) -> Iterator[Finding]:
    yield from if_any("case_removed", aligned.having("removed"))
    yield from if_any("case_reworded", aligned.having("reworded", but=ungated))
    yield from if_any("case_new", aligned.having("new_case", but=ungated))
    for (page, *places), ids in aligned.unclear.items():
        candidates = some([f'"{place}"' for place in places], 10)
        yield from if_any("move_unclear", (id for id in ids if id not in ungated), page, candidates)
    asked = {row.case_id for row in aligned.baseline[CASES] if not row.suspended}
    by_hand = (id for id, row in aligned.rows.items() if row.suspended and not row.standing)
    yield from if_any("suspended", (id for id in by_hand if id in asked))


def of_unasked_cases(candidate: Record) -> Iterator[Finding]:
    rows = [row for row in candidate[CASES] if row.suspended or row.standing]
    outdated = [row.case_id for row in rows if row.state == "outdated"]
    asked = len(candidate[CASES]) - sum(row.state != "gone" for row in rows)
    is_most = len(outdated) >= FEWEST_TO_DOUBT and len(outdated) > asked
    watched = {row.case_id for row in rows if not row.suspended}
    yield from if_any("outdated", (id for id in outdated if id not in watched))
    yield from if_any("outdated_and_watched", (id for id in outdated if id in watched))
    yield from if_any("mostly_outdated" if is_most else "outdated_which", outdated)
    yield from if_any("retired", (row.case_id for row in rows if row.state == "retired"))
    why = {r.case_id: Phrase("{} ({})", r.case_id, r.suspended) for r in rows if not r.standing}
    yield from if_any("suspended_why", why, some([*why.values()], 20))


def of_checks(aligned: Alignment, ungated: Set[str], left_out: Collection[str]) -> list[Finding]:
    old = {check.check_name: check for check in aligned.baseline[CHECKS]}
    found, looser = [], []
    for name, check in aligned.checks.items():
        if name not in old:
            found.append(Finding.of("check_new", (), name))
        elif ways := ", ".join(check.loosened_since(old[name])):
            found.append(Finding.of("loosened_how", (), name, ways))
            looser.append(name)
    for name in (name for name in old if name not in aligned.checks and name not in left_out):
        scored = (id for id in aligned.baseline.scores[name] if id not in ungated)
        found += if_any(
            "check_removed", (i for i in scored if aligned.cases[i] != "suspended"), name
        )
    return found + if_named("loosened", looser)


def of_redefinitions(
    aligned: Alignment, choice: OldScores, checks: list[Measured], ungated: Set[str]
) -> Iterator[Finding]:
    redefined: dict[tuple[str, str], None] = {}
    unscorable: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    kept, failing = set(), set()
    for each in checks:
        name, stored = each.name, aligned.baseline.scores[each.name]
        for pairing in (p for p in each.pairings if p.relation not in ("same", *UNPAIRED)):
            id, how = pairing.case_id, aligned.redefinition(pairing.case_id, name)
            if pairing.relation == "unscorable" and each.check.must_never_fail:
                continue
            if pairing.relation == "unscorable":
                unscorable[_obstacle(choice.again[name].get(id, [])), name, how or ""].append(id)
            elif how:
                redefined[name, how] = None
            if pairing.relation == "revised" and (how or aligned.cases[id] != "revised"):
                kept.add(id)
            elif each.check.gate != "off" and _fails(pairing.old) and _fails(pairing.new):
                failing.update([] if _fails(stored.get(id, [])) else [id])
    by_labels: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
    for (reason, name, how), ids in unscorable.items():
        if how:
            redefined.pop((name, how), None)
            yield Finding.of("check_unscorable", ids, name, how, reason)
        else:
            by_labels[reason, tuple(ids)].append(name)
    for (reason, cases), names in by_labels.items():
        yield Finding.of("labels_unscorable", cases, some(names), reason)
    apart = ungated | {id for _, cases in by_labels for id in cases}
    yield from if_any("redrafted", sorted(aligned.having("redrafted", but=ungated)))
    yield from if_any("revised", sorted(aligned.having("revised", but=ungated)))
    yield from (Finding.of("check_redefined", (), name, how) for name, how in redefined)
    yield from if_any("relabelled", aligned.having("redefined", but=apart))
    yield from if_any("scores_kept", sorted(kept))
    yield from if_any("fails_in_both", sorted(failing))


def _obstacle(rescored: list[Score]) -> str:
    reasons = (str(row.reason).rstrip(".") for row in rescored if row.status == "error")
    return next(reasons, Phrase("only `eval-pipeline run` can score a baseline again"))


def _fails(rows: list[Score]) -> bool:
    return any(row.passed is False for row in rows)


def of_missing_scores(each: Measured, has_baseline: bool, is_whole: bool) -> Iterator[Finding]:
    """Unless the run is whole, a check need not cover any of its cases."""
    rule, name, lost, failing = each.skips, each.name, [], []
    for pairing in (p for p in each.pairings if p.before is None or p.after is None or p.is_silent):
        id, now = pairing.case_id, pairing.new
        if pairing.before is None and pairing.relation not in ("unscorable", *UNPAIRED):
            failing += [id] * (_fails(now) and each.check.gate != "always")
        if values(pairing.old) and skips(now) == len(now):
            is_suspect = len(now) > 1 and rule.gates and pairing.is_silent
            lost += [] if is_suspect or (now and all(map(rule.excused, now))) else [pairing]
    yield from if_any("fails_uncompared", failing if has_baseline else (), name)
    if lost:
        code = "score_lost" if lost[0].is_silent else "score_removed"
        yield unscored(code if rule.gates else "ungated_score_lost", name, lost)
    if not (each.summary.scored or each.summary.errors) and (each.summary.skipped or is_whole):
        reasons = dict.fromkeys(str(row.reason) for p in each.pairings for row in p.new)
        limit = "gate: always" if each.check.gate == "always" else "floor"
        is_limited = each.check.gate == "always" or each.check.floor is not None
        code = "limit_unapplied" if is_limited else "unscored_why"
        yield Finding.of(code, (), name, some([*reasons], 2), limit)


def unscored(code: str, check_name: str, pairings: list[Pairing]) -> Finding:
    """Return the finding that these cases have lost their score, with the first one's reason."""
    reasons = (row.reason for row in pairings[0].new if row.status == "skipped")
    reason = next(reasons, Phrase("it is not among the case's checks"))
    ids = (pairing.case_id for pairing in pairings)
    return Finding.of(code, ids, check_name, reason or Phrase("it does not apply"))

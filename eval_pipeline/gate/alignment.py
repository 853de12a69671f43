"""Which cases and checks of two runs are the same thing, and so can be compared."""

import json
from collections import defaultdict
from collections.abc import Collection, Set
from typing import NamedTuple

from eval_pipeline.checks.metrics import mean
from eval_pipeline.checks.rows import NO_CLAIM, CheckDefinition, Score
from eval_pipeline.gate import corrections, labels, redefinitions
from eval_pipeline.gate.corrections import SameReplies, only_corrected
from eval_pipeline.gate.findings import Comparison
from eval_pipeline.gate.rows import CaseScores, grouped, values
from eval_pipeline.gate.rules import loosened
from eval_pipeline.messages.errors import counted, some
from eval_pipeline.messages.phrases import Phrase
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import CaseRow
from eval_pipeline.store.tables import CASES, CHECKS, RESCORES, SCORES

_ACCEPT = Phrase("If that is meant, promote this run.")


class Shared(NamedTuple):
    """The cases that both runs asked alike, and the checks that both have by name."""

    cases: dict[str, bool]
    """Whether each has other labels now."""
    checks: dict[str, str]
    """How each was redefined; empty if it was not."""
    revised: set[str]
    """The cases whose labels changed with their pages. Each run keeps the labels of its time."""
    corrected: Collection[str] = ()
    """The checks that only a release of ours has redefined."""
    successors: Set[str] = frozenset()
    """The drafted cases that were redone for an edited page. They are among the `revised`."""

    @classmethod
    def by(cls, candidate: Record, baseline: Record) -> "Shared":
        if baseline.origins:
            parts = [cls.by(candidate, part) for part in baseline.origins]
            return parts[0]._replace(
                cases={id: relabelled for part in parts for id, relabelled in part.cases.items()},
                revised={id for part in parts for id in part.revised},
                successors={id for part in parts for id in part.successors},
            )
        old = {case.case_id: case for case in baseline[CASES] if not case.suspended}
        renamed = candidate.renamed_since(baseline)
        successors = _successors(candidate, baseline, old, renamed)
        cases = {
            case.case_id: not case.asks_as(was, renamed)
            for case in candidate[CASES]
            if not case.suspended
            and (was := old.get(case.case_id))
            and (was.question_hash == case.question_hash or case.case_id in successors)
        }
        identities = {check.check_name: check.identity for check in baseline[CHECKS]}
        checks = {
            check.check_name: _difference(identities[check.check_name], check.identity)
            for check in candidate[CHECKS]
            if check.check_name in identities
        }
        relabelled = [case for case in candidate[CASES] if cases.get(case.case_id)]
        corrected = [
            name
            for name, identity, *_ in candidate[CHECKS]
            if name in checks and only_corrected(identities[name], identity)
        ]
        revised = labels.touched(relabelled, candidate, baseline) | successors
        return cls(cases, checks, revised, corrected, successors)

    @property
    def relabelled(self) -> list[str]:
        return [id for id, relabelled in self.cases.items() if relabelled]

    def as_before(self, case_id: str, check_name: str) -> bool:
        """Whether the baseline's own score can be compared."""
        return not self.checks[check_name] and self.keeps_its_labels(case_id)

    def keeps_its_labels(self, case_id: str) -> bool:
        """Whether the baseline's answer is still held to the labels that it had."""
        return case_id in self.revised or not self.cases[case_id]

    def outdated(self, check_name: str) -> list[str]:
        """The cases whose scores in the baseline follow another definition."""
        if self.checks[check_name]:
            return list(self.cases)
        return [id for id in self.relabelled if id not in self.revised]


def _successors(
    candidate: Record, baseline: Record, old: dict[str, CaseRow], renamed: dict[str, str]
) -> set[str]:
    redone = [
        row
        for row in candidate[CASES]
        if row.drafted_by and not row.suspended and (was := old.get(row.case_id))
        if was.drafted_by and not row.asks_as(was, renamed)
    ]
    awaited = {row.case_id for row in redone if old[row.case_id].state == "outdated"}
    return awaited | labels.touched(redone, candidate, baseline)


def _as_its_predecessor(check: CheckDefinition, old: list[Score], now: list[Score]) -> list[Score]:
    """Two questions score unlike, so all that counts is that a pass does not become a failure."""
    bar = 0.5 if check.threshold is None else check.threshold
    before, after = mean(values(old)), mean(values(now))
    if before is None or (check.unit and check.threshold is None):
        return now
    return old if check.reaches(before, bar) > (after is None or check.reaches(after, bar)) else now


def rescored(candidate: Record, baseline: Record) -> list[Score]:
    rows = candidate[RESCORES]
    own = {part.run.run_id: part.case_ids for part in (baseline.parts if rows else ())}
    return [Score(*row[1:]) for row in rows if row.case_id in own.get(row.baseline_run_id, ())]


def baseline_scores(candidate: Record, baseline: Record) -> list[Score]:
    """The baseline's own, but for those that the candidate's run scored again."""
    again = {row[:3]: row for row in rescored(candidate, baseline)}
    return [again.get(row[:3], row) for row in baseline[SCORES]] if again else baseline[SCORES]


def comparable_scores(
    candidate: Record,
    baseline: Record,
    shared: Shared,
    new: dict[str, CaseScores],
    left_out: Collection[str],
    found: Comparison,
) -> dict[str, CaseScores]:
    """The baseline's, by check, as they compare with the `new` ones. The rest goes to `found`."""
    _note_cases(candidate, baseline, shared, found)
    _note_checks(candidate, baseline, left_out, found)
    own, again = grouped(baseline[SCORES]), grouped(rescored(candidate, baseline))
    comparable, relabelled = grouped([]), shared.relabelled
    compared = shared.cases.keys() - _unclear(candidate, baseline, found)
    lacking: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    same, as_they_were = SameReplies(candidate, baseline), set()
    for check in (check for check in candidate[CHECKS] if check.check_name in shared.checks):
        name = check.check_name
        old, now, unsure = dict(own[name]), new[name], set()
        for id in old.keys() - compared:
            del old[id]
        old |= {
            id: rows for id, rows in again[name].items() if id in old and shared.as_before(id, name)
        }
        # A check covers only some cases, and what it covers in one run alone is not compared.
        for id in (id for id in shared.outdated(name) if id in old and id in now):
            rows = again[name].get(id, [])
            errors = (str(row.reason) for row in rows if row.status == "error")
            reason = (
                next(errors, None) if rows else Phrase("only `run` does that, for its baseline")
            )
            if reason and name in shared.corrected and shared.keeps_its_labels(id):
                if id not in shared.revised and same.has(id, check):
                    old[id] = now[id]
                else:
                    as_they_were.add(name)
                    unsure.add(id)
            elif reason:
                lacking[reason.rstrip(".")][id].append(name)
                del old[id]
            # A case that the new definition cannot look at has lost its score.
            elif values(rows + now[id]) or any(row.reason == NO_CLAIM for row in rows):
                old[id] = rows
        for id in shared.successors & old.keys() & now.keys():
            old[id] = _as_its_predecessor(check, old[id], now[id])
        comparable[name] = labels.without_unearned_gains(
            old, own[name], now, sorted({*relabelled, *unsure}), shared.revised | unsure, check.sign
        )
    _note_redefined(shared, lacking, found)
    corrections.note(candidate, baseline, shared.corrected, as_they_were, found)
    as_defined = [
        name for name, how in shared.checks.items() if not how or name in shared.corrected
    ]
    corrections.note_lowered(candidate, as_defined, own, again, relabelled, found)
    by_users = [c for c in candidate[CHECKS] if c.check_name not in shared.corrected or relabelled]
    redefinitions.note_lowered(by_users, own, again, new, found)
    redefinitions.note_renumbered(candidate[CHECKS], own, new, shared.cases, found)
    return comparable


def _unclear(candidate: Record, baseline: Record, found: Comparison) -> set[str]:
    """The cases whose passage has moved since, with no telling where."""
    by_move: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for row, _ in candidate.followed(baseline):
        for page, places in row.moves.unclear.items() if row.moves and not row.suspended else ():
            by_move[page, *places].append(row.case_id)
    old, new = (each.document_hashes() if by_move else {} for each in (baseline, candidate))
    by_move = {move: ids for move, ids in by_move.items() if old.get(move[0]) != new.get(move[0])}
    for (page, *places), ids in by_move.items():
        candidates = some([f'"{place}"' for place in places], 10)
        found.unjudged.append(
            Phrase(
                'The passage of {} ({}) has left "{}", and it is not clear where it went. '
                "Candidates: {}. Label it with the right one.",
                counted(len(ids), "case"),
                some(ids),
                page,
                candidates,
            )
        )
    return {id for ids in by_move.values() for id in ids}


def _note_redefined(
    shared: Shared, lacking: dict[str, dict[str, list[str]]], found: Comparison
) -> None:
    """`lacking` gives, by reason and case, the checks that could not be scored again."""
    changes = [
        Phrase("The check {} was redefined ({}).", name, how)
        for name, how in shared.checks.items()
        if how and name not in shared.corrected
    ]
    if ids := [id for id in shared.relabelled if id not in shared.revised]:
        changes.append(
            Phrase(
                "{} with other labels than in the baseline: {}.",
                counted(len(ids), "case"),
                some(ids),
            )
        )
    if ids := sorted(shared.successors):
        found.notes.append(
            Phrase(
                "{} redone since the baseline: {}. Each must pass where the one that it "
                "succeeds did.",
                counted(len(ids), "drafted case"),
                some(ids),
            )
        )
    if ids := sorted(shared.revised - shared.successors):
        found.notes.append(
            Phrase(
                "{} whose labels changed together with a page: {}. Each run is scored by the "
                "labels of its own time.",
                counted(len(ids), "case"),
                some(ids),
            )
        )
    if not lacking:
        found.notes += (
            Phrase("{} The baseline's answers were scored again.", change) for change in changes
        )
        return
    found.unjudged += changes
    for reason, cases in lacking.items():
        names = list(dict.fromkeys(name for each in cases.values() for name in each))
        found.unjudged.append(
            Phrase(
                "The baseline could not be scored again by {} for {} ({}): {}. To accept the "
                "run uncompared, promote it.",
                some(names),
                counted(len(cases), "case"),
                some(list(cases), 3),
                reason,
            )
        )


def _note_cases(candidate: Record, baseline: Record, shared: Shared, found: Comparison) -> None:
    old = dict.fromkeys(case.case_id for case in baseline[CASES] if not case.suspended)
    new = {case.case_id: case for case in candidate[CASES]}
    unshared = [id for id, case in new.items() if not case.suspended and id not in shared.cases]
    lost = {case.case_id for case in baseline[CASES] if case.state == "gone"}
    if gone := [id for id in old if id not in new and id not in lost]:
        found.unjudged.append(
            Phrase(
                "{} of the baseline gone: {}. {}", counted(len(gone), "case"), some(gone), _ACCEPT
            )
        )
    if reworded := [id for id in unshared if id in old]:
        found.unjudged.append(
            Phrase(
                "{} with another question, history or vars than in the baseline: {}. {}",
                counted(len(reworded), "case"),
                some(reworded),
                _ACCEPT,
            )
        )
    if added := [id for id in unshared if id not in old]:
        found.notes.append(
            Phrase("{}, not compared: {}.", counted(len(added), "new case"), some(added))
        )
    if suspended := sum(
        bool(new[id].suspended and not new[id].standing) for id in old if id in new
    ):
        found.caveats.append(Phrase("Newly suspended: {}.", counted(suspended, "case")))


def _note_checks(
    candidate: Record, baseline: Record, left_out: Collection[str], found: Comparison
) -> None:
    old = {
        check.check_name: check for check in baseline[CHECKS] if check.check_name not in left_out
    }
    looser = []
    for check in candidate[CHECKS]:
        name = check.check_name
        if (was := old.pop(name, None)) is None:
            found.notes.append(Phrase("The check {} is new, and is not compared.", name))
        elif ways := ", ".join(loosened(was, check)):
            found.notes.append(Phrase("The check {} was loosened: {}.", name, ways))
            looser.append(name)
    if looser:
        found.caveats.append(Phrase("Loosened: {}.", some(looser)))
    found.unjudged += (
        Phrase("The check {} of the baseline is gone. {}", name, _ACCEPT) for name in old
    )


def _difference(before: str, after: str) -> str:
    old, new = json.loads(before), json.loads(after)
    return ", ".join(
        Phrase("other {}", key)
        if isinstance(new.get(key), dict)
        else Phrase("{}: {} → {}", key, old.get(key, "default"), new.get(key, "default"))
        for key in sorted(old | new)
        if old.get(key) != new.get(key)
    )

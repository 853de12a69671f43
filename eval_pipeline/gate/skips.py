"""What it means that an answer has no score.

Either the answer gave the check nothing to hold against it, as a refusal makes no claim, or the
check could not look. The first is the system's doing, and is compared. The second is not known.
"""

import json
from functools import cached_property
from itertools import chain

from eval_pipeline.checks.rows import CaseScores, CheckDefinition, Score, skips, values
from eval_pipeline.gate.alignment import WITH_ITS_PAGE, Alignment
from eval_pipeline.store.record import Record
from eval_pipeline.store.tables import ANSWERS, CASES, CHECKS, RETRIEVALS
from eval_pipeline.text.answers import parsed


class Runs:
    """What the two runs tell about the skipped answers of any check."""

    def __init__(self, aligned: Alignment, old: dict[str, CaseScores]) -> None:
        self.aligned, self.old, self.new = aligned, old, aligned.candidate.scores
        self._candidate, self._baseline = aligned.candidate, aligned.baseline

    @cached_property
    def _gating(self) -> dict[str, dict[str, object]]:
        checks = (check for check in self._candidate[CHECKS] if check.gate != "off")
        return {check.check_name: json.loads(check.identity) for check in checks}

    def gates(self, name: str) -> bool:
        """Whether that check does, alone or as a part of another."""
        parts = (identity.get("parts") for identity in self._gating.values())
        return name in self._gating or any(isinstance(p, dict) and name in p for p in parts)

    @cached_property
    def judged_refusals(self) -> set[tuple[str, int]]:
        """Today's answers that a gating `abstention` took for refusals, and passed or compared."""
        names = [name for name, check in self._gating.items() if check.get("type") == "abstention"]
        cases = self._candidate[CASES] if names else []
        answerable = {row.case_id: row.case().has_answer for row in cases}
        return {
            row.answer_key
            for name in names
            for row in chain(*self.new[name].values())
            if row.score == float(not answerable[row.case_id])
            and (row.score or values(self.old[name].get(row.case_id, [])))
        }

    @cached_property
    def silent_then(self) -> set[str]:
        """The cases whose skips in the baseline, which holds no reasons, may be for their answers.

        Those are its refusals and, unless the target has begun to report more, all that it has
        answered otherwise since.
        """
        candidate, baseline, (then, now) = self._candidate, self._baseline, self._reported
        today = {(row.case_id, candidate.answer_hash(row)) for row in candidate[ANSWERS]}
        return {
            row.case_id
            for row in baseline[ANSWERS]
            if (row.answer is not None and parsed(row.answer).abstains)
            or (now <= then and (row.case_id, baseline.answer_hash(row)) not in today)
        }

    @cached_property
    def _reported(self) -> list[set[str]]:
        return [_reported(record) for record in (self._baseline, self._candidate)]

    @property
    def sparse(self) -> bool:
        """Whether either run is of records in which any part may not have been measured."""
        return any("sparse" in kinds for kinds in self._reported)


def _reported(record: Record) -> set[str]:
    """The kinds of thing that a check could read in that run."""
    kinds = {
        "answer": record.withheld or any(row.answer is not None for row in record[ANSWERS]),
        "ids": any(hit.source_id for hit in record[RETRIEVALS]),
        "passages": any(hit.text for hit in record[RETRIEVALS]) or record.passage_hashes(),
        "pages": record.document_hashes(),
    }
    details = {name for row in record[ANSWERS] for name in record.details(row)}
    return details - {"hidden", "ended", "other_passages"} | {k for k, has in kinds.items() if has}


class Skips:
    """The skipped answers of one check."""

    def __init__(self, check: CheckDefinition, runs: Runs) -> None:
        self._check, self._runs = check, runs
        self.best = float(not check.lower_is_better)

    @property
    def gates(self) -> bool:
        return self._runs.gates(self._check.check_name)

    @cached_property
    def _looks_now(self) -> bool:
        rows = chain(*self._runs.new[self._check.check_name].values())
        return any(map(_looked, rows)) and not self._runs.sparse

    @cached_property
    def _looked_then(self) -> bool:
        return any(map(_looked, chain(*self._runs.old[self._check.check_name].values())))

    def are_its_doing(self, case_id: str) -> bool:
        """Whether a skip of this case today is down to the answer."""
        rows = self._runs.new[self._check.check_name].get(case_id, [])
        labelled = not self._runs.aligned.has_other_labels(case_id) or any(map(_looked, rows))
        return bool(rows) and labelled and self._looks_now

    def say_nothing_false(self, case_id: str) -> bool:
        """Whether a skip of this case, in either run, can stand for the best score."""
        if self._check.unit or self._check.statistic != "mean" or not self.are_its_doing(case_id):
            return False
        if any(map(_looked, self._runs.old[self._check.check_name][case_id])):
            return True
        # By the labels of its own time, a revised case may have had nothing to check.
        looked = self._looked_then and self._runs.aligned.cases[case_id] not in WITH_ITS_PAGE
        return looked or case_id in self._runs.silent_then

    def stand_in(self, case_id: str, old: list[Score], new: list[Score]) -> float | None:
        """Return what silence counts as. Where it trades places with a failure, it is the best."""
        check = self._check
        fails = any(not check.reaches(score, check.bar) for score in values(old + new))
        is_traded = fails and skips(old) != skips(new)
        return self.best if is_traded and self.say_nothing_false(case_id) else None

    def excused(self, row: Score) -> bool:
        """Whether it is today's row for a refusal that `abstention` has judged."""
        skipped = row.status == "skipped"
        return (
            skipped
            and row.answer_key in self._runs.judged_refusals
            and self.are_its_doing(row.case_id)
        )


def _looked(row: Score) -> bool:
    return row.score is not None or bool(row.no_claim)

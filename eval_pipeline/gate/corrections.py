"""Checks that only a release of ours has redefined. An unchanged project must still pass."""

import json
import re
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property

from eval_pipeline.checks.metrics import mean
from eval_pipeline.checks.rows import EPSILON, CheckDefinition
from eval_pipeline.gate.findings import Comparison
from eval_pipeline.gate.rows import CaseScores, values
from eval_pipeline.messages.errors import counted, some
from eval_pipeline.messages.phrases import Phrase
from eval_pipeline.store.record import Record
from eval_pipeline.store.tables import ANSWERS, CHECKS, RETRIEVALS
from eval_pipeline.targets.rows import by_case

_TOLD = {"citation": "citations", "abstention": "abstained"}
"""Checks of these types score that detail of a reply, where there is one, and not its text."""


def only_corrected(before: str, after: str) -> bool:
    """Whether two identities differ in nothing but the versions of our scoring."""
    return before != after and _unversioned(json.loads(before)) == _unversioned(json.loads(after))


def _unversioned(identity: dict[str, object]) -> dict[str, object]:
    plain = {key: value for key, value in identity.items() if key != "scoring"}
    if isinstance(judge := plain.get("judge"), str):
        plain["judge"] = re.sub(r"/\d+$", "", judge)
    if isinstance(parts := plain.get("parts"), dict):
        plain["parts"] = {name: _unversioned(part) for name, part in parts.items()}
    return plain


class SameReplies:
    """Where the baseline cannot be scored again, today's score of the same reply is its score."""

    def __init__(self, candidate: Record, baseline: Record) -> None:
        self._candidate, self._baseline = candidate, baseline

    def has(self, case_id: str, check: CheckDefinition) -> bool:
        kind = json.loads(check.identity)["type"]
        told = {detail for start, detail in _TOLD.items() if kind.startswith(start)}
        return case_id in self._same and told.isdisjoint(self._same[case_id])

    @cached_property
    def _same(self) -> dict[str, set[str]]:
        """The cases whose answers and passages are as they were, each with its replies' details."""
        candidate, baseline = self._candidate, self._baseline
        if candidate.as_read_now(baseline) != candidate.document_hashes():
            return {}
        then, now = _replies(baseline), _replies(candidate)
        details = defaultdict(set)
        for row in baseline[ANSWERS]:
            if then[row.case_id] == now[row.case_id]:
                details[row.case_id].update(baseline.details(row))
        return details


def _replies(record: Record) -> dict[str, list[tuple[str | None, str | None, list[str | None]]]]:
    hits, passages, replies = (
        by_case(record[RETRIEVALS]),
        record.passage_hashes(),
        defaultdict(list),
    )
    for row in record[ANSWERS]:
        ids = [hit.source_id for hit in hits.get(row[:2], ())]
        replies[row.case_id].append((record.answer_hash(row), passages.get(row[:2]), ids))
    return replies


def note(
    candidate: Record,
    baseline: Record,
    corrected: Collection[str],
    as_they_were: set[str],
    found: Comparison,
) -> None:
    if names := [name for name in corrected if name not in as_they_were]:
        found.notes.append(
            Phrase(
                "This release corrects the scoring of {}, so the baseline's answers were "
                "scored again. After the next promote, that is no longer needed.",
                some(names),
            )
        )
    if as_they_were:
        found.caveats.append(
            Phrase("Compared with an earlier release's scores: {}.", some(sorted(as_they_were)))
        )
    then, now = baseline.document_hashes(), candidate.as_read_now(baseline)
    if ids := [id for id in then if then[id] != now[id]]:
        found.notes.append(
            Phrase(
                "This release reads {} more exactly, which counts as no edit: {}.",
                counted(len(ids), "document"),
                some(ids),
            )
        )


def note_lowered(
    candidate: Record,
    as_defined: Collection[str],
    own: dict[str, CaseScores],
    again: dict[str, CaseScores],
    relabelled: Collection[str],
    found: Comparison,
) -> None:
    """Such a case fails no run, but its owner will want to look at it.

    `as_defined` are the checks that the user has left as they were.
    """
    lowered = {
        id
        for check in candidate[CHECKS]
        if check.check_name in as_defined
        for id, rows in again[check.check_name].items()
        for then, now in [(mean(values(own[check.check_name].get(id, []))), mean(values(rows)))]
        if then is not None and now is not None and (now - then) * check.sign < -EPSILON
    }
    if ids := sorted(lowered.difference(relabelled)):
        found.notes.append(
            Phrase(
                "With these corrections the baseline itself scores lower in {}: {}.",
                counted(len(ids), "case"),
                some(ids, 10),
            )
        )

"""Checks that only a release of ours has redefined. An unchanged project must still pass."""

import json
import re
from collections import defaultdict
from functools import cached_property

from eval_pipeline.checks.rows import CheckDefinition
from eval_pipeline.store.record import Record
from eval_pipeline.store.tables import ANSWERS, RETRIEVALS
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

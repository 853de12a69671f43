"""Pages that retrieval has lost. In a large suite, one page is too little to move a mean."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from statistics import fmean

from eval_pipeline.checks.rows import EPSILON
from eval_pipeline.errors import counted, some
from eval_pipeline.gate.findings import Movement
from eval_pipeline.gate.pairing import Paired
from eval_pipeline.gate.rows import CaseScores
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import Regression
from eval_pipeline.store.tables import CASES, RETRIEVALS
from eval_pipeline.targets.rows import Retrieval, by_case

FEWEST_CASES = 3
"""A page that fewer cases found may be lost by one close call in the ranking."""


class Pages:
    """`revised` are the cases that expected other pages in the baseline, or may have."""

    def __init__(self, candidate: Record, baseline: Record, revised: Collection[str]) -> None:
        self._candidate, self._baseline, self._revised = candidate, baseline, revised

    @cached_property
    def _expected(self) -> dict[str, list[str]]:
        return {row.case_id: [*row.case().relevant] for row in self._candidate[CASES]}

    @cached_property
    def _hits(self) -> list[dict[tuple[str, int], list[Retrieval]]]:
        return [by_case(record[RETRIEVALS]) for record in (self._baseline, self._candidate)]

    @cached_property
    def _former_ids(self) -> dict[str, str]:
        return {new: old for old, new in self._candidate.renamed_since(self._baseline).items()}

    def lost(self, paired: Paired) -> Iterator[Regression]:
        """Each page that enough cases found in every sample, and that none finds now."""
        check = paired.check
        if not (check.guards_pages and paired.summary.losses):
            return
        options = json.loads(check.identity)
        asking: dict[str, list[Movement]] = defaultdict(list)
        for pair in paired.pairs:
            for page in self._expected[pair.case_id]:
                asking[page].append(pair)

        def found(page: str, id: str, scores: CaseScores, now: bool) -> Iterator[bool]:
            """For each sample. A baseline holds neither a reranked order nor its own labels."""
            by_score = options.get("order") == "reranked" or (not now and id in self._revised)
            name = page if now else self._former_ids.get(page, page)
            for row in scores[id]:
                hits = self._hits[now].get(row[:2], [])[: options.get("k")]
                yield bool(row.score) if by_score else any(hit.source_id == name for hit in hits)

        for page, pairs in sorted(asking.items()):
            had = [pair for pair in pairs if all(found(page, pair.case_id, paired.old, False))]
            if len(had) < FEWEST_CASES or fmean(pair.gain for pair in had) > -EPSILON:
                continue
            if not any(any(found(page, pair.case_id, paired.new, True)) for pair in pairs):
                means = fmean(p.baseline for p in had), fmean(p.candidate for p in had)
                ids = [pair.case_id for pair in had]
                reason = f"{counted(len(ids), 'case')} found it, and none does now: {some(ids, 3)}"
                yield Regression(check.check_name, None, *means, "page", 0, reason, page=page)

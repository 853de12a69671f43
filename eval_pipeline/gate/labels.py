"""Cases whose labels changed: whether that corrects the past, and what it may not gain."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable

from eval_pipeline.checks.metrics import mean
from eval_pipeline.gate.rows import CaseScores, values
from eval_pipeline.store.record import Record
from eval_pipeline.store.rows import CaseRow
from eval_pipeline.store.tables import RETRIEVALS
from eval_pipeline.targets.rows import Retrieval

OF_ITS_TIME = "as it was scored then, since what is asked now came with an edit of the pages"
"""The reason of a score of the baseline that a later run left standing."""


def touched(
    cases: Collection[CaseRow], candidate: Record, baseline: Record, more: Iterable[Retrieval] = ()
) -> set[str]:
    """Those of the cases whose pages changed.

    A case's pages are those that it expects now, and those that it retrieved in the baseline or
    in `more`. Where one of the two lists is empty, any change that it could have named counts.
    """
    if not cases:
        return set()
    old, new = candidate.as_read_now(baseline), candidate.document_hashes()
    renamed = candidate.renamed_since(baseline)
    changed = {id for id, _ in old.items() ^ new.items()} - {*renamed, *renamed.values()}
    if not changed:
        return set()
    added, removed = changed - old.keys(), changed - new.keys()
    retrieved: dict[str, set[str]] = defaultdict(set)
    for hit in (*baseline[RETRIEVALS], *more):
        if hit.source_id:
            retrieved[hit.case_id].add(hit.source_id)

    def moved_with_a_page(row: CaseRow) -> bool:
        expects, had = row.case().relevant.keys(), retrieved[row.case_id]
        unnamed = (() if expects else added) if had else (removed if expects else changed)
        return bool(unnamed) or not changed.isdisjoint(had | expects)

    return {row.case_id for row in cases if moved_with_a_page(row)}


def without_unearned_gains(
    old: CaseScores,
    own: CaseScores,
    new: CaseScores,
    relabelled: Iterable[str],
    revised: Collection[str],
    sign: int,
) -> CaseScores:
    """`old`, raised wherever a new label may be all that makes a case look better.

    `own` are the baseline's scores before any was scored again. With several samples only the net
    gain of such cases goes, since noise with its gains cut off would look like a fall.
    """
    gains: dict[str, float] = {}
    for id in relabelled:
        before, after, first = (mean(values(side.get(id, []))) for side in (old, new, own))
        if before is not None and after is not None and first is not None:
            most = math.inf if id in revised else (first - before) * sign
            if most > 0:
                gains[id] = min((after - before) * sign, most)
    unearned = {id: gain for id, gain in gains.items() if gain > 0}
    sampled = any(len(new[id]) > 1 for id in unearned)
    share = max(math.fsum(gains.values()), 0) / math.fsum(unearned.values()) if sampled else 1
    return old | {
        id: [
            row if row.score is None else row._replace(score=row.score + gain * share * sign)
            for row in old[id]
        ]
        for id, gain in unearned.items()
    }

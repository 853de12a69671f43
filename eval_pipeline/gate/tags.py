"""Each check's mean and its movement, over the cases of each tag."""

from collections import defaultdict
from collections.abc import Iterator

from eval_pipeline.checks.scoring import mean
from eval_pipeline.gate.findings import TagSummary
from eval_pipeline.gate.pairing import Paired, values
from eval_pipeline.store.rows import CaseRow


def by_tag(checks: list[Paired], cases: list[CaseRow]) -> Iterator[TagSummary]:
    tagged: dict[str, list[str]] = defaultdict(list)
    for case in cases:
        for tag in set(case.tags or ()):
            tagged[tag].append(case.case_id)
    for check, _, _, new, pairs in checks if tagged else ():
        now = {id: score for id, rows in new.items() if (score := mean(values(rows))) is not None}
        before = {pair.case_id: pair.baseline for pair in pairs}
        for tag, ids in sorted(tagged.items()):
            scores, shared = (
                [now[id] for id in ids if id in now],
                [id for id in ids if id in before],
            )
            if (value := mean(scores)) is not None:
                was = mean([before[id] for id in shared])
                delta = mean([now[id] - before[id] for id in shared])
                yield TagSummary(tag, check.check_name, len(scores), value, len(shared), was, delta)

"""Each check's mean and its movement, over the cases of each tag."""

from collections import defaultdict
from collections.abc import Iterator

from eval_pipeline.checks.metrics import statistic
from eval_pipeline.gate.findings import TagSummary
from eval_pipeline.gate.pairing import Paired
from eval_pipeline.gate.rows import values
from eval_pipeline.store.rows import CaseRow


def by_tag(checks: list[Paired], cases: list[CaseRow]) -> Iterator[TagSummary]:
    tagged: dict[str, list[str]] = defaultdict(list)
    for case in cases:
        for tag in set(case.tags or ()):
            tagged[tag].append(case.case_id)
    for paired in checks if tagged else ():
        name, kind = paired.check.check_name, paired.check.statistic
        now = {id: scores for id, rows in paired.new.items() if (scores := values(rows))}
        compared = {pair.case_id for pair in paired.pairs}
        for tag, ids in sorted(tagged.items()):
            scored, shared = [now[i] for i in ids if i in now], [i for i in ids if i in compared]
            if (value := statistic(kind, scored)) is not None:
                was, after = (statistic(kind, side) for side in paired.samples(shared))
                delta = None if was is None or after is None else after - was
                yield TagSummary(tag, name, len(scored), value, len(shared), was, delta)

"""Whether the run of another commit is sound enough to stand in for the baseline.

It is made in a copy, where what git does not track is missing or is today's. If that breaks it,
anything would pass against it.
"""

from eval_pipeline.datasets.inputs import DEPENDENCY, DOCUMENT, FILE
from eval_pipeline.files import git
from eval_pipeline.files.checkout import DOTENV, is_installed, is_litter
from eval_pipeline.files.text import shown
from eval_pipeline.gate.comparison import compare
from eval_pipeline.gate.findings import Comparison
from eval_pipeline.gate.labels import touched
from eval_pipeline.gate.rules import Rules
from eval_pipeline.lineage.changes import system_changes
from eval_pipeline.messages.errors import some
from eval_pipeline.runtime.scratch import Scratch
from eval_pipeline.store.record import Record
from eval_pipeline.store.tables import ANSWERS, CASES, METRICS, RETRIEVALS
from eval_pipeline.suite.model import Suite


def fault(suite: Suite, record: Record, baseline: Record | None, doubt: str | None) -> str | None:
    """Why it is not. Being worse than the baseline is no fault, if its commits account for that."""
    if not any(metric.scored for metric in record[METRICS]):
        return "none of its cases could be scored."
    if sum(row.error is not None for row in record[ANSWERS]) * 2 > len(record[ANSWERS]):
        return "most of its cases errored."
    if baseline and record.run.selection:
        baseline = baseline.only(record.case_ids)
    if _retrieves_nothing(record) and not (baseline and _retrieves_nothing(baseline)):
        return "it retrieved nothing, as when its index is not in git."
    if baseline is None:
        return None
    found = compare(record, baseline, Rules.of(record.run, None))
    if not (worse := _worse(found, baseline)):
        return None
    said = f"it is worse than the baseline in {some(worse)}"
    changes = [c for c in system_changes(baseline, record) if not c.input.startswith(DEPENDENCY)]
    # The engine's chunks move with a newer reader, whose text is no change of the user's.
    is_reread = "index" in suite.target.stages and record.reader > baseline.reader
    if not (changes or is_reread):
        return f"{said}, though no page, setting or file differs."
    if _has_own_code(record) and all(c.input.startswith(DOCUMENT) for c in changes):
        lost = {m.case_id for m in found.moved if m.gain < 0 and m.check_name in worse}
        rows = [row for row in record[CASES] if row.case_id in lost and found.samples == 1]
        far = sorted(lost - touched(rows, record, baseline, record[RETRIEVALS]))
        if 0 < len(rows) <= 2 * len(far):
            return f"{said}, in cases whose pages did not change: {some(far, 3)}."
    if doubt:
        return f"{said}, and {doubt}"
    if halved := [
        c.name
        for c in found.checks
        if c.baseline
        and (c.delta or 0) * c.weight < -c.baseline / 2
        and not (c.unit or c.lower_is_better)
    ]:
        return f"it has lost over half of the baseline's {some(halved)}."
    return None


def _has_own_code(record: Record) -> bool:
    return record.lists_the_project or any(name.endswith(".py") for name in record.inputs_of(FILE))


def _retrieves_nothing(record: Record) -> bool:
    return {row.retrieved for row in record[ANSWERS]} - {None} == {0}


def _worse(found: Comparison, baseline: Record) -> list[str]:
    """The checks that fell, or that have no score for a larger share of the answers."""
    fell = {row.check_name for row in found.regressions if row.kind != "floor"}
    fell |= {suspect.check_name for suspect in found.suspects}
    scored = {m.check_name: m.scored / (m.scored + m.skipped or 1) for m in baseline[METRICS]}
    return [
        check.name
        for check in found.checks
        if check.name in fell
        or check.errors
        or (found.samples > 1 and found.unjudged and (check.delta or 0) * check.weight < 0)
        or check.scored < scored.get(check.name, 0) * (check.scored + check.skipped) - 0.5
    ]


def doubt(suite: Suite, record: Record, scratch: Scratch) -> str | None:
    """Code of the user's may read any file. The pipeline's own reads only the corpus."""
    root = scratch.original
    read = root if _has_own_code(record) else suite.corpus and suite.corpus.resolve()
    untracked = [
        path
        for path in git.not_checked_out(root)
        if read
        and path.is_relative_to(read)
        and not path.is_relative_to(suite.store_path.resolve())
        and not (is_litter(path) or is_installed(path) or path.suffix in (".lock", ".egg-info"))
    ]
    if not suite.target.is_its_files:
        lacking = some([*map(shown, untracked)], 3)
        return f"ran without {lacking}, which git does not track." if lacking else None
    # Today's index would carry the branch's harm into the ref's run, unless `prepare` rebuilt it.
    as_laid = {*scratch.untouched()}
    rebuilt = {each for path in scratch.others - as_laid for each in (path, *path.parents)}
    kept = [shown(p) for p in untracked if p not in rebuilt and not DOTENV.fullmatch(p.name)]
    return f"ran on your {some(kept, 3)}, which it did not build itself." if kept else None

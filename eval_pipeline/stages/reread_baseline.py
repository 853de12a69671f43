"""The baseline's engine, run again where we now read unchanged files differently.

Its chunks move with a document's text, and its vectors with a model's pooling. That is our doing,
and must not fail the user's change.
"""

from contextlib import ExitStack

from eval_pipeline.checks.rows import Score
from eval_pipeline.datasets.inputs import DEPENDENCY, FILE
from eval_pipeline.evaluator.evaluator import Evaluator
from eval_pipeline.files.hashes import hash_value
from eval_pipeline.gate.alignment import Shared
from eval_pipeline.lineage.mixes import Mixes
from eval_pipeline.lineage.pair import Pair
from eval_pipeline.messages import notices
from eval_pipeline.messages.progress import Progress, watching
from eval_pipeline.replay.mixed_index import MixedIndex
from eval_pipeline.runs.snapshot import Snapshot
from eval_pipeline.store.record import Record
from eval_pipeline.store.tables import ANSWERS, CHECKS, DOCUMENTS, RUNS, SCORES


def reread_scores(
    snapshot: Snapshot, staged: Record, baseline: Record, evaluator: Evaluator
) -> list[Score]:
    """Those of the cases that then retrieve other text. Any other cause must be ruled out."""
    if "index" not in snapshot.suite.target.stages:
        return []
    then, now = (record.inputs_of("embedding").get("") for record in (baseline, staged))
    correction = then and now and then.hash == now.hash and not then.value and now.value
    if staged.reader <= baseline.reader and not correction:
        return []
    run = baseline.run._replace(run_id=snapshot.plan.run_id)
    pair = Pair(snapshot.current_suite(), baseline, staged.updated({RUNS: [run], SCORES: []}))
    pair.documents = {document.id: document for document in staged[DOCUMENTS]}
    upgraded = {
        n for n, c in pair.changes.items() if n.startswith(DEPENDENCY) and c.change == "edited"
    }
    code = upgraded | {name for name in pair.changes if name.startswith(FILE)}
    mixes = Mixes.of(pair)
    if not mixes or code - {DEPENDENCY + "eval-pipeline"} or pair.without_old_text:
        return []
    if not (target := mixes.target(0)) or pair.before.stages != pair.after.stages:
        return []
    documents = mixes.documents(0)
    if correction:
        notices.notice(
            f"This release gives the embedding model its {correction}, so the baseline's engine "
            "was run again with that. After the next promote, that is no longer needed."
        )
    elif {each.id: each.hash for each in documents} == baseline.document_hashes():
        return []
    shared, had = Shared.by(staged, baseline), baseline.passage_hashes()
    ids = [id for id in shared.cases if id not in shared.revised]
    with ExitStack() as stack, watching(Progress()), notices.collecting():
        hits = (index := MixedIndex(pair, mixes, snapshot.cache, stack)).hits(0, ids)
    moved = {id for id in ids if hash_value([hit.text for hit in hits[id]]) != had.get((id, 0))}
    checks = [
        check
        for check in snapshot.suite.checks
        if check.label in shared.checks and not check.reads & {"usage", "index"}
    ]
    setup = evaluator.setup._replace(
        cases=mixes.cases(0, sorted(moved)),
        documents=documents,
        prompt=mixes.prompt(0),
        retrievals=[hit for id in sorted(moved) for hit in hits[id]],
        rerankings=index.rerankings[0],
    )
    wanted = {row[:2]: checks for row in baseline[ANSWERS] if row.case_id in moved}
    judge = snapshot.suite.judge_in_use
    with Evaluator(target, judge, evaluator.meter, setup, evaluator.concurrency) as again:
        rows = again.sample(wanted)
    bars = {check.check_name: check for check in staged[CHECKS]}
    return [Score(*row[:5], bars[row.check_name].passes(row.score), row.reason) for row in rows]

"""Answering and scoring in three kinds of step: one that splits, the shards, one that merges.

They give the tables that `asking.ask` and `judging.scores` give.
"""

from collections.abc import Callable
from typing import NamedTuple

from eval_pipeline.checks.scoring import score_all
from eval_pipeline.llm.ledger import Role
from eval_pipeline.messages import notices
from eval_pipeline.runs.shards import Shard, gather, working
from eval_pipeline.runs.spending import metering
from eval_pipeline.runs.state import RunState
from eval_pipeline.stages import answers as asking
from eval_pipeline.stages.rescores import rescore_baseline
from eval_pipeline.stages.scores import to_score
from eval_pipeline.store.journal import Contents
from eval_pipeline.store.rows import ShardReply
from eval_pipeline.store.tables import ANSWERS, RESCORES, RETRIEVALS, SCORES, SHARD_REPLIES
from eval_pipeline.targets.reply import Asked, Reply


def _begin_answers(flight: RunState) -> None:
    with notices.collecting() as noticed, flight.journal.writing(asking.journal_start(flight)):
        flight.add_notices(noticed)


def _answer(flight: RunState, shard: Shard) -> None:
    journal = flight.journal
    work = asking.Work(
        shard.cases, shard.concurrency, journal.part(shard.number), Contents(), journal.read()
    )
    with working(flight, shard) as (meter, outcome):
        results, outcome.modules = asking.answer(flight, work, meter)
        rows = [ShardReply._make([id, n, _dumped(reply), *rest]) for id, n, reply, *rest in results]
        SHARD_REPLIES.write(shard.folder, rows)


def _dumped(reply: Reply | None) -> str | None:
    return reply.model_dump_json(exclude_none=True) if reply else None


def _merge_answers(flight: RunState) -> None:
    shards = gather(flight, "target")
    rows = {row[:2]: row for shard in shards for row in SHARD_REPLIES.read(shard.folder)}
    ordered = (rows[key] for key in asking.questions_of(flight, flight.active_cases()))
    results = [
        Asked._make([id, sample, reply and Reply.model_validate_json(reply), *rest])
        for id, sample, reply, *rest in ordered
    ]
    modules = {path: hash for shard in shards for path, hash in shard.outcome().modules.items()}
    with notices.collecting() as noticed:
        asking.stage_answers(flight, results, modules)
    flight.add_notices(noticed)


def _score(flight: RunState, shard: Shard) -> None:
    suite, staging, ids = flight.suite, flight.staging, {case.id for case in shard.cases}
    with working(flight, shard) as (meter, _), suite.judge_in_use.open(meter) as judge:
        # From all answers, since what the target reports at all decides what is skipped.
        attempts = to_score(flight, judge, staging.read(ANSWERS), staging.read(RETRIEVALS))
        own = {key: attempt for key, attempt in attempts.items() if key[0] in ids}
        rows = score_all(suite.checks, own, judge, shard.concurrency, batch=flight.plan.batch)
        SCORES.write(shard.folder, rows)


def _merge_scores(flight: RunState) -> None:
    rows = [row for shard in gather(flight, "judge") for row in SCORES.read(shard.folder)]
    places = {row[:2]: at for at, row in enumerate(flight.staging.read(ANSWERS))}
    flight.staging.write(SCORES, sorted(rows, key=lambda row: places[row[:2]]))
    with metering(flight, None) as meter, flight.suite.judge_in_use.open(meter) as judge:
        flight.staging.write(RESCORES, rescore_baseline(flight, judge))


class Sharded(NamedTuple):
    role: Role
    begin: Callable[[RunState], None]
    work: Callable[[RunState, Shard], None]
    merge: Callable[[RunState], None]


SHARDED = {
    "answers": Sharded("target", _begin_answers, _answer, _merge_answers),
    "scores": Sharded("judge", lambda flight: None, _score, _merge_scores),
}

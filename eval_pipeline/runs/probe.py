"""Whether a system's scores vary, found by repeating a few cases before its first baseline."""

import math

from eval_pipeline.checks.rows import EPSILON
from eval_pipeline.errors import InputError, counted, some
from eval_pipeline.evaluator import Evaluator
from eval_pipeline.files.hashes import hash_text
from eval_pipeline.llm.ledger import Ledger, dollars, spend_by_role, spend_lines
from eval_pipeline.llm.model import Meter
from eval_pipeline.store.record import Record
from eval_pipeline.store.store import Store
from eval_pipeline.store.tables import ANSWERS, CALLS, CASES, CHECKS, RETRIEVALS, SCORES
from eval_pipeline.store.texts import documents_of
from eval_pipeline.suite.model import ADVISED_SAMPLES, Suite
from eval_pipeline.targets.code import Modules
from eval_pipeline.targets.setup import Setup

CASES_REPEATED = 5


def may_vary(suite: Suite, record: Record) -> bool:
    """Scores may vary unseen if each case is asked once, and a model or own code has a part."""
    target, once = suite.target, not any(row.sample for row in record[SCORES])
    return once and target.live and bool(target.cost or suite.judging_cost)


def probe(suite: Suite, record: Record) -> list[str]:
    """Return the lines to tell the user. `suite` must be as it was for the run."""
    scores = {(row.case_id, row.check_name): row.score for row in record[SCORES]}
    # A case that fails somewhere is more likely to be one that varies.
    failing = {row.case_id for row in record[SCORES] if row.passed is False}
    plain = {row.case_id for row in record[CASES] if not row.case().planted_pages}
    ids = sorted(plain & {id for id, _ in scores}, key=lambda i: (i not in failing, hash_text(i)))
    chosen = list(dict.fromkeys([*ids[: CASES_REPEATED // 2], *ids[::-1]]))[:CASES_REPEATED]
    suite = suite.with_checks_of(row.case() for row in record[CASES])
    # A timing always varies, and an index never does.
    checks = [c for c in suite.checks if c.scale.unit != "ms" and "index" not in c.reads]
    if not checks:
        return []
    wanted = {(id, sample): checks for id in chosen for sample in range(1, ADVISED_SAMPLES)}
    meter = Meter(Store(suite.store_path).call_cache(), Ledger(suite.budget_usd), suite.prices)
    target = suite.target.model_copy(update={"retries": 0})
    judge, concurrency = suite.judge_in_use, suite.concurrency
    try:
        with Evaluator(target, judge, meter, _setup(suite, record), concurrency) as evaluator:
            rows = evaluator.sample(wanted)
    except InputError as error:
        return [f"Whether the scores vary could not be tried: {error}"]
    usable = [row for row in rows if row.status != "error"]
    if not usable:
        return [f"Whether the scores vary could not be tried: {row.reason}" for row in rows[:1]]

    moved = {
        row.case_id: None
        for row in usable
        if _differ(row.score, scores.get((row.case_id, row.check_name)))
    }
    said = {row.case_id: row.answer for row in record[ANSWERS]}
    tried = f"Asked {counted(len({row.case_id for row in usable}), 'case')} twice more"
    never = {row.check_name for row in record[CHECKS] if row.must_never_fail}
    if broken := [row for row in usable if row.check_name in never and row.score == 0]:
        told = (
            f"{tried}, and {broken[0].case_id} failed {broken[0].check_name}, which must never "
            f"fail: {broken[0].reason}. More `samples` make a run likelier to see that."
        )
    elif moved:
        told = (
            f"{tried}, and the scores of {some(list(moved))} moved, so this baseline will raise "
            f"false alarms. Put `samples: {ADVISED_SAMPLES}` in the suite, then run and promote "
            f"again. A run will then {_price(record)}."
        )
    elif any(row.answer not in (None, said[row.case_id]) for row in usable):
        told = (
            f"{tried}: the answers varied, but no score moved. If others do, set "
            f"`samples: {ADVISED_SAMPLES}`; a run will then {_price(record)}."
        )
    else:
        told = f"{tried}, and nothing varied."
    return [
        told,
        *(f"That took: {line}" for line in spend_lines(spend_by_role(meter.ledger.told()))),
    ]


def _differ(first: float | None, second: float | None) -> bool:
    return first != second if first is None or second is None else abs(first - second) > EPSILON


def _setup(suite: Suite, record: Record) -> Setup:
    return Setup(
        [row.case() for row in record[CASES] if not row.suspended],
        suite.case_source,
        list(documents_of(suite, record, record.document_hashes()).values()),
        record.values().get("prompt"),
        record[RETRIEVALS],
        Modules(suite.folder),
        secrets=suite.target.secrets(),
        conventions=suite.conventions,
    )


def _price(record: Record) -> str:
    answers, costs = len(record[ANSWERS]), [call.cost_usd for call in record[CALLS]]
    asked = f"take {counted(answers * ADVISED_SAMPLES, 'answer')} in place of {answers:,}"
    if not (known := math.fsum(cost or 0 for cost in costs)):
        return asked
    price = dollars(known * ADVISED_SAMPLES)
    return f"{asked}, and cost {'at least' if None in costs else 'about'} {price}"

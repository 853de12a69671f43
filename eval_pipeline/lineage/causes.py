"""The shares of single cases, summed into each check's causes."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping

from eval_pipeline.datasets.inputs import DOCUMENT
from eval_pipeline.gate.findings import Comparison, Movement
from eval_pipeline.lineage.changes import document_ids
from eval_pipeline.lineage.diffs import edit_in_words
from eval_pipeline.lineage.explanation import UNEXPLAINED, Cause, Explained
from eval_pipeline.lineage.pair import Pair
from eval_pipeline.lineage.shares import MANY_DOCUMENTS, Share
from eval_pipeline.messages.errors import counted, some
from eval_pipeline.store.rows import Attribution, Evidence
from eval_pipeline.text.words import terms

MOST_QUESTIONS_READ = 50


def attributions(
    comparison: Comparison, shares: Mapping[Movement, list[Share]]
) -> list[Attribution]:
    parts = _parts_of_metrics(comparison)
    against = str(comparison.baseline_run_id)
    totals: dict[tuple[str, str, str, Evidence], float] = defaultdict(float)
    for move, own in shares.items():
        for share in own if move in parts else ():
            totals[(*move[:2], share.input, share.evidence)] += share.amount * parts[move]
    return [Attribution(against, *key[:3], total, key[3]) for key, total in totals.items()]


def _parts_of_metrics(comparison: Comparison) -> dict[Movement, float]:
    """What turns each movement into its share of the metric's change.

    A percentile is no sum over cases, and nor is a latency of which only some movements are listed.
    Their change is shared among the cases that moved its way.
    """
    moves: dict[str, list[Movement]] = defaultdict(list)
    for move in comparison.moved:
        moves[move.check_name].append(move)
    parts: dict[Movement, float] = {}
    for check in comparison.checks:
        own, delta = moves[check.name], check.delta or 0
        if check.statistic == "mean" and check.unit != "ms":
            parts |= dict.fromkeys(own, 1 / (check.compared or 1))
        else:
            own = [move for move in own if (move.candidate - move.baseline) * delta > 0]
            total = math.fsum(move.candidate - move.baseline for move in own)
            parts |= dict.fromkeys(own, delta / (total or 1))
    return parts


def explained(pair: Pair, comparison: Comparison, rows: list[Attribution]) -> dict[str, Explained]:
    grouped: dict[tuple[str, str, Evidence], list[Attribution]] = defaultdict(list)
    weights = {check.name: check.weight for check in comparison.checks}
    for row in sorted(rows, key=lambda r: (r.contribution * weights[r.check_name], r.case_id)):
        grouped[row.check_name, row.input, row.evidence].append(row)
    traced = Counter((row.check_name, row.case_id) for row in rows if row.evidence == "traced")
    checks = {
        check.name: Explained(check.baseline, check.delta, [], check.weight)
        for check in comparison.checks
        if check.baseline is not None and check.delta is not None
        if check.unit != "ms" or any(name == check.name for name, _, _ in grouped)
    }
    for (name, input, evidence), own in grouped.items():
        total, cases = math.fsum(row.contribution for row in own), [row.case_id for row in own]
        parts = _details(pair, input, cases)
        if evidence == "traced" and (shared := sum(traced[name, id] > 1 for id in cases)):
            parts.insert(0, f"shares {counted(shared, 'case')} with other suspects")
        checks[name].causes.append(Cause(input, total, evidence, cases, "; ".join(parts) or None))
    for check in checks.values():
        check.causes.sort(key=lambda c: (-round(abs(c.contribution), 12), check.gain(c), c.input))
    return checks


def _details(pair: Pair, input: str, cases: list[str]) -> list[str]:
    if input == UNEXPLAINED:
        return ["suspect noise, or drift behind the target"]
    if input == MANY_DOCUMENTS:
        return ["many changed documents, which were not told apart"]
    change, parts = pair.changes[input], []
    if change.change == "edited" and (texts := pair.texts(change)):
        asked = (pair.cases[id] for id in cases[:MOST_QUESTIONS_READ] if input != "prompt")
        about = " ".join(f"{case.question} {case.expected_answer or ''}" for case in asked)
        parts.append(edit_in_words(*texts, set(terms(about))))
    if ids := document_ids(change):
        newcomers = Counter(source for id in cases for source in _newcomers(pair, id, ids))
        if usual := [f'"{id}"' for id, n in newcomers.most_common(2) if n * 2 >= len(cases)]:
            subject = "these cases now retrieve" if cases[1:] else "the case now retrieves"
            parts.append(f"{subject} {some(usual)}")
    return parts


def _newcomers(pair: Pair, case_id: str, ids: list[str]) -> list[str]:
    """The document, if the case gained it, or what took its place. A longer list gains nothing."""
    old, new = ([hit.source_id for hit in s.hits(case_id)] for s in (pair.before, pair.after))
    come = [id for id in dict.fromkeys(new[: len(old) or None]) if id and id not in old]
    had, has = (sum(id in ids for id in sources) for sources in (old, new))
    return come if has < had else [id for id in come if id in ids and not had]


def idle_documents(pair: Pair, rows: list[Attribution]) -> tuple[list[str], list[str]]:
    """Of the changed documents with no share: those that some case covers, and the others."""
    credited = {row.input for row in rows}
    idle = [name for name in pair.changes if name.startswith(DOCUMENT) and name not in credited]
    if not idle or MANY_DOCUMENTS in credited or not pair.reports_sources:
        return [], []
    covered = {name for id in pair.cases for name in pair.near(id)}
    cleared = covered - {name for id in pair.uncompared for name in pair.near(id)}
    return [n for n in idle if n in cleared], [n for n in idle if n not in covered]

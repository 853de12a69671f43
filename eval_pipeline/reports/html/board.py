"""The page of a sweep: its table, quality against cost, and the cases on which two differ."""

from collections import defaultdict
from typing import Any, NamedTuple

from eval_pipeline.checks.rows import grouped, mean, values
from eval_pipeline.errors import clipped
from eval_pipeline.gate.standings import Candidate
from eval_pipeline.reports import wording
from eval_pipeline.reports.html.rendering import rendered_page
from eval_pipeline.reports.sheets import worst_samples
from eval_pipeline.reports.standings import Board
from eval_pipeline.store.record import Record
from eval_pipeline.store.tables import ANSWERS, CASES, CHECKS, RETRIEVALS, SCORES
from eval_pipeline.suite.locating import with_suite

TOP, BOTTOM = 20, 256
UNKNOWN, PRICED_WIDTH = 100, 68
"""Across the plot, places are in per cent, so that its text keeps its size on a phone."""
MOST_CELLS = 30_000
"""The page holds at most this many pairs of a case and a candidate."""
MOST_CHARACTERS = 10_000_000
"""Answers are held whole, since two may differ anywhere, until they take this much."""
LONGEST_LINE = 400


class Dot(NamedTuple):
    x: float
    y: float
    labels: list[str]
    """Those of the candidates that stand at this spot."""
    told: list[str]
    kind: str


class Plot(NamedTuple):
    axis: str
    dots: list[Dot]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def html_board(board: Board) -> str:
    made = [each for each in board.rows if each.record and each.comparison]
    suite = next((each.record.run.suite_file for each in made[::-1] if each.record), None)
    command = with_suite("`eval-pipeline report RUN --against RUN`", suite).strip("`")
    parts = {"plot": _plot(board, made), "data": _cases(board, made), "command": command}
    return rendered_page("board.html", "board.js", "en", board=board, **parts)


def _plot(board: Board, made: list[Candidate]) -> Plot | None:
    """Where nothing has a price, time is the cost."""
    found, is_priced = board.standings, board.is_priced
    points = []
    for each in made:
        checks = each.comparison.checks if each.comparison else []
        quality = next((c.value for c in checks if c.name == found.by.check_name), None)
        cost = each.cost_usd if is_priced else each.latency_ms
        if quality is not None and (is_priced or cost is not None) and not each.reason:
            points.append((each, cost, quality))
    if not points:
        return None
    costs = [cost for _, cost, _ in points]
    dearest, width = max(cost or 0 for cost in costs) or 1, PRICED_WIDTH if None in costs else 100
    low, high = (end(quality for *_, quality in points) for end in (min, max))
    low, high = (low - 0.05, high) if low == high else (low, high)

    def placed(cost: float | None, quality: float) -> tuple[int, int]:
        x = UNKNOWN if cost is None else cost / dearest * width
        return round(x), round(BOTTOM - (quality - low) / (high - low) * (BOTTOM - TOP))

    def priced(cost: float | None) -> str:
        if cost is None:
            return "unknown"
        return f"${wording.number(cost)}" if is_priced else f"{cost:,.{int(dearest < 10)}f} ms"

    dots: list[Dot] = []
    for each, cost, quality in sorted(points, key=lambda point: point[0] is not found.winner):
        x, y = placed(cost, quality)
        if not (dot := next((d for d in dots if abs(d.x - x) < 5 and abs(d.y - y) < 8), None)):
            kind = "winner" if each is found.winner else "now" if each is found.present else ""
            dots.append(dot := Dot(x, y, [], [], kind))
        dot.labels.append(board.number(each))
        dot.told.append(f"{board.name(each)}: {wording.number(quality)}, {priced(cost)}")
    ticks = (0, dearest, None) if None in costs else (0, dearest / 2, dearest)
    return Plot(
        "Cost of an answer" if is_priced else "Median latency, as no answer has a price",
        dots,
        [(placed(cost, low)[0], priced(cost)) for cost in ticks],
        [(placed(0, y)[1], wording.number(y)) for y in (low, (low + high) / 2, high)],
    )


def _cases(board: Board, made: list[Candidate]) -> dict[str, Any]:
    """Only those whose scores differ somewhere, and each distinct text once."""
    found, records = board.standings, [each.record for each in made if each.record]
    checks = [check for check in records[0][CHECKS] if check.unit != "ms"]
    checks.sort(key=lambda check: check.check_name != found.by.check_name)
    names = [check.check_name for check in checks]
    scores = [_scores(each, names) for each in records]
    differing = [
        row for row in records[0][CASES] if len({own.get(row.case_id) for own in scores}) > 1
    ]
    differing.sort(key=lambda row: len({own.get(row.case_id, (0,))[0] for own in scores}) == 1)
    texts: dict[str, int] = defaultdict(lambda: len(texts))
    listed = differing[: MOST_CELLS // len(made)]
    replies = [_replies(each, names, {row.case_id for row in listed}) for each in records]
    cases, room = [], MOST_CHARACTERS
    for row in listed:
        if room < 0:
            break
        told = [own.get(row.case_id, ["", ""]) for own in replies]
        room -= sum(map(len, {text for own in told for text in own if text not in texts}))
        cases.append(
            {
                "id": row.case_id,
                "question": clipped(row.question, LONGEST_LINE),
                "scores": [own.get(row.case_id) or [None] * len(names) for own in scores],
                "texts": [[texts[text] for text in own] for own in told],
            }
        )
    other = found.winner or found.leader or made[-1]
    return {
        "names": [*map(board.name, made)],
        "other": made.index(other),
        "checks": [{"name": check.check_name, "sign": check.sign} for check in checks],
        "cases": cases,
        "texts": [*texts],
        "left_out": len(differing) - len(cases),
    }


def _scores(record: Record, names: list[str]) -> dict[str, tuple[float | None, ...]]:
    rows = grouped(record[SCORES])
    means = {id: [mean(values(rows[n].get(id, []))) for n in names] for id in record.case_ids}
    return {id: tuple(each and round(each, 6) for each in own) for id, own in means.items()}


def _replies(record: Record, names: list[str], ids: set[str]) -> dict[str, list[str]]:
    """Return each case's worst sample: its answer, its sources, and each check's reason."""
    worst = worst_samples(record)
    shown = {(id, worst.get(id, 0)) for id in ids}
    sources = defaultdict(list)
    for hit in (hit for hit in record[RETRIEVALS] if hit.answer_key in shown):
        sources[hit.case_id].append(hit.chunk_id or hit.source_id or "?")
    reasons = {(r.case_id, r.check_name): r.reason for r in record[SCORES] if r.answer_key in shown}
    return {
        row.case_id: [
            row.error or row.answer or "",
            ", ".join(sources[row.case_id]),
            *(clipped(reasons.get((row.case_id, name)) or "", LONGEST_LINE) for name in names),
        ]
        for row in record[ANSWERS]
        if row.key in shown
    }

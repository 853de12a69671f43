"""A row for each case and check."""

from eval_pipeline.datasets.history import transcript
from eval_pipeline.reports.report import Report
from eval_pipeline.reports.rows import as_csv

_COLUMNS = (
    *("run_id", "case_id", "check_name", "state", "score", "baseline", "passed", "reason"),
    *("tags", "question", "answer", "baseline_answer", "history", "drafted_by"),
    *("known_failure", "partial"),
)


def csv_report(report: Report) -> str:
    rows = []
    for sheet in report.sheets:
        answers = [side[0].answer if side else None for side in (sheet.samples, sheet.before)]
        history = transcript(sheet.history) or None
        more = sheet.drafted_by, sheet.known_failure, report.result.comparison.partial
        case = ", ".join(sheet.tags), sheet.question, *answers, history, *more
        rows += [(report.result.run.run_id, sheet.case_id, *mark, *case) for mark in sheet.marks]
    return as_csv(_COLUMNS, rows)

"""A run's metrics, findings and verdict, in a terminal."""

from rich.console import Console

from eval_pipeline.messages.errors import clipped
from eval_pipeline.reports import wording
from eval_pipeline.reports.metrics import metrics_table
from eval_pipeline.reports.terminal import VERDICT_STYLES, plain, print_table, say
from eval_pipeline.runs.result import Result


def print_findings(out: Console, result: Result) -> None:
    say(out, wording.title(result), "bold")
    say(out)
    header, *rows = metrics_table(result.comparison)
    regressed = {regression.check_name for regression in result.comparison.regressions}
    cells = ([plain(cell, "red" if row[0] in regressed else "") for cell in row] for row in rows)
    print_table(out, header, cells, numeric=range(1, len(header)))
    for section in wording.sections(result):
        print_section(out, section)
    say(out)


def print_section(out: Console, section: wording.Section) -> None:
    say(out)
    say(out, section.title, "bold")
    for line in section.lines:
        say(out, f"  {clipped(line.text, 600)}")
        if line.detail:
            say(out, f"      {clipped(line.detail)}", "dim")


def print_result(out: Console, result: Result) -> None:
    print_findings(out, result)
    comparison = result.comparison
    say(out, wording.verdict(comparison), f"bold {VERDICT_STYLES[comparison.verdict]}")

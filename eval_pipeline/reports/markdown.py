"""A run's summary as Markdown."""

import re
from collections.abc import Sequence

from eval_pipeline.reports import wording
from eval_pipeline.reports.metrics import metrics_table
from eval_pipeline.reports.result import Result

# Markup, and what makes a bare address into a link. An underscore within a word is not markup.
_SPECIAL = re.compile(r"[\\`*\[\]<>|~&#!$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+]")


def escaped(text: str, longest: int = 600) -> str:
    printable = "".join(c if c.isprintable() else " " for c in text)
    return _SPECIAL.sub(r"\\\g<0>", wording.clipped(printable, longest))


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    cells = [[escaped(cell, 120) for cell in row] for row in (header, *rows)]
    cells.insert(1, ["---"] * len(header))
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def summary(result: Result) -> str:
    header, *rows = metrics_table(result.comparison)
    blocks = [
        f"## {escaped(wording.verdict(result.comparison).replace('`', ''))}",
        escaped(wording.title(result)),
        table(header, rows),
    ]
    for section in wording.sections(result):
        items = [
            f"- {escaped(text)}"
            + (f": {escaped(detail, wording.LONGEST_DETAIL)}" if detail else "")
            for text, detail in section.lines
        ]
        blocks += [f"### {section.title}", "\n".join(items)]
    return "\n\n".join(blocks) + "\n"

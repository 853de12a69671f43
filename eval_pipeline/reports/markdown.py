"""A run's summary as Markdown."""

import re
from collections.abc import Sequence

from eval_pipeline.errors import LONGEST_DETAIL, clipped
from eval_pipeline.reports import wording
from eval_pipeline.reports.next_steps import NextStep
from eval_pipeline.reports.result import Result
from eval_pipeline.reports.sheets import Sheet
from eval_pipeline.reports.summary import Summary

MOST_BYTES = 60_000
"""GitHub refuses a comment of over 65,536 characters."""
MOST_CHECKS = 50
LONGEST_ANSWER = 400

# Markup, and what makes a bare address into a link. An underscore within a word is not markup.
_SPECIAL = re.compile(
    r"[\\`*\[\]<>|~&#!$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+]|(?<=^\d)[.)](?= )"
)


def escaped(text: str, longest: int = 600) -> str:
    printable = "".join(c if c.isprintable() else " " for c in text)
    return wording.unmentioned(_SPECIAL.sub(r"\\\g<0>", clipped(printable, longest)))


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    cells = [[escaped(cell, 120) for cell in row] for row in (header, *rows)]
    cells.insert(1, ["---"] * len(header))
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def section(part: wording.Section) -> str:
    items = (
        f"- {escaped(text)}" + (f": {escaped(detail, LONGEST_DETAIL)}" if detail else "")
        for text, detail, _ in part.lines
    )
    return "\n".join([f"### {part.title}", "", *items])


def answers(sheets: Sequence[Sheet]) -> str:
    lines = ["### Answers of the worst cases", ""]
    for sheet in sheets:
        lines.append(f"- {escaped(sheet.case_id)}")
        lines += (f"  - **{key}:** {escaped(text)}" for key, text in sheet.exchange(LONGEST_ANSWER))
    return "\n".join(lines)


def code(text: str, language: str = "") -> str:
    """Return a block that shows the text as it is."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text}\n{fence}"


def next_steps(steps: Sequence[NextStep]) -> str:
    blocks = ["### What to do next"]
    for text, commands in steps:
        blocks.append(escaped(text, 2000))
        if script := "\n".join(commands):
            blocks.append(code(script, "diff" if "\ndiff --git " in script else "sh"))
    return "\n\n".join(blocks)


def summary(result: Result, worst: Sequence[Sheet] = (), steps: Sequence[NextStep] = ()) -> str:
    """The `worst` cases are shown with their question and both answers."""
    found = Summary.of(result)
    header, *rows = found.table
    blocks = [
        f"## {escaped(found.headline.replace('`', ''), 2000)}",
        escaped(found.title),
        found.tally,
        table(header, rows[:MOST_CHECKS]),
        *[f"… and {len(rows) - MOST_CHECKS:,} more checks."] * (len(rows) > MOST_CHECKS),
    ]
    blocks += map(escaped, found.legend)
    parts = [*map(section, found.sections.values())]
    at = len(found.sections.keys() & {"regressions", "causes", "stale"})
    advice = [next_steps(steps)] * bool(steps) + [answers(worst)] * bool(worst)
    blocks += [*parts[:at], *advice, *parts[at:]]
    whole = "\n\n".join(blocks).encode(errors="replace")
    if len(whole) > MOST_BYTES:
        whole = whole[:MOST_BYTES].rpartition(b"\n")[0] + "\n\n… cut short.".encode()
    return whole.decode() + "\n"

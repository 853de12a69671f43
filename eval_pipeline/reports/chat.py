"""A message for Slack, or for a webhook that takes the same."""

import html
from collections.abc import Iterable

from eval_pipeline.messages.errors import clipped
from eval_pipeline.reports import wording
from eval_pipeline.reports.summary import headline
from eval_pipeline.runs.result import Result

MOST_LINES = 5


def summary(result: Result) -> dict[str, object]:
    comparison = result.comparison
    regressions = [wording.regression_line(row).text for row in comparison.regressions]
    parts = {
        "Top causes": [line.text for line in wording.cause_lines(result)],
        "Regressions": regressions,
        "Could not be judged": comparison.unjudged,
    }
    lines = [f"{wording.title(result)} · {result.run.trigger}"]
    for heading, items in parts.items():
        hidden = len(items) - MOST_LINES
        lines += [f"{heading}:"] * bool(items) + [f"• {item}" for item in items[:MOST_LINES]]
        lines += [f"… and {hidden:,} more"] * (hidden > 0)
    return message(headline(comparison), lines)


def message(headline: str, lines: Iterable[str]) -> dict[str, object]:
    text = "\n".join(clipped(line, 300) for line in (headline, *lines))
    # Slack's mentions and links are in angle brackets; other services read a bare @name.
    safe = wording.unmentioned(html.escape(text, quote=False)).encode(errors="replace").decode()
    return {"text": safe, "mrkdwn": False, "unfurl_links": False}

"""A message for Slack or a webhook that takes the same, and its card for Microsoft Teams."""

import html
from collections.abc import Iterable

from eval_pipeline.errors import clipped
from eval_pipeline.reports import wording
from eval_pipeline.reports.result import Result
from eval_pipeline.reports.summary import headline
from eval_pipeline.suite.locating import with_suite

MOST_LINES = 5

_TEAMS_HOSTS = (".logic.azure.com", ".logic.azure.us", ".api.powerplatform.com")


def summary(result: Result) -> dict[str, object]:
    comparison, suite = result.comparison, result.run.suite_file
    regressions = [wording.regression_line(row).text for row in comparison.regressions]
    parts = {
        "Top causes": [line.text for line in wording.cause_lines(result)],
        "Regressions": regressions,
        "Stale labels": [wording.stale_line(label).text for label in result.stale_labels],
        "Could not be judged": [with_suite(each, suite) for each in comparison.unjudged],
    }
    lines = [f"{wording.title(result)} · {result.run.trigger}"]
    for heading, items in parts.items():
        hidden = len(items) - MOST_LINES
        lines += [f"{heading}:"] * bool(items) + [f"• {item}" for item in items[:MOST_LINES]]
        lines += [f"… and {hidden:,} more"] * (hidden > 0)
    return message(with_suite(headline(comparison), suite), lines)


def message(headline: str, lines: Iterable[str]) -> dict[str, object]:
    text = "\n".join(clipped(line, 300) for line in (headline, *lines))
    # Slack's mentions and links are in angle brackets; other services read a bare @name.
    safe = wording.unmentioned(html.escape(text, quote=False)).encode(errors="replace").decode()
    return {"text": safe, "mrkdwn": False, "unfurl_links": False}


def for_host(message: dict[str, object], host: str) -> dict[str, object]:
    """Add a card for a Teams workflow, which accepts a bare text and then fails to post it.

    The text stays, for a flow of the user's own on the same hosts.
    """
    if not host.endswith(_TEAMS_HOSTS):
        return message
    lines = html.unescape(str(message["text"])).split("\n")
    # A TextRun is shown as it is, where a TextBlock would be read as Markdown.
    runs = ({"type": "TextRun", "text": line} for line in lines)
    body = [{"type": "RichTextBlock", "inlines": [run]} for run in runs]
    card = {"type": "AdaptiveCard", "version": "1.2", "body": body}
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return message | {"type": "message", "attachments": [attachment]}

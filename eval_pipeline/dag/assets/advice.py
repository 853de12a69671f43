"""What to do next, in Dagster's UI: each command becomes a link to its job in the Launchpad."""

import json
import re
import shlex
from typing import Any
from urllib.parse import quote

from eval_pipeline.dag.assets.options import RESOURCE
from eval_pipeline.reports import markdown
from eval_pipeline.reports.next_steps import NextSteps
from eval_pipeline.reports.report import Report
from eval_pipeline.reports.summary import headline

NEXT = "what to do next"


def advice(report: Report) -> str | None:
    """Return the verdict and the next steps as Markdown, or None if there is nothing to do."""
    items = [
        " ".join([f"{number}.", markdown.escaped(step.text, 2000), *links])
        for number, step in enumerate(NextSteps(report), 1)
        for links in [(_in_the_ui(each, report.suite.slug) for each in step.commands)]
    ]
    verdict = markdown.escaped(headline(report.result.comparison).replace("`", ""), 2000)
    return "\n".join([f"**{verdict}**", "", *items]) if items else None


def _in_the_ui(command: str, slug: str) -> str:
    """A command that no job stands for is shown as it is."""
    words, named = iter(shlex.split(command)), dict[str, Any]()
    program, verb = next(words), next(words, "")
    for word in words:
        if word == "--case":
            named.setdefault("cases", []).append(next(words, ""))
        elif word == "--suite":
            next(words, "")
        else:
            named |= {word[2:]: True} if word.startswith("--") else {"run": word}
    if program == "eval-pipeline" and verb in _KEYS and named.keys() <= _KEYS[verb]:
        if verb != "run":
            return _link(verb, slug, {"ops": {f"{slug}__{verb}": {"config": named}}})
        config = {"resources": {RESOURCE: {"config": named}}} if named else {}
        return _link("experiment" if named else "evaluate", slug, config)
    fence = "`" * (1 + max(map(len, re.findall("`+", command)), default=0))
    return f"{fence} {' '.join(command.splitlines())} {fence}"


_KEYS = {
    "run": {"cases", "failed"},
    "promote": {"run", "cases"},
    "explain": {"run", "cases", "replay", "commits", "fix"},
}
"""By command, the flags that its job takes under the same name."""
_LABELS = {"evaluate": "Run", "experiment": "Check", "promote": "Accept", "explain": "Explain"}


def _link(job: str, slug: str, config: dict[str, Any]) -> str:
    text = quote(json.dumps(config, ensure_ascii=False).encode(errors="replace"), safe=":,{}[]")
    return f"[{_LABELS[job]}](/guess/{job}_{slug}/playground/setup?config={text})"

"""What to do next, in Dagster's UI: each command becomes a link to its job in the Launchpad."""

import json
import shlex
from typing import Any
from urllib.parse import quote

from eval_pipeline.dag.assets.options import RESOURCE
from eval_pipeline.reports import markdown
from eval_pipeline.reports.next_steps import NextSteps
from eval_pipeline.reports.report import Report

_KEYS = {
    "run": {"cases", "failed"},
    "promote": {"run", "cases"},
    "explain": {"run", "cases", "replay", "commits", "fix"},
}
"""By command, the flags that its job takes under the same name."""
_LABELS = {"evaluate": "Run", "experiment": "Check", "promote": "Accept", "explain": "Find a fix"}
_LONGEST_IN_PLACE = 999
"""Dagster hides longer Markdown behind a link."""


def advice(report: Report) -> dict[str, str]:
    """Return the Markdown of each next step by its label, in parts that Dagster shows in place."""
    found = {}
    for number, step in enumerate(NextSteps(report), 1):
        label, text = f"next step {number}", markdown.escaped(step.text, 2000)
        how = "\n\n".join(_in_the_ui(each, report.suite.slug) for each in step.commands)
        if len(whole := f"{text}\n\n{how}".strip()) <= _LONGEST_IN_PLACE or not how:
            found[label] = whole
        else:
            found |= {label: text, f"how to take step {number}": how}
    return found


def _in_the_ui(command: str, slug: str) -> str:
    """A command that no job stands for, such as one that applies a patch, is shown as it is."""
    verb, named = _parsed(command) if command.startswith("eval-pipeline ") else ("", {})
    if verb not in _KEYS or named.keys() - _KEYS[verb]:
        return markdown.code(command)
    if verb != "run":
        return _link(verb, slug, {"ops": {f"{slug}__{verb}": {"config": named}}})
    config = {"resources": {RESOURCE: {"config": named}}} if named else {}
    return _link("experiment" if named else "evaluate", slug, config)


def _parsed(command: str) -> tuple[str, dict[str, Any]]:
    """Return the name of one of our commands, and its arguments as a job's config has them."""
    words, named = iter(shlex.split(command)[1:]), dict[str, Any]()
    verb = next(words)
    for word in words:
        if word == "--case":
            named.setdefault("cases", []).append(next(words))
        elif word == "--suite":
            next(words)
        else:
            named |= {word[2:]: True} if word.startswith("--") else {"run": word}
    return verb, named


def _link(job: str, slug: str, config: dict[str, Any]) -> str:
    text = quote(json.dumps(config, ensure_ascii=False).encode(errors="replace"), safe=":,{}[]")
    return f"[{_LABELS[job]}](/guess/{job}_{slug}/playground/setup?config={text})"

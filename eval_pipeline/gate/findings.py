"""A finding: one thing that the gate has to say. findings.toml gives its effect and sentence."""

import tomllib
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, Literal, NamedTuple

from eval_pipeline.errors import counted, some
from eval_pipeline.files.typed import adapter
from eval_pipeline.phrases import Phrase
from eval_pipeline.store.rows import Run, Sentence

Effect = Literal["regressed", "unjudged", "caveat", "note"]


@cache
def codes() -> dict[str, dict[str, Any]]:
    return tomllib.loads((files(__package__) / "findings.toml").read_text("utf-8"))


class Finding(NamedTuple):
    code: str
    effect: Effect
    cases: list[str]
    text: Sentence
    """A `Phrase`, which keeps the finding's facts apart from its words."""

    @classmethod
    def of(cls, code: str, cases: Iterable[str] = (), *facts: object) -> "Finding":
        entry, ids = codes()[code], [*cases]
        count = counted(len(ids), entry.get("noun", "case"))
        return cls(code, entry["effect"], ids, Phrase(entry["en"], count, some(ids), *facts))


def if_any(code: str, cases: Iterable[str], *facts: object) -> list[Finding]:
    """Return the finding about these cases, unless there are none."""
    return [Finding.of(code, ids, *facts)] if (ids := [*cases]) else []


def if_named(code: str, names: Sequence[str], *facts: object) -> list[Finding]:
    """Return the finding whose last fact is these checks, unless there are none."""
    return [Finding.of(code, (), *facts, some(names, 20))] if names else []


def with_findings(run: Run, findings: list[Finding]) -> Run:
    """Keep with a run what holds against any baseline, such as a budget that ran out."""
    kept = adapter(list[Finding]).dump_json(findings).decode()
    return run._replace(findings=kept if findings else None)


def findings_of(run: Run) -> list[Finding]:
    return [*adapter(list[Finding]).validate_json(run.findings)] if run.findings else []

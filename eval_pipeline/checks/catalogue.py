"""From a suite's entry to a check. Every module of this package is searched for check types."""

import importlib
import json
import pkgutil
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from eval_pipeline.checks.base import CHECK_TYPES, Check
from eval_pipeline.checks.rows import CheckDefinition
from eval_pipeline.datasets.cases import Case
from eval_pipeline.errors import choices, suggestion
from eval_pipeline.options import explain

_BESIDE_OPTIONS = ("judge", "parts", "passing", "scoring", "refusals", "base_url")
"""What else an identity may hold."""


@cache
def check_types() -> dict[str, type[Check]]:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        importlib.import_module(f"{__package__}.{module.name}")
    return dict(sorted(CHECK_TYPES.items()))


def expand(entry: object) -> tuple[type[Check], dict[str, Any]]:
    """The class and the options of an entry. `recall@3` is short for `{type: recall, k: 3}`."""
    options = {"type": entry} if isinstance(entry, str) else entry
    if not isinstance(options, dict) or not isinstance(options.get("type"), str):
        raise ValueError("a check is a name such as recall@3, or a mapping with a type.")
    name, k = re.sub(r"\s", "", options["type"]).partition("@")[::2]
    if not (model := CHECK_TYPES.get(name) or check_types().get(name)):  # Spare the imports.
        raise ValueError(f'unknown check "{name}".{choices(name, list(check_types()))}')
    if "@" not in options["type"]:
        return model, {**options, "type": name}
    key = next((key for key in ("k", "statistic") if key in model.model_fields), None)
    if key is None:
        raise ValueError(f"{name} does not look at a ranking. Remove the @{k}.")
    if key in options:
        raise ValueError(f"{key} is given twice. Keep either the @ or the key.")
    return model, {**options, "type": name, key: k}


def parse_check(entry: object, folder: Path = Path()) -> Check:
    model, options = expand(entry)
    return model.model_validate(options, context={"folder": folder})


def validated(
    entry: object, place: str, context: dict[str, Any], problems: list[str]
) -> Check | None:
    """The check or, with its mistakes added to `problems`, None."""
    try:
        model, options = expand(entry)
    except ValueError as error:
        problems.append(f"{place}: checks: {error}")
        return None
    try:
        return model.model_validate(options, context=context)
    except ValidationError as error:
        problems += explain(error, model, entry, place, within=f"checks.{options['type']}")
        return None


def restored(row: CheckDefinition, folder: Path) -> Check:
    """A check as a stored run scored by it."""
    options = {k: v for k, v in json.loads(row.identity).items() if k not in _BESIDE_OPTIONS}
    gating = {"name": row.check_name, "threshold": row.threshold, "gate": "off"}
    return parse_check(options | gating, folder)


def unmet(check: Check, cases: Sequence[Case]) -> str | None:
    """If it would be skipped throughout, and so never fail: what no case has, and what to do."""
    if check.gate_mode == "off" and check.floor is None:
        return None
    if not (covered := [case for case in cases if check.covers(case)]):
        known = {tag for case in cases for tag in case.tags}
        hint = suggestion(check.tags[0], known) or " Add it, or remove the check."
        return f'has the tag "{check.tags[0]}".{hint}'
    if not all(map(check.lacks, covered)):
        return None
    which = "that it covers " * (len(covered) < len(cases))
    return f"{which}has {check.lacks(covered[0])}. Add the labels, or remove the check."

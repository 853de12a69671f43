"""From a suite's entry to a check. Every module of this package is searched for check types."""

import importlib
import pkgutil
import re
from functools import cache
from typing import Any

from eval_pipeline import checks
from eval_pipeline.checks.base import CHECK_TYPES, Check
from eval_pipeline.errors import choices


@cache
def check_types() -> dict[str, type[Check]]:
    for module in pkgutil.iter_modules(checks.__path__):
        importlib.import_module(f"{checks.__name__}.{module.name}")
    return dict(sorted(CHECK_TYPES.items()))


def expand(entry: object) -> tuple[type[Check], dict[str, Any]]:
    """The class and the options of an entry. `recall@3` is short for `{type: recall, k: 3}`."""
    options = {"type": entry} if isinstance(entry, str) else entry
    if not isinstance(options, dict) or not isinstance(options.get("type"), str):
        raise ValueError("a check is a name such as recall@3, or a mapping with a type.")
    name, k = re.sub(r"\s", "", options["type"]).partition("@")[::2]
    if name not in check_types():
        raise ValueError(f'unknown check "{name}".{choices(name, list(check_types()))}')
    model = check_types()[name]
    if "@" not in options["type"]:
        return model, {**options, "type": name}
    if "k" not in model.model_fields:
        raise ValueError(f"{name} does not look at a ranking. Remove the @{k}.")
    if "k" in options:
        raise ValueError("k is given twice. Keep either the @ or the key.")
    return model, {**options, "type": name, "k": k}


def parse_check(entry: object) -> Check:
    if isinstance(entry, Check):
        return entry
    model, options = expand(entry)
    return model.model_validate(options)

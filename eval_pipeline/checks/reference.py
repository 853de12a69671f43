"""The catalogue, described from its own models."""

import inspect
import json
from importlib import import_module
from typing import Any, Literal, NamedTuple, get_args, get_origin

from pydantic.fields import FieldInfo

from eval_pipeline.checks.base import Check
from eval_pipeline.checks.catalogue import check_types

_FIRST = (
    *("strings", "structure", "privacy", "tools", "likeness", "answers", "citations"),
    *("faithfulness", "graded", "ranking", "evidence", "context", "index", "usage"),
)
"""The order of the families. Any others follow."""


class Option(NamedTuple):
    name: str
    values: str
    """Its choices and its default."""
    meaning: str


class CatalogueEntry(NamedTuple):
    type: str
    summary: str
    details: str
    better: str
    gate: str
    needs: str
    options: list[Option]


class Family(NamedTuple):
    title: str
    details: str
    entries: list[CatalogueEntry]


def _paragraphs(documented: object) -> tuple[str, str]:
    first, _, rest = (inspect.getdoc(documented) or "").partition("\n\n")
    return " ".join(first.split()), " ".join(rest.split())


def _option(name: str, field: FieldInfo) -> Option:
    default: Any = None if field.is_required() else field.get_default(call_default_factory=True)
    kind = field.annotation
    if get_origin(kind) is list:
        [kind], default = get_args(kind), None
    if get_origin(kind) is Literal:
        values = ", ".join(each + " (default)" * (each == default) for each in get_args(kind))
    elif field.is_required():
        values = "required"
    else:
        values = "" if default in (None, {}) else f"default {json.dumps(default)}"
    return Option(field.alias or name, values, field.description or "")


def common_options() -> list[Option]:
    return [_option(name, field) for name, field in Check.model_fields.items() if name != "type"]


def _entry(model: type[Check]) -> CatalogueEntry:
    usual = model.model_construct(type=model.model_fields["type"].default)
    if usual.gate_mode == "case":
        gate = f"case, threshold {usual.threshold:g}"
    else:
        drop = f"{usual.allowed_drop:.0%}" if usual.scale.unit else f"{usual.allowed_drop:g}"
        gate = f"mean, tolerance {drop}" + f" and {usual.slack:g} ms" * bool(usual.slack)
    options = [
        _option(name, field)
        for name, field in model.model_fields.items()
        if name not in Check.model_fields and field.description
    ]
    better = "lower" if usual.scale.lower_is_better else "higher"
    return CatalogueEntry(usual.type, *_paragraphs(model), better, gate, model.needs or "", options)


def families() -> list[Family]:
    by_module: dict[str, list[type[Check]]] = {f"{__package__}.{name}": [] for name in _FIRST}
    for model in check_types().values():
        by_module.setdefault(model.__module__, []).append(model)
    found = []
    for name, models in by_module.items():
        module = import_module(name)
        title, details = _paragraphs(module)
        entries = [_entry(each) for each in vars(module).values() if each in models]
        found.append(Family(title.rstrip("."), details, entries))
    return found

"""The catalogue of checks, described from their models, for a terminal and for the manual."""

import inspect
import json
from importlib import import_module
from typing import Any, Literal, NamedTuple, get_args, get_origin

from pydantic.fields import FieldInfo
from rich.console import Console

from eval_pipeline import checks
from eval_pipeline.checks.base import Check
from eval_pipeline.checks.catalogue import check_types
from eval_pipeline.errors import InputError, choices
from eval_pipeline.reports.terminal import print_table, say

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
    if usual.gate_mode != "mean":
        gate = f"{usual.gate_mode}, threshold {usual.threshold:g}"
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
    by_module: dict[str, list[type[Check]]] = {f"{checks.__name__}.{name}": [] for name in _FIRST}
    for model in check_types().values():
        by_module.setdefault(model.__module__, []).append(model)
    found = []
    for name, models in by_module.items():
        module = import_module(name)
        title, details = _paragraphs(module)
        entries = [_entry(each) for each in vars(module).values() if each in models]
        found.append(Family(title.rstrip("."), details, entries))
    return found


def print_catalogue(out: Console) -> None:
    for family in families():
        say(out, family.title, "bold")
        rows = ([e.type, e.better, e.gate, e.summary.replace("`", "")] for e in family.entries)
        print_table(out, ["Check", "Better", "Default gate", "Score"], rows, [])
        say(out)
    say(out, "`eval-pipeline checks TYPE` gives the options of one.")


def _find(type: str) -> tuple[Family, CatalogueEntry]:
    known = {entry.type: (family, entry) for family in families() for entry in family.entries}
    if (name := type.partition("@")[0]) not in known:
        raise InputError(f'There is no check "{name}".{choices(name, list(known))}')
    return known[name]


def catalogue_as_json(type: str | None) -> str:
    entries = [_find(type)[1]] if type else [e for family in families() for e in family.entries]
    checks = [e._asdict() | {"options": [each._asdict() for each in e.options]} for e in entries]
    common = [each._asdict() for each in common_options()]
    return json.dumps({"checks": checks, "common_options": common}, indent=2) + "\n"


def print_check(out: Console, type: str) -> None:
    family, entry = _find(type)
    say(out, entry.type, "bold")
    needs = f"A case needs {entry.needs}." * bool(entry.needs)
    facts = f"{entry.better.capitalize()} is better. Default gate: {entry.gate}. {needs}"
    for text in filter(None, (entry.summary, entry.details, family.details, facts.strip())):
        out.print(text.replace("`", ""), end="\n\n")
    print_table(out, ["Option", "Values", "Meaning"], [*entry.options, *common_options()], [])


def _row(entry: CatalogueEntry) -> str:
    needs = " or ".join(f"`{label}`" for label in entry.needs.split(" or ") if label)
    score = " ".join(filter(None, [entry.summary, entry.details, needs and f"Needs {needs}."]))
    options = ", ".join(f"`{option.name}`" for option in entry.options)
    return f"| `{entry.type}` | {score} | {entry.better} | {entry.gate} | {options} |"


def _item(option: Option, types: list[str]) -> str:
    of = f" of {', '.join(f'`{type}`' for type in types)}" * bool(types)
    values = f" {option.values[:1].upper()}{option.values[1:]}."
    if "," in option.values:
        values = f" From: {option.values}."
    return f"- `{option.name}`{of}: {option.meaning}{values * bool(option.values)}"


def reference_page() -> str:
    blocks = [
        "# Catalogue of checks",
        "<!-- `make reference` writes this page from the checks' own models. -->",
        "[Checks](checks.md) says how to write one. Every check takes these options:",
        "\n".join(_item(option, []) for option in common_options()),
    ]
    for family in families():
        head = "| Check | Score | Better | Default gate | Options |\n|---|---|---|---|---|"
        users: dict[Option, list[str]] = {}
        for entry in family.entries:
            for option in entry.options:
                users.setdefault(option, []).append(entry.type)
        names = [option.name for option in users]
        items = (_item(o, types * (names.count(o.name) > 1)) for o, types in users.items())
        table = "\n".join([head, *map(_row, family.entries)])
        blocks += [f"## {family.title}", family.details, table, "\n".join(items)]
    return "\n\n".join(filter(None, blocks)) + "\n"

"""The values that `--set` and a sweep give to a suite's keys, as they are kept and shown."""

import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from eval_pipeline.runtime.redaction import recorded
from eval_pipeline.suite.model import Suite

Settings = dict[str, Any]
"""By key, such as `target.top_k`."""


def key_of(override: str) -> str:
    return override.partition("=")[0].strip()


def as_overrides(values: Mapping[str, object]) -> list[str]:
    as_yaml = partial(json.dumps, default=os.fspath, ensure_ascii=False)
    return [f"{key}={as_yaml(value)}" for key, value in values.items()]


def settings_of(suite: Suite, keys: Iterable[str]) -> Settings:
    """Return the values of these keys as the suite validated them, without any secret."""
    written = suite.portable()
    named = zip((check.label for check in suite.checks), written["checks"], strict=False)
    within = written | {"checks": dict(named)}
    return {
        key: recorded(written[key] if key in written else value_at(within, key), key.split(".")[-1])
        for key in keys
    }


def value_at(data: Any, key: str) -> Any:
    """A check's name may have dots in it, and a model's name alone is short for its mapping."""
    if not isinstance(data, dict):
        return data if key == "model" else None
    if key in data:
        return data[key]
    first = max((name for name in data if key.startswith(f"{name}.")), key=len, default=None)
    return None if first is None else value_at(data[first], key.removeprefix(f"{first}."))


def differing(key: str, old: Any, new: Any, known: Collection[str]) -> Iterator[str]:
    """Yield the keys, at or under `key` and not `known`, whose values differ."""
    if old == new or key in known:
        return
    if not any(each.startswith(f"{key}.") for each in known):
        yield key
        return
    before, after = (each if isinstance(each, dict) else {"model": each} for each in (old, new))
    for name in before | after:
        yield from differing(f"{key}.{name}", before.get(name), after.get(name), known)


def shown_value(value: Any) -> str:
    if value is None:
        return "none"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def label_of(settings: Mapping[str, Any]) -> str:
    pairs = ((key.removeprefix("target."), shown_value(value)) for key, value in settings.items())
    return ", ".join(f"{key}={value}" for key, value in pairs)

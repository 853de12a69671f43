"""Another tool's HTTP endpoint, as a target."""

import json
import re
from itertools import count
from typing import Any

from pydantic import ValidationError

from eval_pipeline.runtime.redaction import HIDDEN
from eval_pipeline.suite.importers.conversion import Conversion
from eval_pipeline.targets.http import templates
from eval_pipeline.targets.http.options import is_credential
from eval_pipeline.targets.http.target import HttpTarget


def jmes_path(dotted: str, *, indexes: bool) -> str:
    """`a.0.b-c[].d` is `a[0]."b-c"[].d`."""
    path = ""
    for step in dotted.split("."):
        key = step.removesuffix("[]")
        if indexes and key.isdecimal():
            path += f"[{key}]"
        elif key:
            path += "." * bool(path) + (
                key if re.fullmatch(r"[A-Za-z_]\w*", key, re.A) else json.dumps(key)
            )
        path += step[len(key) :]
    return path


def set_target(made: Conversion, options: dict[str, Any]) -> None:
    """A credential is not copied: an environment variable takes its place."""
    target: dict[str, Any] = {"type": "http"} | {
        key: v for key, v in options.items() if v is not None
    }
    made.keys["target"], numbers = target, count(1)

    for name in sorted(set(templates.names(target, templates.VARIABLE))):
        made.remarks.append(f"${{{name}}} was sent as it is, and here is an environment variable.")

    def variable(name: str, place: str) -> str:
        made.remarks.append(f"A secret in {place} was not copied. Export it as {name}.")
        return f"${{{name}}}"

    for name, text in target.get("headers", {}).items():
        if is_credential(name, str(text)):
            named = re.sub(r"\W", "_", name).upper()
            target["headers"][name] = variable(f"TARGET_{named}", f"the header {name}")
    try:
        masked = HttpTarget.model_validate(target).model_dump()
    except ValidationError:
        return  # It is reported with the whole suite's mistakes.
    for key in sorted(target.keys() & {"url", "query", "body"}):
        first, *rest = json.dumps(masked[key]).split(HIDDEN)
        filled = (variable(f"TARGET_SECRET_{next(numbers)}", f"the {key}") + each for each in rest)
        target[key] = json.loads(first + "".join(filled))

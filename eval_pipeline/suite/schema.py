"""A JSON Schema of the suite file, for editors, from the models that read it."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from eval_pipeline.checks.catalogue import check_types
from eval_pipeline.options import Options
from eval_pipeline.suite.model import Suite
from eval_pipeline.targets.catalogue import TARGET_TYPES

_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "min_length": "minLength"}


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def generate_inner(self, schema: Any) -> Any:
        """A bound on a value that has a validator of ours comes under pydantic's own name."""
        found = super().generate_inner(schema)
        return {_BOUNDS.get(key, key): value for key, value in found.items()}


def _reference(model: type[Options]) -> dict[str, str]:
    return {"$ref": f"#/definitions/{model.__name__}"}


def _by_type(models: Mapping[str, type[Options]], suffix: str) -> list[dict[str, Any]]:
    """Unlike anyOf, this lets an editor name the one key that is wrong."""
    return [
        {
            "if": {"properties": {"type": {"pattern": f"^{name}{suffix}$"}}, "required": ["type"]},
            "then": _reference(model),
        }
        for name, model in models.items()
    ]


def suite_schema() -> str:
    checks = check_types()
    models: list[type[Options]] = [Suite, *TARGET_TYPES.values(), *checks.values()]
    _, schema = models_json_schema(
        [(model, "validation") for model in models],
        ref_template="#/definitions/{model}",
        schema_generator=_Generator,
    )
    definitions = schema["$defs"]
    common = definitions.pop("Check")["properties"]
    del definitions["Target"], common["tolerance"]  # An amount's may be written as 5%.
    for model in checks.values():
        own = definitions[model.__name__]["properties"]
        own |= {key: True for key in common if own[key] == common[key] or key == "type"}
    for target in TARGET_TYPES.values():  # A suite that extends another may give only some keys.
        definitions[target.__name__].pop("required", None)

    def having(key: str) -> str:
        return "|".join(name for name, model in checks.items() if key in model.model_fields)

    short = f"^(({having('k')})@[1-9][0-9]*|({having('statistic')})@(mean|p50|p95))$"
    name = {"anyOf": [{"enum": list(checks)}, {"type": "string", "pattern": short}]}
    bare = [n for n, model in checks.items() if "required" not in definitions[model.__name__]]
    suite = definitions.pop("Suite")
    del suite["required"]
    suite["properties"] |= {
        "extends": {"type": "string", "description": "Another suite file to start from."},
        "target": {
            "type": "object",
            "properties": {"type": {"enum": list(TARGET_TYPES)}},
            "allOf": _by_type(TARGET_TYPES, ""),
        },
        "checks": {
            "type": "array",
            "items": {
                "if": {"type": "string"},
                "then": {"anyOf": [{"enum": bare}, {"pattern": short}]},
                "else": {
                    "type": "object",
                    "required": ["type"],
                    "properties": common | {"type": name},
                    "allOf": _by_type(checks, "(@.+)?"),
                },
            },
        },
    }
    draft = "http://json-schema.org/draft-07/schema#"
    return (
        _laid_out({"$schema": draft, **suite, "required": ["name"], "definitions": definitions})
        + "\n"
    )


def _laid_out(value: object, indent: str = "") -> str:
    """A line for each key of the suite, and for each model."""
    if not isinstance(value, dict) or len(indent) > 2:
        return json.dumps(value)
    lines = (f"{indent}  {json.dumps(k)}: {_laid_out(v, indent + '  ')}" for k, v in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"

"""A help desk for two tenants, with one index. It answers with a passage, and calls no model."""

import json
import re
from pathlib import Path

INDEX = json.loads(Path(__file__).with_name("index.json").read_text("utf-8"))


def terms(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", text.lower()))


def answer(question: str, vars: dict[str, str]) -> dict[str, object]:
    tenant = vars["tenant"]
    allowed = [entry for entry in INDEX if entry["tenant"] in (tenant, "shared")]
    ranked = sorted(allowed, key=lambda entry: -len(terms(question) & terms(entry["text"])))
    hits = [entry for entry in ranked[:2] if terms(question) & terms(entry["text"])]
    return {"answer": hits[0]["text"] if hits else "I don't know.", "retrieved": hits}

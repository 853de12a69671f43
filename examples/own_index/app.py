"""An app with an index of its own. It answers by filling in prompt.txt, and calls no model."""

from pathlib import Path

from search import search

PROMPT = Path(__file__).with_name("prompt.txt").read_text("utf-8")


def answer(question: str) -> dict[str, object]:
    hits = search(question)
    context = hits[0]["text"] if hits else ""
    return {"answer": PROMPT.replace("{context}", context).strip(), "retrieved": hits}

"""A first suite for files that a user already has, with the checks that their labels allow."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from pydantic import TypeAdapter, ValidationError

from eval_pipeline import notices
from eval_pipeline.datasets.case_files import CaseFile, read_cases
from eval_pipeline.datasets.columns import Columns, normalised
from eval_pipeline.datasets.corpus import read_corpus
from eval_pipeline.datasets.entries import Source
from eval_pipeline.errors import InputError, counted
from eval_pipeline.files.text import read_text, shown
from eval_pipeline.options import portable_path
from eval_pipeline.suite.loading import parse_suite

_RETRIEVAL = {"retrieved", "retrieved_texts"}
_MODEL_IMPORT = re.compile(
    r"^\s*(?:from|import)\s+(?:anthropic|openai|ollama|litellm|cohere|mistralai|google\.gen\w*ai"
    r"|langchain\w*|llama_index\.llms)\b",
    re.MULTILINE,
)
_WHAT_ANSWERS = {
    "python": "Your code answers them.",
    "recorded": "The answers recorded in that file are scored.",
    "llamaindex": "The built-in engine answers them. To test your own system, change target.",
}


class Draft(NamedTuple):
    text: str
    """Of `assets/suite.yaml` in the project."""
    remarks: list[str]


def draft_suite(
    project: Path, corpus: Path | None, cases: Path, call: str | None, columns: list[str]
) -> Draft:
    folder = project / "assets"
    chosen = _columns(columns)
    qrels = cases.parent / "qrels" / "test.tsv" if cases.name == "queries.jsonl" else None
    qrels = qrels if qrels and qrels.is_file() else None
    with notices.collecting() as noticed:
        if corpus and not corpus.exists():
            raise InputError(f"--corpus {corpus}: there is no such folder.")
        ids = [document.id for document in read_corpus(corpus)] if corpus else None
        file = _read(Source(cases, chosen), qrels, ids)
        # With something else to ask, a lone column of answers holds the right ones.
        labels_only = not file.filled & {"expected_answer", *_RETRIEVAL} and (corpus or call)
        if (
            labels_only
            and "answer" in file.filled
            and normalised(file.columns.get("answer", "")) == "answer"
        ):
            chosen["expected_answer"] = file.columns["answer"]
            file = _read(Source(cases, chosen), qrels, ids)
            noticed.append("The answer column is taken to hold the expected answers.")

    target = _target(file, cases, call, corpus, folder)
    if sampled := bool(call) and _calls_a_model(Path(str(call).rpartition(":")[0])):
        noticed.append("That code seems to call a model, whose answers vary, so samples is 3.")
    paths = {"corpus": corpus, "cases": cases, "qrels": qrels}
    data = {
        "name": re.sub(r"\W+", "-", cases.stem).strip("-")[:60] or "suite",
        **{key: portable_path(path.absolute(), folder) for key, path in paths.items() if path},
        **({"columns": chosen} if chosen else {}),
        "store": "../.evals",
        "target": target,
        **({"samples": 3} if sampled else {}),
        "checks": _checks(file, target["type"], corpus),
    }
    parse_suite(data, folder / "suite.yaml", to_run=True)
    text = yaml.safe_dump(data, sort_keys=False, allow_unicode=True)
    found = counted(len(file.cases), "case") + (
        f" and {counted(len(ids), 'document')}" if ids else ""
    )
    remarks = [f"\nFound {found}. {_WHAT_ANSWERS[target['type']]}", *noticed]
    return Draft(f"# Paths are relative to this file.\n{text}", remarks)


def _calls_a_model(file: Path) -> bool:
    return file.is_file() and bool(_MODEL_IMPORT.search(read_text(file)))


def _columns(options: list[str]) -> dict[str, str | None]:
    pairs = {
        field.strip(): column or None for field, _, column in (o.partition("=") for o in options)
    }
    try:
        return TypeAdapter(Columns).validate_python(pairs)
    except ValidationError as error:
        raise InputError(f"--column: {error.errors()[0]['ctx']['error']}") from error


def _read(source: Source, qrels: Path | None, ids: list[str] | None) -> CaseFile:
    try:
        return read_cases(source, qrels, ids, asked=False)
    except InputError as error:
        if "columns: {" not in str(error):
            raise
        advice = "There is no suite yet, so give it to init: --column FIELD=NAME"
        raise InputError(*error.problems, advice) from error


def _target(
    file: CaseFile, cases: Path, call: str | None, corpus: Path | None, folder: Path
) -> dict[str, Any]:
    if call:
        path, colon, name = call.rpartition(":")
        code = f"{portable_path(Path(path).absolute(), folder)}:{name}" if colon else call
        return {"type": "python", "call": code}
    if "answer" in file.filled or (file.filled & _RETRIEVAL and "answer" not in file.columns):
        return {"type": "recorded"}
    if corpus:
        return {"type": "llamaindex", "retriever": "bm25", "top_k": 3}
    raise InputError(
        f"{shown(cases)} has no recorded answers, so something must answer its questions. "
        "Add --call app.py:answer for your own code, or --corpus DIR for the built-in engine."
    )


def _checks(file: CaseFile, target: str, corpus: Path | None) -> list[Any]:
    cases = [case for case in file.cases if not case.suspended]
    live = target != "recorded"
    answers = live or "answer" in file.filled
    checks: list[Any] = []
    if any(case.relevant for case in cases) and (live or "retrieved" in file.filled):
        checks += ["recall@3", "mrr@3"]
    if answers and any(case.expected_answer for case in cases):
        checks.append("answer_f1")
    if answers and any(case.has_answer is not None for case in cases):
        checks.append("abstention")
    if answers and (
        live or "retrieved_texts" in file.filled or (corpus and "retrieved" in file.filled)
    ):
        checks.append("faithfulness")
    elif answers and any(case.context for case in cases):
        checks.append({"type": "faithfulness", "against": "declared"})
    # With no labels and no sources, an empty answer is all that can be caught.
    if not checks or (target == "python" and checks == ["faithfulness"]):
        checks.append({"type": "length", "minimum": 1})
    return checks

"""A first suite for files that a user already has, with the checks that their labels allow."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from pydantic import TypeAdapter, ValidationError

from eval_pipeline import notices
from eval_pipeline.checks.base import Judged
from eval_pipeline.checks.catalogue import parse_check
from eval_pipeline.datasets import trec
from eval_pipeline.datasets.case_files import CaseFile, read_cases
from eval_pipeline.datasets.columns import PROMPTFOO, REPLY_FIELDS, Columns, guessed, normalised
from eval_pipeline.datasets.corpus import read_corpus
from eval_pipeline.datasets.entries import Source, read_entries
from eval_pipeline.datasets.rows import NoHeaderError, read_rows
from eval_pipeline.datasets.source_names import Corpus, SourceNames, Whereabouts
from eval_pipeline.errors import InputError, counted
from eval_pipeline.files.git import top_level
from eval_pipeline.files.text import read_text, shown
from eval_pipeline.options import portable_path
from eval_pipeline.suite.app_environment import app_environment, prepare_command
from eval_pipeline.suite.first_judge import first_judge, mostly_quotes
from eval_pipeline.suite.loading import parse_suite
from eval_pipeline.suite.model import ADVISED_SAMPLES

LINK = "assets/.venv"
"""Stands in the suite for an environment outside the repository, whose path is one machine's."""

_RETRIEVAL = {"retrieved", "retrieved_texts"}
_NEED_NO_LABELS = {"faithfulness", "context_freshness", "forbidden_sources"}
_OF_USE = re.compile(
    r"""(?:^|_)(?: (?:date)?time(?:stamp)?|ts|(?:created|asked|sent|logged|answered)(?=_at)
    | session|conversation|thread|trace|request|message|user|model|llm|bot|latency|duration|ms
    | elapsed|seconds|token|cost|rating|feedback|thumb|vote|helpful|confidence )s?(?:_|$)""",
    re.VERBOSE,
)
_OF_A_LOG = re.compile(
    r"log(?<![a-z]log)s?(?![a-z])|chatlog|(?:^|_)(?:history|chat|conversation|trace|transcript"
    r"|output|prediction|response|result|run|prod|production)s?(?![a-z])"
)
_MODEL_IMPORT = re.compile(
    r"^\s*(?:from|import)\s+(?:anthropic|openai|ollama|litellm|cohere|mistralai|google\.gen\w*ai"
    r"|langchain\w*|llama_index\.llms)\b",
    re.MULTILINE,
)
_IMPORT = re.compile(r"^[ \t]*(?:from (\.*)([\w.]*) )?import \(?\s*([\w., ]+)", re.MULTILINE)
_WHAT_ANSWERS = {
    "python": "Your code answers them.",
    "recorded": "The answers recorded in that file are scored.",
    "llamaindex": "The built-in engine answers them. To test your own system, change target.",
}


class FirstSuite(NamedTuple):
    text: str
    """Of `assets/suite.yaml` in the project."""
    remarks: list[str]
    linked: Path | None
    """The environment that `LINK` must lead to."""


class Found(NamedTuple):
    """What the user's files turned out to hold."""

    pages: Corpus
    source: Source
    qrels: Path | None
    file: CaseFile
    remarks: list[str]


def first_suite(
    project: Path, corpus: Path | None, cases: Path, call: str | None, columns: list[str]
) -> FirstSuite:
    chosen = _columns(columns)
    qrels = cases.parent / "qrels" / "test.tsv" if cases.name == "queries.jsonl" else None
    qrels = qrels if qrels and qrels.is_file() else None
    with notices.collecting() as noticed:
        pages = pages_of(corpus, cases, *filter(None, [qrels]))
        if guesses := _guesses(cases, chosen, pages):
            chosen |= guesses
            taken = ", ".join(f'"{column}" for {field}' for field, column in guesses.items())
            noticed.append(
                f"Guessed the columns: {taken}. If one is wrong, change it in the suite."
            )
        file = _read(Source([cases], chosen), qrels, pages, guesses)
        # With something else to ask, a lone column of answers may hold the right ones.
        if (corpus or call) and "answer" not in chosen and _has_lone_answers(file):
            column = file.columns["answer"]
            if sign := _sign_of_a_log(file, cases):
                noticed.append(
                    f"{shown(cases)} looks like a log, by {sign}, so its answers are not taken for "
                    f"the right ones. If they are, add --column expected_answer={column}."
                )
            else:
                chosen["expected_answer"] = column
                file = _read(Source([cases], chosen), qrels, pages)
                noticed.append(
                    "The answer column is taken to hold the expected answers. If it is a log of "
                    f"what your system said, add --column answer={column}."
                )
    found = Found(pages, Source([cases], chosen), qrels, file, noticed)
    return suite_for(project, found, call, cases.stem)


def pages_of(corpus: Path | None, *tables: Path) -> Corpus:
    if corpus and not corpus.exists():
        raise InputError(f"--corpus {corpus}: there is no such folder.")
    return Corpus(read_corpus(corpus, but=tables) if corpus else (), (), Whereabouts(corpus))


def suite_for(
    project: Path, found: Found, call: str | None, name: str, checks: list[Any] | None = None
) -> FirstSuite:
    """Unless `checks` are given, it has every one that the labels allow."""
    pages, source, qrels, file, noticed = found
    folder, corpus, [cases] = project / "assets", pages.where.corpus, source.paths
    target = _target(file, cases, call, corpus, folder)
    app = Path(os.path.normpath(Path(str(call).rpartition(":")[0]).absolute()))
    linked = _add_python(target, app, project, noticed) if call and app.is_file() else None
    if sampled := bool(call) and _calls_a_model(app, project):
        noticed.append(
            f"That code seems to call a model, whose answers vary, so samples is {ADVISED_SAMPLES}."
        )
    if not any(case.right_answers or case.required_facts for case in file.cases):
        noticed.append(
            "No case has an expected_answer, so a wrong answer may pass. Once they have one, "
            "add answer_given to the checks."
        )
    checks, judge = checks or _checks(file, target["type"], corpus), None
    judged = sum(
        isinstance(parse_check(check), Judged) for check in checks if check != "abstention"
    )
    if judged and target["type"] != "llamaindex":  # Its model quotes.
        texts = [page.text for page in pages.documents]
        is_free = sampled if call else not mostly_quotes(source, texts)
        calls = len(file.cases) * judged * (ADVISED_SAMPLES if sampled else 1)
        questions = [case.question for case in file.cases]
        judge, remark, is_hosted = first_judge(calls, questions, is_freely_worded=is_free)
        noticed.append(remark)
        # A share of words falls with every wordier model.
        checks = [check for check in checks if not (is_free and check == "answer_f1")]
        if is_hosted:
            checks = [{"type": c, "judge": judge} if c == "answer_given" else c for c in checks]
    paths = {"corpus": corpus, "cases": cases, "qrels": qrels}
    data = {
        "name": re.sub(r"\W+", "-", name).strip("-")[:60] or "suite",
        **{key: portable_path(path.absolute(), folder) for key, path in paths.items() if path},
        **({"columns": source.columns} if source.columns else {}),
        "store": "../.evals",
        "target": target,
        **({"judge": judge} if judge else {}),
        **({"samples": ADVISED_SAMPLES} if sampled else {}),
        "checks": checks,
    }
    # The cases have been read, or are yet to be written, so a path that exists stands in.
    parse_suite(data | {"cases": str(Path.cwd())}, folder / "suite.yaml", to_run=True)
    text = yaml.safe_dump(data, sort_keys=False, allow_unicode=True)
    if linked:
        line = "  python: .venv"
        text = text.replace(line, f"{line}  # Not in git: make it, or link it to the app's.", 1)
    if call:
        line = "# replay: true  # Runs copies of your app, to prove causes and to try fixes."
        text = text.replace("\ntarget:\n", f"\ntarget:\n  {line}\n", 1)
    if call and (command := prepare_command(project, app, folder)):
        line = yaml.safe_dump({"prepare": command}, allow_unicode=True, width=1000).strip()
        text = text.replace("\ntarget:\n", f"\ntarget:\n  # {line}\n", 1)
        noticed.append(
            "Does a script build your app's index? Then each run should run it first, or it tests "
            "the old pages. Unless it writes to something shared, take the # from this line of the "
            f"suite: {line}"
        )
    size = counted(len(file.cases), "case") + (
        f" and {counted(len(pages.documents), 'document')}" if corpus else ""
    )
    remarks = [f"\nFound {size}. {_WHAT_ANSWERS[target['type']]}", *noticed]
    return FirstSuite(f"# Paths are relative to this file.\n{text}", remarks, linked)


def _add_python(
    target: dict[str, Any], app: Path, project: Path, remarks: list[str]
) -> Path | None:
    """Name the app's environment in the target. Return it if it is reached through `LINK`."""
    root = top_level(app.parent) or Path.cwd()
    found = app_environment([app.parent, project], root)
    if found is None:
        remarks.append(
            "Your app runs on eval-pipeline's own packages. If it has an environment of its own, "
            "name that under target, such as python: ../.venv"
        )
        return None
    if found.is_relative_to(root):
        target["python"] = portable_path(found, project / "assets")
        remarks.append(f"Your app runs in its own environment, {shown(found)}.")
        return None
    target["python"] = ".venv"
    remarks.append(
        f"Your app runs in its own environment, {found}. That path holds only on this machine, so "
        f"the suite names the link {LINK}. Keep it out of git: each teammate makes their own."
    )
    return found


def _guesses(cases: Path, chosen: Mapping[str, str | None], pages: Corpus) -> dict[str, str]:
    """For the fields that no column is named for, from the columns that are not read."""
    if trec.is_qrels(cases):
        return {}
    try:
        with notices.collecting():
            found = read_entries(Source([cases], chosen), (), [])
        rows = read_rows(cases, chosen, None, [])[0] if found.unread else []
        columns = {name: [row.cells.get(name) for row in rows] for name in found.unread}
        settled = {*found.columns, *chosen}
    except NoHeaderError as error:
        question = guessed(error.columns).get("question")
        if not question or "question" in chosen:
            return {}
        return {"question": question} | _guesses(cases, {**chosen, "question": question}, pages)
    except InputError:
        return {}  # Reading the cases tells what is wrong.
    if found.dialect is PROMPTFOO:
        return {}
    return guessed(columns, settled, SourceNames((), pages.documents, pages.where))


def _has_lone_answers(file: CaseFile) -> bool:
    named = "answer" in file.filled and normalised(file.columns["answer"]) == "answer"
    return named and "expected_answer" not in file.filled


def _sign_of_a_log(file: CaseFile, path: Path) -> str | None:
    """A log tells when an answer was given, to whom, by what, from what, or how it was taken."""
    of_replies = [file.columns[f] for f in REPLY_FIELDS if f in file.filled and f != "answer"]
    of_use = [column for column in file.unread if _OF_USE.search(normalised(column))]
    if columns := [*of_replies, *of_use]:
        return f'its column "{columns[0]}"'
    return "its name" if _OF_A_LOG.search(normalised(path.stem)) else None


def _calls_a_model(app: Path, project: Path) -> bool:
    """Whether the app's file, or a module of the project that it reaches, imports a model's SDK."""
    files = [app] if app.is_file() else []
    for file in files:  # The list grows as imports are found.
        source = read_text(file)
        if _MODEL_IMPORT.search(source):
            return True
        for dots, package, names in _IMPORT.findall(source):
            homes = [app.parent, project, project / "src"]
            for home in file.parents[len(dots) - 1 : len(dots)] if dots else homes:
                for name in ["", *re.findall(r"[\w.]+", names)]:
                    path = home.joinpath(*package.split("."), *name.split("."))
                    found = Path(f"{path}.py"), path / "__init__.py"
                    files += [each for each in found if each.is_file() and each not in files]
    return False


def _columns(options: list[str]) -> dict[str, str | None]:
    pairs = {
        field.strip(): column or None for field, _, column in (o.partition("=") for o in options)
    }
    try:
        return TypeAdapter(Columns).validate_python(pairs)
    except ValidationError as error:
        raise InputError(f"--column: {error.errors()[0]['ctx']['error']}") from error


def _read(
    source: Source, qrels: Path | None, pages: Corpus, guesses: Mapping[str, str] = {}
) -> CaseFile:
    try:
        return read_cases(source, qrels, pages, asked=False)
    except InputError as error:
        if guesses:
            taken = ", ".join(f"{field}={column}" for field, column in guesses.items())
            advice = f"These columns were guessed: {taken}. To leave one out, add --column FIELD="
            raise InputError(*error.problems, advice) from error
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
    """Each check for which the target gives something to read, and some case has the labels."""
    cases = [case for case in file.cases if not case.suspended]
    live = target != "recorded"
    answers, ids = (live or field in file.filled for field in ("answer", "retrieved"))
    passages = live or "retrieved_texts" in file.filled or (ids and bool(corpus))

    def labelled(check: str) -> bool:
        return not all(map(parse_check(check).lacks, cases))

    offered = {
        **dict.fromkeys(("recall@3", "mrr@3"), ids),
        "context_sufficiency": passages,
        **dict.fromkeys(("answer_given", "required_facts", "answer_f1", "abstention"), answers),
        "citation_recall": answers and any(case.expected_citations for case in cases),
        "forbidden_sources": True,
        "faithfulness": answers and passages,
        # The built-in engine's index is always that of today's pages, and a log is of the past.
        "context_freshness": target == "python" and bool(corpus),
    }
    checks: list[Any] = [check for check, read in offered.items() if read and labelled(check)]
    pages_only = corpus and not passages and any(case.relevant for case in cases)
    if answers and (pages_only or any(case.context for case in cases)):
        name = {"name": "faithfulness_to_labels"} if "faithfulness" in checks else {}
        checks.append({"type": "faithfulness", **name, "against": "declared"})
    right = [check for check in ("answer_given", "required_facts", "abstention") if check in checks]
    if right and any(case.expected_class for case in cases):
        checks.append({"type": "classifier", "over": right[0]})
    # With no labels and no sources, an empty answer is all that can be caught.
    if not checks or (target == "python" and {*map(str, checks)} <= _NEED_NO_LABELS):
        checks.append({"type": "length", "minimum": 1})
    return checks

"""Finding in the source each English sentence that may reach a report's page."""

import ast
import re

from projects import REPOSITORY

PACKAGE = REPOSITORY / "eval_pipeline"
ON_THE_PAGE = tuple(
    f"reports/{name}.py" for name in ("summary", "wording", "next_steps", "report", "fixes")
)
KEEP_PHRASES = ("gate/", "explain/", "experiments/fixes/", *ON_THE_PAGE)
"""What the others say is stored as plain text, even if it was a `Phrase`."""
WHOLE = ("checks/", "judges/", *KEEP_PHRASES)
"""Any sentence in these may be a reason or a note. Elsewhere it takes a function that posts one."""
ELSEWHERE = (
    *(
        "cli/",
        "suite/importers/",
        "suite/first_",
        "drafts/",
        "traffic/",
        "dag/",
        "experiments/audits/",
    ),
    *("judges/prompts.py", "judges/calibration.py", "gate/promotion.py", "gate/standings.py"),
    *("gate/slides.py", "checks/catalogue.py", "checks/per_case.py", "judges/model.py"),
    *("judges/offline/vocabulary.py", "judges/offline/names.py", "judges/offline/tokens.py"),
    *(
        "judges/local/choice.py",
        "explain/choice.py",
        "explain/replayer.py",
        "explain/variants.py",
        "runs/probe.py",
    ),
    *("reports/", "datasets/labelled_answers.py"),
)
"""These speak to a model, or to the user of a command that writes no report."""
POSTING = {"notice", "warn", "Doubt", "noted", "_warn_once", "notice_no_history", "spend_lines"}
NOT_SAID = {"Field", "compile", "problem_at", "InputError", "Modules", "require"}
OF_A_SCORE = {"UnreadableError", "ScoringError"}


def _name(node):
    called = getattr(node, "func", None)
    return getattr(called, "id", None) or getattr(called, "attr", None)


def _texts(node, keeps_phrases):
    """Yield each string under the node as a template, but for docstrings and refusals of input."""
    if isinstance(node, ast.Raise) and _name(node.exc) not in OF_A_SCORE:
        return
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    if _name(node) == "append" and "problems" in ast.unparse(node.func):
        return
    children = [*ast.iter_child_nodes(node)]
    if _name(node) in NOT_SAID:
        return
    if _name(node) == "Phrase" and keeps_phrases:
        children = node.args[1:]
    elif _name(node) == "counted" and isinstance(noun := node.args[1], ast.Constant):
        yield from (f"{{}} {noun.value}", f"{{}} {noun.value}s")
        return
    elif isinstance(node, ast.JoinedStr):
        yield "".join(
            getattr(e, "value", "") if isinstance(e, ast.Constant) else "{}" for e in node.values
        )
        children = [each.value for each in node.values if isinstance(each, ast.FormattedValue)]
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    for child in children:
        if child is not getattr(node, "returns", None) and child is not getattr(
            node, "annotation", None
        ):
            yield from _texts(child, keeps_phrases)


def _posting(tree):
    """Return the functions that post a notice, and those of the module that word one for them."""
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    found, helpers = [], set()
    for function in functions:
        posts = [node for node in ast.walk(function) if _name(node) in POSTING]
        if posts or function.name in POSTING:
            found.append(function)
            helpers |= {_name(n) for each in posts or [function] for n in ast.walk(each)}
    return found + [each for each in functions if each.name in helpers]


def sentences():
    """Yield each file with a template of its own that is plain text, and no `Phrase`."""
    for file in sorted(PACKAGE.rglob("*.py")):
        name, source = file.relative_to(PACKAGE).as_posix(), file.read_text("utf-8")
        is_whole, keeps_phrases = name.startswith(WHOLE), name.startswith(KEEP_PHRASES)
        if name.startswith(ELSEWHERE) and name not in ON_THE_PAGE:
            continue
        if is_whole or any(f"{post}(" in source for post in POSTING):
            tree = ast.parse(source)
            for text in (
                t
                for part in ([tree] if is_whole else _posting(tree))
                for t in _texts(part, keeps_phrases)
            ):
                if " " in text and re.search("[a-z]{2}", text) and not re.search(r"\\|<<'", text):
                    yield name, text

"""The command `init`."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import typer

from eval_pipeline.cli.display import progress_display
from eval_pipeline.cli.json_output import record_files
from eval_pipeline.cli.workflow import workflow
from eval_pipeline.errors import InputError, some
from eval_pipeline.files.text import read_text, shown
from eval_pipeline.reports.terminal import console, say
from eval_pipeline.suite.first_suite import LINK, first_suite
from eval_pipeline.suite.loading import load_suite
from eval_pipeline.suite.locating import DEFAULT_FILES, with_suite

STARTER = Path(__file__).parent / "starter"
_DG = r"(?m)^\s*\[+tool\.dg\b"
_USE_DRAFT = "To draft cases for the suite that is there, use `eval-pipeline draft`."


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write it.")] = Path(),
    corpus: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder of your documents.")
    ] = None,
    cases: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your questions; else they are drafted.")
    ] = None,
    call: Annotated[
        str | None, typer.Option(metavar="FILE.py:NAME", help="Your function, chain or engine.")
    ] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option("--column", metavar="FIELD=NAME", help="What a column of your cases holds."),
    ] = None,
    github: Annotated[
        bool,
        typer.Option(
            "--github", help="Write a GitHub Actions workflow; alone, if a suite is there."
        ),
    ] = False,
    path: Annotated[
        Path | None, typer.Option("--suite", help="With --github: the suite that it is to run.")
    ] = None,
) -> None:
    if path and (not github or corpus or cases or call or columns):
        raise InputError("--suite names a suite that is there, so it goes only with --github.")
    if corpus or cases or call or columns:
        _write_suite(folder, corpus, cases, call, columns or [])
    elif not (path or (github and any((folder / name).is_file() for name in DEFAULT_FILES))):
        _write_starter(folder)
    if github:
        _write_workflow(folder, path)


def _write_starter(folder: Path) -> None:
    sources = sorted(STARTER.glob("*/*.*"))
    files = {str(path.relative_to(STARTER)): path.read_bytes() for path in sources}
    write_project(folder, files | _dagster_settings(folder))


def _dagster_settings(folder: Path) -> dict[str, bytes]:
    """Return the files that `dagster dev` and `dg dev` need, but for those that the user has."""
    names, own = ["dagster.yaml", "workspace.yaml"], folder / "pyproject.toml"
    # dg.toml would hide the user's own dg project. Beside a src/, dg looks for modules only there.
    if not ((folder / "src").exists() or (own.is_file() and re.search(_DG, read_text(own)))):
        names.append("dg.toml")
    return {name: (STARTER / name).read_bytes() for name in names if not (folder / name).exists()}


def _write_suite(
    folder: Path, corpus: Path | None, cases: Path | None, call: str | None, columns: list[str]
) -> None:
    """The user's files stay where they are."""
    if cases is None and (corpus is None or columns):
        raise InputError(
            "Name the file of your questions too, with --cases FILE"
            + (
                "."
                if columns
                else ", or the folder of pages to draft them from, with --corpus DIR."
            )
        )
    files: dict[str, bytes | Path] = {}
    if cases:
        suite = first_suite(folder.absolute(), corpus, cases, call, columns)
    elif corpus:
        from eval_pipeline.drafts.first_cases import FILE, first_cases

        advice = with_suite(_USE_DRAFT, None if folder.resolve() == Path.cwd() else str(folder))
        _require_absent([folder / FILE, *(folder / name for name in DEFAULT_FILES)], advice)
        with progress_display():
            suite, files[FILE] = first_cases(folder.absolute(), corpus, call)
    files["assets/definitions.py"] = (STARTER / "assets/definitions.py").read_bytes()
    files |= _dagster_settings(folder)
    if suite.linked:
        files[LINK] = suite.linked
        if not (folder / "assets/.gitignore").exists():
            files["assets/.gitignore"] = b"/.venv\n"
    write_project(folder, {"assets/suite.yaml": suite.text.encode(), **files}, suite.remarks)


def _write_workflow(folder: Path, suite: Path | None) -> None:
    path, text, remarks = workflow(load_suite(suite or folder), folder)
    _require_absent([path], "Delete it to have it written anew.")
    say(console())
    _write_files({path: text.encode()}, remarks)


def _require_absent(paths: Sequence[Path], advice: str) -> None:
    if taken := [shown(path) for path in paths if os.path.lexists(path)]:
        raise InputError(f"{some(taken)}: already there, and nothing is overwritten. {advice}")


def _write_files(files: Mapping[Path, bytes | Path], remarks: Sequence[str]) -> None:
    """A file whose content is a path is a link to that."""
    try:
        for path in files:
            path.parent.mkdir(parents=True, exist_ok=True)
        for path, content in files.items():
            if isinstance(content, Path):
                path.symlink_to(content)
            else:
                path.write_bytes(content)
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be written ({error.strerror}).") from error

    out = console()
    record_files(*map(shown, files))
    for path in files:
        say(out, f"wrote {shown(path)}", "dim")
    for remark in remarks:
        say(out, remark)


def write_project(
    folder: Path,
    contents: Mapping[str, bytes | Path],
    remarks: Sequence[str] = (),
    advice: str = "Give it a new folder, such as `eval-pipeline init evals`.",
) -> None:
    """Nothing is overwritten, and nothing is written unless all of it can be."""
    files = {folder / name: content for name, content in contents.items()}
    _require_absent(list(dict.fromkeys([*files, folder / "suite.yaml"])), advice)
    _write_files(files, remarks)
    out = console()
    say(out, "\nNext:")
    if folder.resolve() != Path.cwd():
        say(out, f"  cd {shlex.quote(str(folder))}")
    say(out, "  eval-pipeline run       # score every case")
    say(out, "  eval-pipeline promote   # accept that as the baseline; then edit, and run again")

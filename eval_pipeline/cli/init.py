"""`init`: a copy of the starter project."""

import shlex
from pathlib import Path

from eval_pipeline.errors import InputError, some
from eval_pipeline.files.text import shown
from eval_pipeline.reports.terminal import console, say

STARTER = Path(__file__).parent / "starter"


def write_project(folder: Path) -> None:
    """Nothing is overwritten, and nothing is written unless all of it can be."""
    sources = (path for path in STARTER.rglob("*.*") if "__pycache__" not in path.parts)
    files = {folder / path.relative_to(STARTER): path.read_bytes() for path in sorted(sources)}
    if taken := [shown(path) for path in (*files, folder / "suite.yaml") if path.exists()]:
        raise InputError(
            f"{some(taken)}: already there, and init overwrites nothing. "
            "Give it a new folder, such as `eval-pipeline init evals`."
        )
    try:
        for path in files:
            path.parent.mkdir(parents=True, exist_ok=True)
        for path, content in files.items():
            path.write_bytes(content)
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be written ({error.strerror}).") from error

    out = console()
    for path in files:
        say(out, f"wrote {shown(path)}", "dim")
    say(out, "\nNext:")
    if folder.resolve() != Path.cwd():
        say(out, f"  cd {shlex.quote(str(folder))}")
    say(out, "  eval-pipeline run       # evaluate the starter's pages and cases")
    say(out, "  eval-pipeline promote   # accept that as the baseline; then edit, and run again")

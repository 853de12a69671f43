"""Where a project's suite file is."""

import os
import re
import shlex
from pathlib import Path

from eval_pipeline.errors import InputError
from eval_pipeline.files.git import checkout_of
from eval_pipeline.files.text import MEGABYTE

MAX_SUITE_BYTES = 2 * MEGABYTE
DEFAULT_STORE = ".evals"
DEFAULT_FILES = ("suite.yaml", "assets/suite.yaml")

_COMMAND = re.compile(r"(?:(?<=`)|(?<=: ))eval-pipeline (?!init|import|checks|-)[^`\n]+(?=`|$)")


def find_suite(path: Path | None = None) -> Path:
    """Return the file itself or, given a folder or nothing, the project's default suite.

    What the current folder lacks is sought at the repository's root, where reports' paths start.
    """
    here = Path(os.path.normpath((path or Path()).absolute()))
    root = None if path and (path.is_absolute() or path == Path()) else checkout_of(Path())
    for place in (here, *([Path(os.path.normpath(root / (path or "")))] if root else ())):
        found = _default_in(place) if place.is_dir() else place
        if found and split_address(found)[0].exists():
            return found
        if path and place.is_dir():
            break
    if not here.is_dir():
        return here
    raise InputError(
        f"{here}: there is no {' or '.join(DEFAULT_FILES)} here. "
        "Name one with --suite, or start a project with `eval-pipeline init`."
    )


def _default_in(folder: Path) -> Path | None:
    return next((folder / name for name in DEFAULT_FILES if (folder / name).is_file()), None)


def project_root(address: Path) -> Path:
    """Return the suite's repository or, without git, the folder in which its user works."""
    folder = address.parent.parent if address.parent.name == "assets" else address.parent
    return checkout_of(folder) or (Path.cwd() if folder.is_relative_to(Path.cwd()) else folder)


def suite_option(address: Path) -> str | None:
    """Return what `--suite` takes in every clone, or None if the suite is found without it."""
    root = project_root(address)
    is_found = is_in_memory(address) or address == _default_in(root)
    return None if is_found else address.relative_to(root).as_posix()


def with_suite(advice: str, option: str | None) -> str:
    """Add `--suite` to the commands in a sentence of ours: in backticks, or after a last colon."""
    if not option or "--suite" in advice:
        return advice
    return _COMMAND.sub(lambda found: f"{found[0]} --suite {shlex.quote(option)}", advice)


def split_address(address: Path) -> tuple[Path, str]:
    """Return the file and the name of `evals.py:suite`. Any other path has no name."""
    file, _, name = address.name.rpartition(":")
    return (address.with_name(file), name) if file.endswith(".py") else (address, "")


def is_python(address: Path) -> bool:
    return split_address(address)[0].suffix == ".py"


def is_in_memory(address: Path) -> bool:
    """Whether it has a number, such as `<1>`, in place of a name that could be imported."""
    return split_address(address)[1].startswith("<")

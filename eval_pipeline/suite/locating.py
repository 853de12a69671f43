"""Where a project's suite file is."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from eval_pipeline.errors import InputError
from eval_pipeline.files.git import checkout_of
from eval_pipeline.files.text import MEGABYTE, shown

MAX_SUITE_BYTES = 2 * MEGABYTE
DEFAULT_STORE = ".evals"
DEFAULT_FILES = ("suite.yaml", "assets/suite.yaml")

_VERBS = (
    "ask|audit|backfill|calibrate|compare|draft|explain|history|promote|prune|pull|push|relabel|"
    "report|review|run|show|sql|sweep|traffic|try-upgrade|ui"
)
_COMMAND = re.compile(
    rf"(?:(?<=`)|(?<=[:$] ))eval-pipeline (?:{_VERBS})\b[^`\n]*(?=`|$)"
    # Without the program's name, only these are sure to be ours and whole.
    r"|(?<=`)(?:run (?:--batch )?--resume|run --no-judge|run --against-ref |draft --refresh"
    r"|explain (?:--fix )?--replay|explain --case ID|report --format review)[^`\n]*(?=`)",
    re.MULTILINE,
)
_OPTION = re.compile(r" --suite (?:'[^']*'|\"'\"|[^\s'\"])+")

_from_here: list[str | None] = []
"""While a command runs: what `--suite` takes for its suite, in the folder where it was typed."""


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
    """Give this `--suite` to each command in a sentence: in backticks, or ending its line."""
    flag = f" --suite {shlex.quote(option)}" if option else ""
    return _COMMAND.sub(lambda found: _OPTION.sub("", found[0]) + flag, advice)


@contextmanager
def advising_on(path: Path | None) -> Iterator[None]:
    """Meanwhile, `for_this_folder` names the suite that `find_suite` finds for this path."""
    with suppress(InputError, OSError):
        address = find_suite(path)
        portable = suite_option(address)
        _from_here.append(portable if _finds(portable, address) else shown(address))
    try:
        yield
    finally:
        _from_here.clear()


def _finds(option: str | None, address: Path) -> bool:
    try:
        return find_suite(Path(option) if option else None) == address
    except InputError:
        return False


def for_this_folder(text: str) -> str:
    """Return a line for the terminal, with its commands spelled to work where the user stands."""
    return with_suite(text, _from_here[-1]) if _from_here else text


def split_address(address: Path) -> tuple[Path, str]:
    """Return the file and the name of `evals.py:suite`. Any other path has no name."""
    file, _, name = address.name.rpartition(":")
    return (address.with_name(file), name) if file.endswith(".py") else (address, "")


def is_python(address: Path) -> bool:
    return split_address(address)[0].suffix == ".py"


def is_in_memory(address: Path) -> bool:
    """Whether it has a number, such as `<1>`, in place of a name that could be imported."""
    return split_address(address)[1].startswith("<")

"""The files of a git checkout, sorted into those that make up the project and the rest."""

import json
import mmap
import os
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from eval_pipeline.files import git

_MOST_FOLDERS_SEARCHED = 300
_MOST_ENTRIES_READ = 2000

DOTENV = re.compile(r"\.env(\..+)?|.+\.env")
PLAIN = re.compile(r"[^\W_](?:[^\W_]| ){11,39}")
"""A run of words that an index is likely to store as it stands."""
_LITTER = re.compile(
    r"__pycache__|\.DS_Store|\.idea|\.vscode|\.hypothesis|\.coverage|\.tox|\.nox|\.evals|\.git"
    r"|\.(mypy|pytest|ruff|import_linter)_cache|\.tmp_dagster_home_.*|nohup\.out|.*\.(log|pyc|swp)"
)


def is_litter(path: Path) -> bool:
    """Whether tools leave it behind, and no system reads it."""
    return bool(_LITTER.fullmatch(path.name))


def is_installed(path: Path) -> bool:
    """Whether it is a folder of installed packages."""
    signs = ("pyvenv.cfg", "conda-meta")
    return path.name == "node_modules" or any((path / sign).exists() for sign in signs)


def project_files(root: Path, but: Collection[Path] = ()) -> list[Path]:
    """The files that git tracks, or that `git add` would. Links are not among them.

    `but` names files and folders to leave out.
    """
    tracked, untracked = git.listed(root)
    verdicts = {root: True, **dict.fromkeys(but, False)}

    def could_be_added(path: Path) -> bool:
        if path not in verdicts:
            own = not (is_litter(path) or is_installed(path))
            verdicts[path] = could_be_added(path.parent) and own
        return verdicts[path]

    new = (path for path in untracked if could_be_added(path) and not DOTENV.fullmatch(path.name))
    left_out = {*but}
    return sorted(
        path
        for path in {*tracked, *new}
        if path.is_file()
        and not path.is_symlink()
        and left_out.isdisjoint((path, *path.parents))
        and "\n" not in str(path)
    )


def other_files(root: Path, known: Collection[Path], but: Collection[Path] = ()) -> Iterator[Path]:
    """All that is not `known` or litter. Links and installed packages are not entered."""
    for parent, folders, files in os.walk(root):
        paths = (Path(parent, name) for name in (*folders, *files))
        wanted = [path for path in paths if not (path in known or path in but or is_litter(path))]
        inner = [p for p in wanted if p.is_dir() and not (p.is_symlink() or is_installed(p))]
        folders[:] = [path.name for path in inner]
        yield from (p for p in {*wanted} - {*inner} if p.is_symlink() or p.is_dir() or p.is_file())


def holds_any(path: Path, texts: Iterable[str]) -> bool:
    """Whether the file has one of the texts, as it is or as JSON writes it."""
    if path.is_symlink() or not path.is_file() or not path.stat().st_size:
        return False
    signs = {form.encode() for text in texts for form in (text, json.dumps(text)[1:-1])}
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return any(data.find(sign) >= 0 for sign in signs)


def built_from(
    root: Path, texts: Collection[str], pages: Collection[Path], own: Collection[Path]
) -> list[Path]:
    """Return an app's index: the ignored files that hold one of the texts, or their folders.

    The files of the `pages` and the suite's `own` are no part of it.
    """
    others = {*other_files(root, {*project_files(root)}, own)} - {*pages}
    holders = [p for p in others if not DOTENV.fullmatch(p.name) and holds_any(p, texts)]
    spared = {folder for path in (*own, *pages) for folder in path.parents}
    ignored = {*git.not_checked_out(root)} - {*git.submodules(root)} - spared
    return sorted({next((f for f in reversed(p.parents) if f in ignored), p) for p in holders})


def dotenv_files(folder: Path) -> list[Path]:
    """The `.env` files in the folder and above it, up to the top of the checkout."""
    folders = [folder.absolute(), *folder.absolute().parents]
    top = next((at for at, each in enumerate(folders) if (each / ".git").exists()), 0)
    files = (file for each in folders[: top + 1] for file in each.glob("*.env*") if file.is_file())
    return sorted(file for file in files if _is_real_dotenv(file.name))


def dotenv_files_near(folder: Path) -> list[Path]:
    """Every `.env` file that the project's app may read: above the folder, and in the project.

    The project is the checkout or, without one, the working directory if that holds the folder.
    """
    above = [folder.absolute(), *folder.absolute().parents]
    tops = [each for each in above if (each / ".git").exists()] + [Path.cwd()]
    found = [each / ".env" for each in above] + dotenv_files(folder)
    pending = deque((each, 0) for each in (above[0], *[top for top in tops if top in above][:1]))
    for _ in range(_MOST_FOLDERS_SEARCHED):
        if not pending:
            break
        here, depth = pending.popleft()
        with suppress(OSError), os.scandir(here) as entries:
            for entry in sorted(islice(entries, _MOST_ENTRIES_READ), key=lambda each: each.name):
                if _is_real_dotenv(entry.name):
                    found.append(Path(entry))
                elif depth < 2 and entry.is_dir(follow_symlinks=False):
                    inner = Path(entry)
                    pending += [(inner, depth + 1)] * (
                        not is_litter(inner) and not is_installed(inner)
                    )
    return [file for file in dict.fromkeys(found) if os.path.isfile(file)]  # noqa: PTH113


def _is_real_dotenv(name: str) -> bool:
    return bool(DOTENV.fullmatch(name)) and not re.search("example|sample|template", name)

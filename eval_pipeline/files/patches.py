"""New contents for some files, as a patch that `git apply` takes."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from eval_pipeline.files import git
from eval_pipeline.files.writing import temporary_folder

Files = Mapping[Path, bytes | None]
"""The new content of each file. None deletes it."""


def _git(folder: Path, *arguments: str) -> bytes:
    """The user's own settings could change the form of a diff."""
    return git.run(folder, *arguments, GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")


def patches_of(root: Path, files: Files, context: int = 3) -> dict[Path, str]:
    """Return each file's patch, whose paths start at `root`. It is text, whatever the file is."""
    if not files:
        return {}
    with temporary_folder() as folder:
        _git(folder, "init", "--quiet", "--template=")
        names = {path: path.relative_to(root).as_posix() for path in sorted(files)}
        for path in filter(Path.exists, files):
            (folder / names[path]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder / names[path])
        _git(folder, "add", "--all", "--force")
        for path, data in files.items():
            (copy := folder / names[path]).parent.mkdir(parents=True, exist_ok=True)
            copy.unlink(missing_ok=True)
            if data is not None:
                copy.write_bytes(data)
                if path.exists():
                    shutil.copymode(path, copy)
        _git(folder, "add", "--intent-to-add", "--ignore-removal", "-f", ".")
        return {path: _diff(folder, name, context) for path, name in names.items()}


def _diff(folder: Path, name: str, context: int) -> str:
    command = "-c", "core.quotePath=false", "diff", "--binary", f"--unified={context}", "--", name
    try:
        # The head of a hunk would quote a line from further up.
        return re.sub(r"(?m)^(@@ [^@]* @@).*", r"\1", _git(folder, *command).decode())
    except UnicodeDecodeError:
        (as_binary := folder / ".git/as-binary").write_text("* -diff")
        return _git(folder, "-c", f"core.attributesFile={as_binary}", *command).decode()

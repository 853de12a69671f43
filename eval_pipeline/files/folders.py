"""The files under a folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from eval_pipeline.files.text import shown

_HIDDEN = (".", "~$", "__pycache__")  # `~$` is the lock file of an open Office document.


def visible_files(folder: Path, problems: list[str]) -> Iterator[Path]:
    """Every file that is not hidden. Links are followed, except those that lead in a circle."""

    def unreadable(error: OSError) -> None:
        problems.append(f"{shown(Path(error.filename))}: cannot be read ({error.strerror}).")

    for parent, folders, files in os.walk(folder, onerror=unreadable, followlinks=True):
        here = Path(parent)
        above = {ancestor.resolve() for ancestor in (here, *here.parents)}
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(_HIDDEN) and (here / name).resolve() not in above
        )
        yield from (here / name for name in sorted(files) if not name.startswith(_HIDDEN))

"""What git knows of a checkout's history."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from eval_pipeline.files import git

MOST_COMMITS = 500
"""Of one file, only so many of the latest are read."""


class Commit(NamedTuple):
    id: str
    subject: str
    branch: Sequence["Commit"] = ()
    """Of a merge: the line of descent that it brought in."""


class Span(NamedTuple):
    """The commits that lead to `head` and not to `base`."""

    root: Path
    base: str | None
    head: str

    @property
    def _range(self) -> list[str]:
        return [self.head, *([f"^{self.base}"] if self.base else [])]

    def commits(self) -> list[str]:
        """Merges are not among them."""
        return git.run(self.root, "rev-list", "--no-merges", *self._range).decode().split()

    def touching(self, paths: Collection[Path]) -> list[Commit]:
        """One line of descent of these files, oldest first.

        Git leads through a merge to the branch that gave them their content. The merge itself
        is listed only where both of its sides had changed them, and then has its `branch`.
        """
        options = "--topo-order", "--parents", f"-{MOST_COMMITS}", "--format=%H %P%x00%s"
        told = git.run(
            self.root, "log", "--no-show-signature", "--no-follow", *options, *self._range,
            "--", *map(str, paths),
        )  # fmt: skip
        rows = [line.partition("\0") for line in told.decode(errors="replace").split("\n") if line]
        known = {ids.split()[0]: (ids.split()[1:], subject) for ids, _, subject in rows}
        seen: set[str] = set()

        def line(id: str | None) -> list[Commit]:
            ids = []
            while id in known and id not in seen:
                assert id is not None
                seen.add(id)
                ids.append(id)
                id = next(iter(known[id][0]), None)
            # The oldest merge comes first, so that a later one brings only what is new.
            return [
                Commit(id, known[id][1], [e for parent in known[id][0] for e in line(parent)])
                for id in reversed(ids)
            ]

        return line(next(iter(known), None))

    def changed_together(self) -> list[set[Path]]:
        """The files of each commit."""
        options = "--no-merges", "--no-renames", "--name-only", "-z", "--format=%x01"
        told = git.run(
            self.root, "log", "--no-show-signature", f"-{4 * MOST_COMMITS}", *options, *self._range
        )
        commits = (os.fsdecode(each).lstrip("\0\n").split("\0") for each in told.split(b"\x01"))
        return [{self.root / name for name in names if name} for names in commits]

    def changed(self, commit: str, folder: Path) -> list[Path]:
        """The files under the folder that differ there from the base."""
        if self.base is None:
            return [path for path in git.tree(self.root, commit) if path.is_relative_to(folder)]
        return git.paths_from(
            self.root, "diff-tree", "-r", "-z", "--name-only", self.base, commit, "--", str(folder)
        )

    def blobs(self, commit: str, paths: Collection[Path]) -> dict[Path, str]:
        """Of those that the commit has."""
        names = {f"{commit}:{path.relative_to(self.root).as_posix()}": path for path in paths}
        return {names[name]: id for name, id in git.find_blobs(self.root, names).items()}

    def first_with(self, path: Path, text: str) -> str | None:
        """The commit that put the text into the file."""
        options = "--no-show-signature", "--format=%H", f"-S{text}"
        found = git.run(self.root, "log", *options, *self._range, "--", str(path)).decode().split()
        return found[-1] if found else None

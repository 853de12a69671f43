"""Commands and paths as a report spells them, so that they work in every clone of the project."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from eval_pipeline.options import portable_path
from eval_pipeline.suite.locating import is_in_memory, project_root, suite_option


class Commands:
    """Paths start at the repository's root. A command works in any folder of the repository."""

    def __init__(self, address: Path) -> None:
        self.root, self._option = project_root(address), suite_option(address)
        self.exist = not is_in_memory(address)
        """No command can name a suite that lives only in a program's memory."""

    def path(self, path: Path) -> str:
        return portable_path(path, self.root)

    def command(self, *words: str, cases: Sequence[str] = ()) -> str:
        chosen = (word for id in cases for word in ("--case", id))
        suite = ("--suite", self._option) if self._option else ()
        return shlex.join(["eval-pipeline", *words, *chosen, *suite])

"""A scratch copy of the checkout, in which some files are as they were at another time."""

import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from eval_pipeline.errors import InputError
from eval_pipeline.files import git
from eval_pipeline.files.checkout import other_files, project_files
from eval_pipeline.files.text import MEGABYTE, shown
from eval_pipeline.files.writing import temporary_folder
from eval_pipeline.runtime.interpreter import Interpreter
from eval_pipeline.runtime.keeper import Keeper

MOST_BYTES = 10_240 * MEGABYTE
LONGEST_TEXT = MEGABYTE
"""In a file up to this size, the path of the checkout is replaced by that of the copy."""

Content = git.Blob | bytes | Path | None
"""A path stands for that file as it is today, and None for one that is not there."""
_Stamp = tuple[int, int, int, int]


@contextmanager
def scratch_copy(
    root: Path, store: Path, *, whole: bool = True, also: Collection[Path] = ()
) -> Iterator["Scratch"]:
    """Unless it is `whole`, it has only the project's files, and those in `also`."""
    with temporary_folder() as holder, Keeper(holder):
        yield Scratch(root, holder / (root.name or "root"), store.resolve(), whole, also)


class Scratch:
    """Its methods take the paths that files have in the checkout."""

    def __init__(
        self, original: Path, root: Path, store: Path, whole: bool, also: Collection[Path] = ()
    ) -> None:
        self.original, self.root = original, root
        self.project = {*project_files(original, [store]), *(() if whole else also)}
        self.others = {*other_files(original, self.project, [store])} if whole else set()
        """Ignored files, links, submodules and installed packages. They are always as today."""
        self._laid: dict[Path, tuple[Content, _Stamp]] = {}
        self._copies: dict[Path, Path] = {}
        self._require_small()
        root.mkdir()

    def _require_small(self) -> None:
        sizes = {path: path.lstat().st_size for path in self.project | self.others}
        if (total := sum(sizes.values())) > MOST_BYTES:
            raise InputError(
                f"The checkout holds {total / MEGABYTE:,.0f} MB, and the limit for a copy is "
                f"{MOST_BYTES // MEGABYTE:,} MB. Keep large files, such as "
                f"{shown(max(sizes, key=sizes.__getitem__))}, outside it, behind a symbolic link."
            )

    def path(self, original: Path) -> Path:
        resolved = original.resolve()
        inside = resolved.is_relative_to(self.original)
        return self.root / resolved.relative_to(self.original) if inside else original

    @cached_property
    def _mention(self) -> re.Pattern[str]:
        return re.compile(rf"(?<![\w.-]){re.escape(str(self.original))}(?![\w.-])")

    def moved(self, text: str) -> str:
        """With each absolute path into the checkout leading into the copy."""
        return self._mention.sub(lambda _: str(self.root), text)

    def moved_back(self, text: str) -> str:
        return text.replace(str(self.root), str(self.original))

    @property
    def current_folder(self) -> Path:
        (folder := self.path(Path.cwd())).mkdir(parents=True, exist_ok=True)
        return folder

    def environment(self, interpreter: Interpreter) -> dict[str, str]:
        """Ours, for a process that is to use the copy, even of a project that is installed."""
        found = {
            name: self.moved(value)
            for name, value in os.environ.items()
            if name not in git.PLACING_VARIABLES
        }
        paths = map(Path, interpreter.path)
        own = (path for path in paths if is_project_code(path, self.original, interpreter))
        installed = (str(self.path(path)) for path in own)
        imports = os.pathsep.join(filter(None, [*installed, found.get("PYTHONPATH")]))
        # `uv run` would install the copy into the environment that it shares with the checkout.
        found |= {"PYTHONDONTWRITEBYTECODE": "1", "UV_NO_SYNC": "1"}
        return found | ({"PYTHONPATH": imports} if imports else {})

    def lay(self, contents: Mapping[Path, Content], commit: str | None = None) -> None:
        """Make it today's checkout or that commit, but for `contents`, whatever ran in it."""
        if commit:
            contents = {
                **dict.fromkeys(self.project),
                **git.tree(self.original, commit),
                **contents,
            }
        wanted: dict[Path, Content] = {path: path for path in self.project | self.others}
        changed = {p: each for p, each in contents.items() if each != p and self._may_write(p)}
        wanted |= changed
        wanted = {self._copy_of(path): each for path, each in wanted.items() if each is not None}
        self._clear(wanted)
        missing = {path: each for path, each in wanted.items() if path not in self._laid}
        blobs = {path: each for path, each in missing.items() if isinstance(each, git.Blob)}
        git.write_blobs(self.original, blobs, self.root)
        for path, each in missing.items():
            try:
                self._write(path, each)
            except OSError as error:
                raise InputError(
                    f"{self.moved_back(str(path))} could not be copied: {error.strerror}."
                ) from error
            self._laid[path] = each, _stamp(path)
        if git.checkout_of(self.original) is None:
            return
        git.share_history(self.original, self.root, commit or git.commit_of(self.original))
        if commit is None:  # An app may ask git which files there are.
            paths = {*changed, *filter(self._may_write, self._uncommitted)}
            git.stage(self.root, [self._copy_of(path) for path in paths])

    def watch(self, paths: Collection[Path]) -> None:
        """Set these files' times of access back, so that `was_read` can tell of a later one."""
        for path in (self._copy_of(p) for p in paths if p.is_relative_to(self.original)):
            if path in self._laid and not path.is_symlink():
                os.utime(path, ns=(0, path.stat().st_mtime_ns))
                self._laid[path] = self._laid[path][0], _stamp(path)

    def is_as_laid(self, original: Path) -> bool:
        path = self.path(original)
        return path in self._laid and path.exists() and self._laid[path][1] == _stamp(path)

    def was_read(self, original: Path) -> bool:
        """Whether a watched file was read since, and is still as it was laid."""
        return self.is_as_laid(original) and self.path(original).stat().st_atime_ns > 0

    @cached_property
    def shows_reads(self) -> bool:
        """Whether the file system notes when a file is read."""
        with tempfile.NamedTemporaryFile(dir=self.root.parent, buffering=0) as file:
            file.write(b".")
            os.utime(file.name, (0, 1))
            (path := Path(file.name)).read_bytes()
            return path.stat().st_atime_ns > 0

    @cached_property
    def _uncommitted(self) -> list[Path]:
        return git.edited_since(self.original, "HEAD")

    def _copy_of(self, path: Path) -> Path:
        """Each start of the app asks for every file's, and paths are slow to make and to hash."""
        if path not in self._copies:
            self._copies[path] = self.root / path.relative_to(self.original)
        return self._copies[path]

    def _may_write(self, path: Path) -> bool:
        """A path comes from a record, and what lies behind a link belongs to the user."""
        inside = path.is_relative_to(self.original) and {"..", ".git"}.isdisjoint(
            path.relative_to(self.original).parts
        )
        return inside and self.others.isdisjoint(path.parents)

    def _clear(self, wanted: Mapping[Path, Content]) -> None:
        """Remove all that is not wanted, or was changed."""
        kept, known = {}, {os.path.split(path): path for path in wanted}
        holding = map(Path, {folder for folder, _ in known})
        folders = {each for folder in holding for each in (folder, *folder.parents)}
        for parent, inner, files in os.walk(self.root):
            for at, name in enumerate((*inner, *files)):
                path = known.get((parent, name)) or Path(parent, name)
                if at < len(inner) and not path.is_symlink():
                    if path.name == "node_modules" and path in self._laid:
                        kept[path] = self._laid[path]
                    elif path not in folders and path != self.root / ".git":
                        shutil.rmtree(path)
                elif self._laid.get(path) == (wanted.get(path), _stamp(path)):
                    kept[path] = self._laid[path]
                else:
                    path.unlink()
            inner[:] = (name for name in inner if Path(parent, name) in folders)
        self._laid = kept

    def _write(self, path: Path, source: Content) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(source, bytes):
            path.write_bytes(source)
            with suppress(FileNotFoundError):
                shutil.copymode(self.original / path.relative_to(self.root), path)
        elif isinstance(source, Path) and (source.is_symlink() or source.is_dir()):
            self._link(path, source)
        elif isinstance(source, Path):
            shutil.copy(source, path)
        elif path.is_symlink() and (target := path.resolve()).is_relative_to(self.original):
            path.unlink()
            path.symlink_to(self.path(target))
        if path.is_symlink() or path.is_dir():
            return
        data = path.read_bytes() if path.stat().st_size <= LONGEST_TEXT else b""
        if os.fsencode(self.original) in data and b"\0" not in data:
            path.write_bytes(os.fsencode(self.moved(os.fsdecode(data))))
        if source in self.others:  # So `make` sees that an index is older than its pages.
            shutil.copystat(str(source), path)

    def _link(self, path: Path, source: Path) -> None:
        """Node's tools keep caches among its packages, so those are copied, but only once."""
        if source.is_symlink():
            path.symlink_to(self.path(source.resolve()))
        elif source.name == "node_modules":
            shutil.copytree(source, path, symlinks=True)
        else:
            path.symlink_to(source)


def is_project_code(path: Path, checkout: Path, interpreter: Interpreter) -> bool:
    """Whether it is in the checkout, and not in an environment that lies there."""
    prefixes = {Path(each).resolve() for each in interpreter.prefixes}
    inner = [prefix for prefix in prefixes if prefix.is_relative_to(checkout)]
    path = path.resolve()
    return path.is_relative_to(checkout) and not any(map(path.is_relative_to, inner))


def _stamp(path: Path) -> _Stamp:
    found = path.lstat()
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns

"""What git knows. Outside a checkout it knows nothing, and any other failure is a GitError."""

import io
import os
import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

from eval_pipeline.errors import InputError, clipped
from eval_pipeline.files.text import shown
from eval_pipeline.notices import notice

PLACING_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
"""Git sets these for a hook. They would make a command in a copy act on the user's checkout."""
PLAIN, LINK, SUBMODULE = "100644", "120000", "160000"
LONGEST_MESSAGE = 1000


class Blob(NamedTuple):
    id: str
    mode: str = PLAIN


class GitError(InputError):
    """Git failed in a checkout. The message quotes git's own."""


@contextmanager
def optional(tell: Callable[[str], object] = notice) -> Iterator[None]:
    """Around work that can do without git: a failure ends the block, and is only told."""
    try:
        yield
    except GitError as error:
        tell(str(error))


def checkout_of(folder: Path) -> Path | None:
    """Return the nearest folder, from this one up, that has a `.git`. It may be a submodule."""
    above = (folder.absolute(), *folder.absolute().parents)
    return next((each for each in above if os.path.lexists(each / ".git")), None)


def run(
    folder: Path, *arguments: str, lines: Iterable[str] = (), no: int = 0, **variables: str
) -> bytes:
    """Return what git prints. `no` is the exit code by which the command says "there is none"."""
    inherited = {k: v for k, v in os.environ.items() if k not in PLACING_VARIABLES}
    try:
        done = subprocess.run(
            ["git", "--literal-pathspecs", "-c", f"core.hooksPath={os.devnull}", *arguments],
            cwd=folder,
            input=b"".join(os.fsencode(line) + b"\n" for line in lines),
            capture_output=True,
            check=False,
            # A partial clone would go online, and a diff would rewrite the index.
            env={**inherited, "GIT_NO_LAZY_FETCH": "1", "GIT_OPTIONAL_LOCKS": "0", **variables},
        )
        if done.returncode in (0, no):
            return done.stdout
        said = done.stderr.decode(errors="replace") or f"it ended with code {done.returncode}."
    except OSError as error:
        said = f"it could not be started ({error.strerror})."
    if checkout := checkout_of(folder):
        said = re.sub(r"(?<=://)[^/\s@]+@", "", said)  # A remote's address may hold a token.
        raise GitError(f"Git failed in {checkout}: {clipped(said, LONGEST_MESSAGE)}")
    return b""


def paths_from(root: Path, *arguments: str) -> list[Path]:
    return [root / os.fsdecode(name) for name in run(root, *arguments).split(b"\0") if name]


def _line(folder: Path, *arguments: str) -> str | None:
    return os.fsdecode(run(folder, *arguments, no=1)).removesuffix("\n") or None


def commit_of(folder: Path, ref: str = "HEAD") -> str | None:
    return _line(folder, "rev-parse", "-q", "--verify", "--end-of-options", f"{ref}^{{commit}}")


def dates_of(folder: Path, commits: Collection[str]) -> dict[str, datetime]:
    """Return when each of these commits was made, by its full id."""
    options = "--no-walk", "--stdin", "--timestamp"
    told = run(folder, "rev-list", *options, lines=commits).decode() if commits else ""
    rows = (line.split() for line in told.splitlines())
    return {id: datetime.fromtimestamp(int(seconds), UTC) for seconds, id in rows}


def top_level(folder: Path) -> Path | None:
    found = _line(folder, "rev-parse", "--show-toplevel")
    return Path(found) if found else None


def fork_point(folder: Path, commit: str, head: str = "HEAD") -> str | None:
    return _line(folder, "merge-base", head, commit)


def listed(root: Path) -> tuple[list[Path], list[Path]]:
    """The files that git tracks, and the others that it does not ignore."""
    others = paths_from(root, "ls-files", "-z", "--others", "--exclude-standard")
    return paths_from(root, "ls-files", "-z"), others


def edited_since(root: Path, commit: str) -> list[Path]:
    options = "--name-only", "--no-renames", "-z"
    return paths_from(root, "diff", *options, commit, "--") if commit_of(root, commit) else []


def changed_since(root: Path, commit: str) -> set[Path]:
    """The files of the working tree that are not as in the commit, untracked ones too."""
    return {*edited_since(root, commit), *listed(root)[1]}


def status(root: Path) -> tuple[list[Path], list[Path]]:
    """Return the tracked files that differ from HEAD, and the untracked ones not ignored."""
    options = "--porcelain", "--no-renames", "--untracked-files=all", "-z"
    told = os.fsdecode(run(root, "status", *options)).split("\0")[:-1]
    new = [root / line[3:] for line in told if line.startswith("??")]
    return [root / line[3:] for line in told if not line.startswith("??")], new


def not_checked_out(root: Path) -> list[Path]:
    """What a new clone would lack: ignored files and folders, and submodules."""
    ignored = paths_from(
        root, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory", "-z"
    )
    return ignored + submodules(root)


def submodules(folder: Path) -> list[Path]:
    """Return the submodules at or under the folder, whether or not they were fetched."""
    if (root := checkout_of(folder)) is None:
        return []
    told = run(root, "ls-files", "--stage", "-z", "--", str(folder))
    entries = map(os.fsdecode, told.split(b"\0"))
    return [root / each.partition("\t")[2] for each in entries if each.startswith(SUBMODULE)]


def unfetched(folder: Path) -> dict[Path, str]:
    """Return each submodule at or under the folder that is empty, with what to tell the user."""
    advice = (
        "is a git submodule that has not been fetched. Run `git submodule update --init "
        "--recursive`, or give actions/checkout `submodules: recursive`."
    )
    if not ((root := checkout_of(folder)) and (root / ".gitmodules").exists()):
        return {}
    with optional():
        empty = (each for each in submodules(folder.resolve()) if not any(each.glob("*")))
        return {each: f"{shown(each)} {advice}" for each in empty}
    return {}


def tree(root: Path, commit: str) -> dict[Path, Blob]:
    """Return the commit's files and links, with those of each submodule that has its commit."""
    found: dict[Path, Blob] = {}
    for entry in filter(None, os.fsdecode(run(root, "ls-tree", "-r", "-z", commit)).split("\0")):
        head, _, name = entry.partition("\t")
        mode, _, id = head.split()
        if mode != SUBMODULE:
            found[root / name] = Blob(id, mode)
        elif checkout_of(root / name) != root:
            with suppress(GitError):
                found |= tree(root / name, id)
    return found


def differences(root: Path, base: str, commit: str) -> dict[Path, Blob | None]:
    """Return what the commit has at each path that is not as in `base`, in submodules too."""
    told = os.fsdecode(run(root, "diff-tree", "-r", "-z", base, commit)).split("\0")
    found: dict[Path, Blob | None] = {}
    for head, name in zip(told[::2], told[1::2], strict=False):
        old_mode, mode, old_id, id, status = head.removeprefix(":").split()
        path = root / name
        if SUBMODULE not in (old_mode, mode):
            found[path] = None if status == "D" else Blob(id, mode)
        elif checkout_of(path) != root:
            old = tree(path, old_id) if old_mode == SUBMODULE else {}
            new = tree(path, id) if mode == SUBMODULE else {}
            found |= {p: new.get(p) for p in old | new if old.get(p) != new.get(p)}
    return found


def _by_checkout(paths: Iterable[Path]) -> Iterable[tuple[Path, list[Path]]]:
    """Group files by the checkout that holds their objects, since a submodule has its own."""
    groups, owner = defaultdict(list), cache(checkout_of)
    for path in (path for path in paths if "\n" not in str(path)):
        groups[owner(path.parent) or Path(path.absolute().anchor)].append(path)
    return groups.items()


def write_blobs(root: Path, blobs: Mapping[Path, Blob], into: Path) -> None:
    """Write these files of the folder `into` as a checkout of `root` would, with its filters."""
    index = str(into.with_name(".index"))
    originals = {root / path.relative_to(into): blob for path, blob in blobs.items()}
    whole = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false")
    for checkout, paths in _by_checkout(originals):
        names = {path.relative_to(checkout).as_posix(): originals[path] for path in paths}
        lines = (f"{blob.mode} {blob.id}\t{name}" for name, blob in names.items())
        prefix = f"--prefix={into / checkout.relative_to(root)}/"
        try:
            run(checkout, *whole, "update-index", "--index-info", lines=lines, GIT_INDEX_FILE=index)
            run(checkout, *whole, "checkout-index", "-af", prefix, GIT_INDEX_FILE=index)
        finally:
            Path(index).unlink(missing_ok=True)


def share_history(root: Path, copy: Path, commit: str | None) -> None:
    """Make the copy a checkout of its own, at that commit, which reads the objects of `root`."""
    own = copy / ".git"
    if not own.exists():
        kind = _line(root, "rev-parse", "--show-object-format")
        run(copy, "init", "--quiet", "--template=", f"--object-format={kind}")
        shared = root / (_line(root, "rev-parse", "--git-common-dir") or ".git")
        (own / "objects/info/alternates").write_bytes(os.fsencode(shared / "objects"))
        for name in (name for name in ("shallow", "info/exclude") if (shared / name).is_file()):
            (own / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(shared / name, own / name)
    if commit:
        (own / "HEAD").write_text(f"{commit}\n")
        run(copy, "read-tree", commit)


def stage(copy: Path, paths: Iterable[Path]) -> None:
    """Have the copy's index list these files as they now are. No object is written."""
    if names := [path.relative_to(copy).as_posix() for path in paths]:
        options = "--add", "--remove", "--replace", "--info-only"
        run(copy, "update-index", *options, "--stdin", lines=names)


def find_blobs(folder: Path, names: Collection[str]) -> dict[str, str]:
    """The id of each that the checkout has. A name is an id, or `COMMIT:PATH`."""
    asked = [name for name in names if "\n" not in name]
    told = run(folder, "cat-file", "--batch-check", lines=asked) if asked else b""
    found = zip(asked, (line.split() for line in told.split(b"\n")), strict=False)
    return {name: parts[0].decode() for name, parts in found if parts[1:2] == [b"blob"]}


def blob_ids(files: Iterable[Path]) -> dict[Path, str]:
    """Return the id that each file has, or will have once it is committed."""
    found: dict[Path, str] = {}
    for checkout, paths in _by_checkout(files):
        lines = (str(path.absolute()) for path in paths)
        told = run(checkout, "hash-object", "--stdin-paths", lines=lines)
        found |= zip(paths, told.decode().split(), strict=False)
    return found


def kept_blobs(files: Mapping[Path, str]) -> set[str]:
    """Return those of these files' blobs that git has."""
    groups = _by_checkout(files)
    return {id for root, paths in groups for id in find_blobs(root, [files[p] for p in paths])}


def read_files(files: Mapping[Path, str]) -> dict[Path, bytes]:
    """Return each file's blob as a checkout would write it, such as through LFS, if git has it."""
    found = {}
    for root, paths in _by_checkout(files):
        blobs = read_blobs(root, {files[path] for path in paths})
        names = {path.absolute().relative_to(root).as_posix(): path for path in paths}
        asked = "filter", "ident", "working-tree-encoding"
        told = run(root, "check-attr", "-z", "--stdin", *asked, lines=["\0".join([*names, ""])])
        fields = os.fsdecode(told).split("\0")
        values = zip(fields[::3], fields[2::3], strict=False)
        filtered = {name for name, value in values if value not in ("unspecified", "unset")}
        for name, path in names.items():
            if (id := files[path]) in blobs:
                options = "--filters", f"--path={name}", id
                found[path] = run(root, "cat-file", *options) if name in filtered else blobs[id]
    return found


def read_blobs(folder: Path, ids: Collection[str]) -> dict[str, bytes]:
    """Return the blobs that the checkout has, as git stores them."""
    wanted = [id for id in ids if re.fullmatch(r"[0-9a-f]{40,64}", id)]
    stream = io.BytesIO(run(folder, "cat-file", "--batch", lines=wanted) if wanted else b"")
    blobs = {}
    while header := stream.readline().decode().split():
        if header[-1].isdigit():
            blobs[header[0]] = stream.read(int(header[-1]) + 1)[:-1]
    return blobs


def default_branch(folder: Path) -> str | None:
    """That of the remote `origin`. Only a clone knows it."""
    found = _line(folder, "symbolic-ref", "--quiet", "--short", "refs/remotes/origin/HEAD")
    return found and found.removeprefix("origin/")

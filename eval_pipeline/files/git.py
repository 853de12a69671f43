"""What git knows. Where there is no git, or no checkout, it knows nothing."""

import io
import os
import re
import shutil
import subprocess
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

PLACING_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
"""Git sets these for a hook. They would make a command in a copy act on the user's checkout."""
PLAIN, LINK, SUBMODULE = "100644", "120000", "160000"


class Blob(NamedTuple):
    id: str
    mode: str = PLAIN


def run(folder: Path, *arguments: str, lines: Iterable[str] = (), **variables: str) -> bytes:
    """What it prints, or nothing if it fails."""
    inherited = {k: v for k, v in os.environ.items() if k not in PLACING_VARIABLES}
    try:
        return subprocess.run(
            ["git", "--literal-pathspecs", "-c", f"core.hooksPath={os.devnull}", *arguments],
            cwd=folder,
            input=b"".join(os.fsencode(line) + b"\n" for line in lines),
            capture_output=True,
            check=True,
            # A partial clone would go online, and a diff would rewrite the index.
            env={**inherited, "GIT_NO_LAZY_FETCH": "1", "GIT_OPTIONAL_LOCKS": "0", **variables},
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return b""


def paths_from(root: Path, *arguments: str) -> list[Path]:
    return [root / os.fsdecode(name) for name in run(root, *arguments).split(b"\0") if name]


def _line(folder: Path, *arguments: str) -> str | None:
    return os.fsdecode(run(folder, *arguments)).removesuffix("\n") or None


def commit_of(folder: Path, ref: str = "HEAD") -> str | None:
    return _line(folder, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")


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
    return paths_from(root, "diff", "--name-only", "--no-renames", "-z", commit, "--")


def changed_since(root: Path, commit: str) -> set[Path]:
    """The files of the working tree that are not as in the commit, untracked ones too."""
    return {*edited_since(root, commit), *listed(root)[1]}


def not_checked_out(root: Path) -> list[Path]:
    """What a new clone would lack: ignored files and folders, and submodules."""
    ignored = paths_from(
        root, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory", "-z"
    )
    entries = map(os.fsdecode, run(root, "ls-files", "--stage", "-z").split(b"\0"))
    return ignored + [root / e.partition("\t")[2] for e in entries if e.startswith(SUBMODULE)]


def tree(root: Path, commit: str) -> dict[Path, Blob]:
    """The commit's files and links."""
    entries = map(os.fsdecode, run(root, "ls-tree", "-r", "-z", commit).split(b"\0"))
    rows = ((*head.split(), name) for head, _, name in (e.partition("\t") for e in entries if e))
    return {root / name: Blob(id, mode) for mode, _, id, name in rows if mode != SUBMODULE}


def write_blobs(root: Path, blobs: Mapping[Path, Blob], into: Path) -> None:
    """Write these files of the folder `into` as a checkout would, with its filters."""
    if not blobs:
        return
    index = str(into.with_name(".index"))
    lines = (f"{b.mode} {b.id}\t{path.relative_to(into).as_posix()}" for path, b in blobs.items())
    whole = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false")
    run(root, *whole, "update-index", "--index-info", lines=lines, GIT_INDEX_FILE=index)
    run(root, *whole, "checkout-index", "-af", f"--prefix={into}/", GIT_INDEX_FILE=index)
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
        run(copy, "update-index", "--add", "--remove", "--info-only", "--stdin", lines=names)


def find_blobs(folder: Path, names: Collection[str]) -> dict[str, str]:
    """The id of each that the checkout has. A name is an id, or `COMMIT:PATH`."""
    asked = [name for name in names if "\n" not in name]
    told = run(folder, "cat-file", "--batch-check", lines=asked) if asked else b""
    found = zip(asked, (line.split() for line in told.split(b"\n")), strict=False)
    return {name: parts[0].decode() for name, parts in found if parts[1:2] == [b"blob"]}


def blob_ids(folder: Path, files: Collection[Path]) -> dict[Path, str]:
    """The id that each file has, or will have once it is committed. Nothing is written."""
    listed = [file for file in files if "\n" not in str(file)]
    told = run(folder, "hash-object", "--stdin-paths", lines=map(str, listed)) if listed else b""
    ids = told.decode().split()
    return dict(zip(listed, ids, strict=False))


def read_blobs(folder: Path, ids: Collection[str]) -> dict[str, bytes]:
    """Those that the checkout has."""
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

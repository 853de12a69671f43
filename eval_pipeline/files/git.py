"""What git knows. Where there is no git, or no checkout, it knows nothing."""

import io
import os
import re
import subprocess
from collections.abc import Collection, Iterable
from pathlib import Path


def _git(folder: Path, *arguments: str, lines: Iterable[str] = ()) -> bytes:
    try:
        return subprocess.run(
            ["git", *arguments],
            cwd=folder,
            input=b"".join(os.fsencode(line) + b"\n" for line in lines),
            capture_output=True,
            check=True,
            env={**os.environ, "GIT_NO_LAZY_FETCH": "1"},  # A partial clone would go online.
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return b""


def head_commit(folder: Path) -> str | None:
    return _git(folder, "rev-parse", "--verify", "HEAD").decode().strip() or None


def blob_ids(folder: Path, files: Collection[Path]) -> dict[Path, str]:
    """The id that each file has, or will have once it is committed. Nothing is written."""
    listed = [file for file in files if "\n" not in str(file)]
    ids = _git(folder, "hash-object", "--stdin-paths", lines=map(str, listed)).decode().split()
    return dict(zip(listed, ids, strict=False))


def read_blobs(folder: Path, ids: Collection[str]) -> dict[str, bytes]:
    """Those that the checkout has."""
    wanted = [id for id in ids if re.fullmatch(r"[0-9a-f]{40,64}", id)]
    stream = io.BytesIO(_git(folder, "cat-file", "--batch", lines=wanted) if wanted else b"")
    blobs = {}
    while header := stream.readline().decode().split():
        if header[-1].isdigit():
            blobs[header[0]] = stream.read(int(header[-1]) + 1)[:-1]
    return blobs

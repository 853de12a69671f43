"""Hashes of files as inputs, which a checkout with other line endings does not change."""

import hashlib
from pathlib import Path

from eval_pipeline.errors import InputError
from eval_pipeline.files.text import MEGABYTE, shown
from eval_pipeline.hashing import DIGITS, hash_bytes


def hash_content(data: bytes) -> str:
    return hash_bytes(data.replace(b"\r\n", b"\n"))


def hash_file(path: Path) -> str:
    """As `hash_content`, for a file of any size."""
    digest, held = hashlib.sha256(), b""
    try:
        with path.open("rb") as file:
            while block := file.read(MEGABYTE):
                block, held = held + block, b"\r" * block.endswith(b"\r")
                digest.update(block.removesuffix(held).replace(b"\r\n", b"\n"))
    except OSError as error:
        raise InputError(f"{shown(path)}: cannot be read ({error.strerror}).") from error
    digest.update(held)
    return digest.hexdigest()[:DIGITS]

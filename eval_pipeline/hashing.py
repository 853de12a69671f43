"""Content hashes. Stores and baselines hold them, so their definition is part of both formats."""

import hashlib
import json

DIGITS = 24

_COMPACT = json.JSONEncoder(sort_keys=True, separators=(",", ":"))


def hash_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:DIGITS]


def hash_text(text: str) -> str:
    return hash_bytes(text.encode())


def hash_value(value: object) -> str:
    """The hash of JSON-like data, whatever the order of its keys."""
    return hash_text(_COMPACT.encode(value))

"""How a reply is kept in the call cache, and which kept replies may stand for a request."""

import json
import re
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import time

from eval_pipeline.files.cache import Cache
from eval_pipeline.files.hashes import hash_value
from eval_pipeline.llm.options import ModelOptions
from eval_pipeline.llm.provider import Completion, Usage
from eval_pipeline.runtime.redaction import HIDDEN, AbsentSecretError, Redactor

TRUSTED_SECONDS = 24 * 3600
"""A model's name may come to mean a new version, so after this long one fresh call checks it."""
SECONDS_BETWEEN_WRITES = 60

_DATED = re.compile(r"20\d\d-?[01]\d-?[0-3]\d")


class Served:
    """The models whose cached replies count under one name, each with when it last replied.

    A reply from a new model retires the others. If a retired one then replies again, the name is a
    router's, and both count.
    """

    def __init__(self, cache: Cache, options: ModelOptions, endpoint: str) -> None:
        self._cache, self._lock = cache, threading.Lock()
        self._key = f"served/{hash_value([options.model, endpoint])}"
        # A deployment on Azure has a name of its owner's choosing, whatever is behind it.
        self._can_move = options.provider == "azure" or not _DATED.search(options.name)
        self._seen: dict[str, float] | None = None
        self._retired: set[str] = set()

    def counts(self, model: str) -> bool:
        """Whether no fresh reply has named another model in its place."""
        seen = self._known()
        return not seen or model in seen

    def is_unconfirmed(self, model: str) -> bool:
        """Whether the name may have moved since this model last replied."""
        return self._can_move and time() - self._known().get(model, 0) > TRUSTED_SECONDS

    def note(self, model: str, instead_of: str | None = None) -> None:
        """Enter a fresh reply, which may be to a request that another model had answered."""
        with self._lock:
            before = self._known()
            is_new = model not in before and model not in self._retired
            gone = {*before} if is_new else {instead_of or model} - {model}
            if gone or time() - before.get(model, 0) > SECONDS_BETWEEN_WRITES:
                self._retired |= gone
                self._seen = {k: at for k, at in before.items() if k not in gone} | {model: time()}
                self._cache.put({self._key: json.dumps(self._seen).encode()})

    def refresh(self) -> None:
        """Take in what other processes have seen."""
        with self._lock:
            self._seen = self._read()

    def _known(self) -> dict[str, float]:
        if self._seen is None:
            self._seen = self._read()
        return self._seen

    def _read(self) -> dict[str, float]:
        return dict(json.loads(self._cache.get([self._key]).get(self._key, b"{}")))


def cut_key(key: str) -> str:
    """A truncated reply is kept apart, where only those who accept one look."""
    return f"cut/{key}"


class CallCache:
    def __init__(
        self, cache: Cache, redactor: Redactor, counts: Callable[[Completion], bool]
    ) -> None:
        """`counts` tells whether a kept reply is from the model that is served today."""
        self._cache, self._redactor, self._counts = cache, redactor, counts

    def find(self, keys: Sequence[str], read: Callable[[str], object]) -> Completion | None:
        """Return the first reply under these keys that can be used."""
        for key in keys:
            if value := self._cache.get([key]).get(key):
                with suppress(ValueError, AbsentSecretError):
                    completion = self._revived(value)
                    read(completion.text)
                    if self._counts(completion):
                        return completion
                    continue
                # The reply can no longer be read, or its secret is gone.
                self._cache.drop([key])
        return None

    def keep(self, key: str, completion: Completion, *, replace: bool) -> Completion:
        """Return the reply that stands, which is another process's if that was first."""
        text, hidden = self._redactor.hide(completion.text)
        kept = completion._asdict() | ({"text": text, "hidden": hidden} if HIDDEN in text else {})
        own, other = (cut_key(key), key) if completion.fault else (key, cut_key(key))
        value = json.dumps(kept).encode()
        if not replace:
            try:
                standing = self._revived(self._cache.settle(own, value))
            except AbsentSecretError:
                return completion
            if self._counts(standing):
                return standing
        self._cache.put({own: value})
        self._cache.drop(self._cache.get([other]))
        return completion

    def _revived(self, value: bytes) -> Completion:
        kept = json.loads(value)
        if HIDDEN in kept["text"] and "hidden" not in kept:
            raise AbsentSecretError
        kept["text"] = self._redactor.restore(kept["text"], kept.pop("hidden", {}))
        completion = Completion(**kept)
        return completion._replace(usage=completion.usage and Usage(*completion.usage))

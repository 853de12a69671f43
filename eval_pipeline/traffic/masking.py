"""Taking personal data and secrets out of a step, before it is stored."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property, lru_cache
from hashlib import blake2b
from typing import Any
from urllib.parse import unquote

from eval_pipeline.checks.privacy import Kind, identifiers
from eval_pipeline.datasets.documents import Document
from eval_pipeline.runtime.credentials import in_text, is_common
from eval_pipeline.runtime.redaction import HIDDEN, Redactor
from eval_pipeline.store.traffic import Said
from eval_pipeline.traffic.steps import Call, Found, Step

MASK = re.compile("‹(?:email|iban|card|codice_fiscale|ssn|phone|secret)›")
"""Square brackets would read as a citation, and angle brackets as HTML."""

_KINDS: tuple[Kind, ...] = ("email", "iban", "card", "codice_fiscale", "ssn", "phone")
_MAY_IDENTIFY = re.compile(r"[@＠]|%40|(?i:cv[vc]|security code)|\d(?:\D{0,4}\d){6}")
_MAY_BE_SECRET = re.compile(r"[A-Za-z0-9]{16}|AIza|PRIVATE KEY|Bearer |Basic ")
_MAY_NAME_A_SECRET = re.compile(
    "key|token|secret|pass|pw|pat|auth|bearer|cred|cookie|sig|salt|webhook|dsn|pin|://"
)
_TOLD_PASSWORD = re.compile(r"(?i)\b(?:password|passcode|pin)(?: is|:) +(?=\S*[\d!#$%&*])(\S+\w)")


class Masker:
    """What the corpus itself says, such as the address of support, is no user's and stays."""

    def __init__(self, salt: str, documents: Sequence[Document], *, is_on: bool = True) -> None:
        self._salt, self._documents, self._is_on = salt.encode(), documents, is_on
        self._redactor = Redactor()
        self._text = lru_cache(maxsize=8192)(self._masked)

    @cached_property
    def _public(self) -> set[str]:
        return {value for each in self._documents for _, value in _found(f"{each.id}\n{each.text}")}

    def hashed(self, value: str | bytes) -> str:
        data = value.encode(errors="replace") if isinstance(value, str) else value
        return blake2b(data, digest_size=8, key=self._salt).hexdigest()

    def text(self, text: str | None) -> str | None:
        return text and self._text(text)

    def _masked(self, text: str) -> str:
        if (hidden := self._redactor.text(text)) != text:
            text = hidden.replace(HIDDEN, "‹secret›")
        for kind, value in sorted(_found(text), key=lambda each: -len(each[1])):
            if (self._is_on or kind == "secret") and value not in self._public:
                text = text if value in text else _plain(text)
                text = text.replace(value, f"‹{kind}›")
        return text

    def id(self, id: str) -> str:
        """An id must stay unique, so one that holds an address is hashed."""
        return self.hashed(id) if self._is_on and "@" in id else id

    def _data(self, value: Any, key: str = "") -> Any:
        """Mask a tool's arguments. A number may be a phone's, and a key may name a secret."""
        if isinstance(value, dict):
            return {self._text(name): self._data(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self._data(item, key) for item in value]
        if str(value) in in_text(f'{key}="{value}"'):
            return "‹secret›"
        return value if (masked := self._text(str(value))) == str(value) else masked

    def _passage(self, found: Found) -> Found:
        return Found([*map(self._text, found.names)], self.text(found.text), found.score)

    def step(self, step: Step) -> Step:
        text, mask, rating, session = self.text, self._text, step.rating, step.session
        if session and self._is_on and (session == step.user or mask(session) != session):
            session = self.hashed(session)
        return step._replace(
            question=text(step.question),
            history=step.history and [Said(role, mask(said)) for role, said in step.history],
            answer=text(step.answer),
            passages=step.passages and [*map(self._passage, step.passages)],
            other_passages=step.other_passages and [*map(self._passage, step.other_passages)],
            calls=step.calls
            and [Call(c.name, self._data(c.arguments), text(c.result)) for c in step.calls],
            error=text(step.error),
            rating=rating and rating._replace(comment=text(rating.comment)),
            session=session,
            user=step.user and self.hashed(step.user),
            tags=step.tags and [*map(mask, step.tags)],
            citations=step.citations and [*map(mask, step.citations)],
        )


def _plain(text: str) -> str:
    """Return the text with no wide characters, and none of a URL's escapes."""
    return unicodedata.normalize("NFKC", unquote(text))


def _found(text: str) -> list[tuple[str, str]]:
    """Return each kind and value that is to be masked. Quick tests spare most texts."""
    found: list[tuple[str, str]] = []
    if _MAY_IDENTIFY.search(text):
        found += identifiers(_plain(text), _KINDS, doubtful=True)
    may_name = _MAY_NAME_A_SECRET.search(text.lower())
    if (may_name and any(sign in text for sign in (":", "=", "--"))) or _MAY_BE_SECRET.search(text):
        found += (("secret", each) for each in in_text(text) if not is_common(each))
    return found + [("secret", each) for each in (_TOLD_PASSWORD.findall(text) if may_name else ())]

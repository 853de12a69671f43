"""A sentence that keeps the facts it was made of, so that it can be said in another language."""

import re
from collections.abc import Callable, Iterable, Mapping
from itertools import count

_SLOT = re.compile(r"\{(\d*)\}")


class Phrase(str):
    """It is the English text. Each `{}` of its template stands for a fact, which may be a phrase.

    Phrases are put together by `+` and by `joined`. Any other operation gives plain text.
    """

    template: str
    facts: tuple[str, ...]

    def __new__(cls, template: str, *facts: object) -> "Phrase":
        texts = tuple(fact if isinstance(fact, str) else str(fact) for fact in facts)
        phrase = super().__new__(cls, _filled(template, texts))
        phrase.template, phrase.facts = template, texts
        return phrase

    def __add__(self, other: str) -> "Phrase":
        return Phrase("{}{}", self, other) if other else self

    def __radd__(self, other: str) -> "Phrase":
        return Phrase("{}{}", other, self) if other else self

    def __reduce__(self) -> tuple[type, tuple[str, ...]]:
        return Phrase, (self.template, *self.facts)


def _filled(template: str, facts: tuple[str, ...]) -> str:
    """A translation may reorder the facts, as `{1}` and `{0}`."""
    places = count()
    return _SLOT.sub(lambda slot: facts[int(slot[1] or next(places))], template)


def joined(separator: str, parts: Iterable[str | None]) -> Phrase:
    """Empty parts are left out."""
    kept = [part for part in parts if part]
    return Phrase(separator.join(["{}"] * len(kept)), *kept)


def translated(text: str, templates: Mapping[str, str], plain: Callable[[str], str] = str) -> str:
    """`plain` translates what has no known template, unless that is quoted and so a user's."""
    if not isinstance(text, Phrase):
        return plain(text)
    if text.template not in templates and re.search("[a-z]", text.template):
        return plain(str(text))
    inner = str if '"{}"' in text.template else plain
    facts = tuple(translated(fact, templates, inner) for fact in text.facts)
    return _filled(templates.get(text.template, text.template), facts)

"""What a page calls itself: its front matter, and its title."""

import re
import tomllib
from contextlib import suppress

import yaml

_FRONT_MATTER = re.compile(
    r"\A\s*(---|\+\+\+)[ \t]*\n((?:[ \t]*(?:#.*)?\n)*[\w\"'-]+ ?[:=](?:.*\n){1,500}?)"
    r"(?:\1|\.\.\.)[ \t]*(?:\n|\Z)"
)
_TITLE = re.compile(
    r"^# +(.+?)[ #]*$|^(\S.*)\n={3,}$|\A\s*(?:#+ +)?([^\n<|]{1,100}(?<![.。:]))\n\s*\n",
    re.MULTILINE,
)
_TOP = 2000
"""A title stands within this many characters."""


def without_front_matter(text: str) -> tuple[str, list[str]]:
    """The text, and the names that its front matter gives. A published path starts with a slash.

    The title stays, as a heading, so that a search still finds the page by it.
    """
    if not (found := _FRONT_MATTER.match(text)):
        return text, []
    fields = {}
    with suppress(yaml.YAMLError, ValueError, TypeError, RecursionError):
        is_toml = found[1] == "+++"
        fields = dict(tomllib.loads(found[2]) if is_toml else yaml.load(found[2], yaml.BaseLoader))
    texts = {
        key: " ".join(value.split()) for key, value in fields.items() if isinstance(value, str)
    }
    body, title = text[found.end() :].lstrip("\n"), texts.get("title")
    paths = [path for key in ("slug", "permalink", "url") if (path := texts.get(key))]
    names = [
        title,
        title_of(body),
        *(p.strip("/") for p in paths),
        *(f"/{p.strip('/')}" for p in paths),
    ]
    if title and title != title_of(body):
        body = f"# {title}\n\n{body}"
    return body, [name for name in names if name]


def title_of(text: str) -> str | None:
    """Its first top heading, or a short first line that stands alone."""
    found = _TITLE.search(text[:_TOP].partition("```")[0])
    title = found[found.lastindex or 0].strip() if found else ""
    return title if any(map(str.isalnum, title)) else None

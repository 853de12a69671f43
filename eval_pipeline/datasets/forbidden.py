"""Which sources a label of `forbidden_sources` names, and what a mistyped label may have meant."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import accumulate, chain
from pathlib import PurePosixPath
from urllib.parse import unquote

from eval_pipeline.datasets.formats import EXTENSIONS
from eval_pipeline.datasets.source_names import SourceNames, bare

_CHUNK = re.compile(r"#.*+|:+\d+|[\s_:/-]+(?:chunk|part|page)[\s_-]?\d+|_\d{1,3}", re.IGNORECASE)
_OF_A_CHUNK = re.compile(rf"(?<=\w)(?:{_CHUNK.pattern})+$", re.IGNORECASE)
_STAR = "0anything0"
"""Stands for `*` while a pattern is resolved as a name."""
NEARLY = 0.8


def _path(name: str) -> str:
    return bare(re.sub(r"^(?:\w+://)?(?:www\.)?", "", unquote(name))).strip("/")


def _folded(name: str) -> str:
    return _path(name).casefold()


def _fits(name: str, pattern: str) -> bool:
    """Whether the name is the pattern's, or lies in a folder that is."""
    return name == pattern or fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}/*")


def _starts(name: str) -> Iterable[str]:
    return accumulate(name.split("/"), lambda folder, part: f"{folder}/{part}")


def _tails(name: str) -> list[str]:
    parts = name.split("/")
    return ["/".join(parts[at:]) for at in range(len(parts))]


def _extension(name: str) -> str:
    """Return the document's extension that the name ends in, if any."""
    suffix = PurePosixPath(name.strip()).suffix.lower()
    return suffix if suffix in EXTENSIONS else ""


def _readings(label: str) -> list[str]:
    """Return the label in plainer ones: `/**/` is no folder or some, and `.*` any extension."""
    head, stars, rest = label.strip().partition("/**/")
    if stars:
        return [head + between + each for each in _readings(rest) for between in ("/", "/*/")]
    return [*dict.fromkeys([head, head.removesuffix(".*") or head])]


class Forbidden:
    """Reads labels against one corpus. A label is a page's name, a folder or a pattern."""

    def __init__(self, names: SourceNames) -> None:
        self._names = names
        self._pages: dict[str, frozenset[str]] = {}
        self._unions: dict[tuple[str, ...], frozenset[str]] = {}
        self._patterns: dict[str, str] = {}

    def path(self, label: str) -> str:
        """Return the label as a pattern of ids, without the corpus's folder or address."""
        if label not in self._patterns:
            own = re.sub(r"^(?:\*\*/)+|(?<=/)\*\*/", "", label.strip()).replace("*", _STAR)
            is_plain = _STAR not in own and not own.endswith("/")
            own = own if is_plain or self._names.matches(own) else self._names(own)
            self._patterns[label] = _path(own).replace(_STAR, "*")
        return self._patterns[label]

    def pages(self, labels: Sequence[str]) -> frozenset[str]:
        """Return the ids of the corpus's pages that any of the labels names."""
        if (key := tuple(labels)) not in self._unions:
            found = (self._pages_of(each) for label in labels for each in _readings(label))
            self._unions[key] = frozenset[str]().union(*found)
        return self._unions[key]

    @cached_property
    def _under(self) -> dict[str, set[str]]:
        """By each id and each folder, case-folded: the ids that it stands for."""
        found = defaultdict(set)
        for each in self._names.documents:
            for start in _starts(_folded(each.id)):
                found[start].add(each.id)
        return dict(found)

    def _pages_of(self, label: str) -> frozenset[str]:
        if label in self._pages:
            return self._pages[label]
        pattern, is_a_pattern = self.path(label).casefold(), "*" in label
        found = {*self._under.get(re.sub(r"/\*+$", "", pattern), ())}
        found.update(() if is_a_pattern else self._names.matches(label))
        if not found and re.search(r"[*?\[]", pattern):
            found.update(*(ids for name, ids in self._under.items() if fnmatchcase(name, pattern)))
        if label.startswith("**/") or not found:  # Its folder may lie deeper.
            names = (name for name in self._under if any(_fits(t, pattern) for t in _tails(name)))
            found.update(*(self._under[name] for name in names))
        if is_a_pattern and (ending := _extension(label)):
            paths = ((each.id, each.path or ending) for each in self._names.documents)
            found &= {id for id, path in paths if path.casefold().endswith(ending)}
        return self._pages.setdefault(label, frozenset(found))

    def meanings(self, name: str) -> list[str]:
        """Return the ids that a source's name may stand for, also if it names a chunk of one."""
        return self._names.matches(name) or self._names.matches(_OF_A_CHUNK.sub("", name))

    def names_a_stranger(self, labels: Iterable[str], name: str) -> bool:
        """Whether a label fits a source outside the corpus, wherever the source's path begins."""
        forms = {_folded(each) for each in (name, _OF_A_CHUNK.sub("", name), name.split("?")[0])}
        tails = [tail for form in forms for tail in _tails(form)]
        for label in chain.from_iterable(map(_readings, labels)):
            pattern = self.path(label).casefold()
            # A pattern has no extension, so that of `*.pdf` would fit every name.
            is_its_kind = pattern != "*" or _extension(label) in ("", _extension(name))
            if is_its_kind and any(_fits(tail, pattern) for tail in tails):
                return True
        return False

    def likely_meant(self, label: str, known: Collection[str], own: Collection[str]) -> str | None:
        """Return the label with a slip in one part of its path corrected, to fit a `known` id.

        Other digits are no slip, and nor is a name that resembles all ids, or the case's `own`.
        """
        parts, ids = self.path(label).casefold().split("/"), {_folded(id): id for id in known}
        for at, start in enumerate(_starts("/".join(parts))):
            if any(_fits(id, start) for id in ids):
                continue
            before = "".join(f"{part}/" for part in parts[:at])
            siblings = {id.split("/")[at] for id in ids if fnmatchcase(id, f"{before}*")}
            stem = parts[at].rstrip("*")
            starts = (each[: len(stem) + more] for each in siblings for more in (-1, 0, 1))
            others = {*starts} if stem != parts[at] else siblings
            for near in get_close_matches(stem, sorted(others), 3, NEARLY):
                folder = before + near + parts[at][len(stem) :]
                whole = "/".join([folder, *parts[at + 1 :]])
                inside = {id for name, id in ids.items() if _fits(name, folder)}
                is_numbered = re.sub(r"\d", "", near) == re.sub(r"\d", "", stem)
                if not is_numbered and inside.isdisjoint(own) and len(inside) < len(ids):
                    return ids.get(whole, whole)
            break
        return None

"""The one resolver from a source's name, in a label, a retrieval or a citation, to its id."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from eval_pipeline.datasets.cases import Case
from eval_pipeline.datasets.documents import Document
from eval_pipeline.datasets.formats import EXTENSIONS
from eval_pipeline.datasets.titles import title_of
from eval_pipeline.errors import MOST_PROBLEMS_SHOWN, some, suggestion
from eval_pipeline.notices import notice
from eval_pipeline.text.answers import parsed

_URL = re.compile(r"(?:\w+://|(?=www\.))([^/?#]*)")
_WEB = re.compile(r"https?://|www\.", re.IGNORECASE)
_THIS_MACHINE = re.compile(r"(?:localhost|127(?:\.\d+){3}|\[::1\])(?::\d+)?")
_ROUTE = re.compile(r"/?(?:index\.html)?#!?/")
"""A site of one page has each document's path after the anchor's mark."""
_BY_QUERY = re.compile(r"[?&](?:p|id|page_?id|article|doc|title)=", re.IGNORECASE)
"""At a site's root, such a key names another page than the index."""
_FOLDER_PAGES = ("index", "_index", "README")

NO_SOURCE = re.compile(
    r"#?n/?a|n\.a\.?|none|null|nil|no source|not applicable|[-–—]+", re.IGNORECASE
)


class Whereabouts(NamedTuple):
    """Where a suite's documents are."""

    corpus: Path | None = None
    project: Path | None = None
    base_url: str | None = None


ANYWHERE = Whereabouts()


def bare(name: str) -> str:
    """The name without a document's extension, and with its path in one spelling."""
    name = unicodedata.normalize("NFC", name.strip()).replace("\\", "/").removeprefix("./")
    stem, dot, extension = name.rpartition(".")
    return stem if stem and f"{dot}{extension}".lower() in EXTENSIONS else name


def _whole_number(name: str) -> str:
    """pandas writes the ids of a column that has a gap as 12.0."""
    return name.removesuffix(".0") if re.fullmatch(r"\d+\.0", name) else name


def _slug(name: str) -> str:
    return "-".join(re.findall(r"[^\W_]+[+#]*", unicodedata.normalize("NFKC", name).casefold()))


def _host(name: str) -> str:
    """Return an address's host in one spelling, and nothing for a path."""
    url = _URL.match(name)
    return re.sub(r"^(?:.*@)?(?:www\.)?|:(?:80|443)$", "", url[1].lower()) if url else ""


def _page(address: str) -> str:
    """One spelling for a page's URL. Its query stays, since that may be what names the page."""
    path, mark, rest = re.split(r"([?#]|$)", unquote(address), maxsplit=1)
    path = re.sub(r"/(?:index)?$", "", bare(re.sub(r"^(?:\w+://)?(?:www\.)?", "", path)))
    return path + mark + rest


class SourceNames:
    """A name is tried in its most exact sense first. One that fits several ids is not guessed."""

    def __init__(
        self,
        ids: Collection[str],
        documents: Iterable[Document] = (),
        where: Whereabouts = ANYWHERE,
    ) -> None:
        """The `documents` may also go by their file names and titles."""
        self._documents = list(documents)
        self._ids = {*ids, *(each.id for each in self._documents)}
        self._twins = {each.id for each in self._documents if each.id == each.path}
        """The ids that keep their extension, since another file has the same name."""
        self._where = where
        self._matches: dict[str, list[str]] = {}
        self._guesses: dict[str, tuple[str, str]] = {}

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and bool(self.matches(name))

    @property
    def documents(self) -> Sequence[Document]:
        return self._documents

    def __len__(self) -> int:
        return len(self._ids)

    def __call__(self, name: str) -> str:
        """The id, or else the name in one spelling."""
        if len(found := self.matches(name)) == 1:
            return found[0]
        if (path := self._in_corpus(name)) is not None:
            return _whole_number(bare(path)) or name
        project = f"{self._where.project.as_posix()}/" if self._where.project else ""
        return _whole_number(bare(name).removeprefix(project))

    def matches(self, name: str) -> list[str]:
        """The ids that the name may mean."""
        if name in self._ids:
            return [name]
        if name not in self._matches:
            self._matches[name] = sorted(next(filter(None, self._senses(name.strip())), ()))
        return self._matches[name]

    def guess(self, name: str) -> tuple[str, str] | None:
        """Return the id and the folder that was taken for the corpus, if that was only guessed."""
        return self._guesses.get(name.strip()) if self.matches(name) else None

    def _senses(self, name: str) -> Iterator[Collection[str]]:
        given = name
        yield self._ids & {bare(name)} or self._ids & {_whole_number(name)}
        is_url = bool(_URL.match(name))
        if is_url:
            name = _ROUTE.sub("/", name)
            forms = (name, name.partition("#")[0], re.split("[?#]", name)[0])
            yield from (self._by_url.get(_page(form), ()) for form in forms)
            yield self._by_url.get(f"{_page(name)}#", ())
            if _BY_QUERY.search(name) and bare(self._path(name)).strip("/") in (
                "",
                "index",
                "index.php",
            ):
                return
        if (path := self._in_corpus(name)) is not None:
            yield self._at(path)
            yield self._by_name.get(f"/{_slug(path)}", ())
            return
        if self._is_published_elsewhere(name):
            return
        path = self._path(name)
        if not is_url:
            yield self._at(path) if path.strip("/") else ()
            names = self._by_name
            yield names.get(path) or names.get(bare(path), ())
            yield names.get(f" {_slug(bare(name))}") or names.get(f"/{_slug(path)}", ())
            if not re.match(r"/|[A-Za-z]:/", path) or self._is_beside_the_corpus(path):
                return
        # Where its documents begin is unknown, so the longest end of the path that is an id wins.
        whole = path.split("/")
        yield next(
            ([id] for at in range(len(whole)) if (id := "/".join(whole[at:])) in self._twins), ()
        )
        parts = re.sub(r"/index$", "", bare(path).rstrip("/")).strip("/").split("/")
        for start in range(len(parts)):
            if found := self._at(end := "/".join(parts[start:])):
                host = _THIS_MACHINE.sub("localhost", _host(name))
                self._guesses[given] = next(iter(found)), "/".join([host, *parts[:start], ""])
            yield found or self._by_name.get(f"/{_slug(end)}", ())
        if is_url and bare(path) != path.rstrip("/") and parts[-1]:  # A file, wherever it is kept.
            yield () if path.endswith((".html", ".htm")) else self._by_name.get(parts[-1], ())

    def _path(self, name: str) -> str:
        """Return the name without a host, a query and an anchor."""
        if url := _URL.match(name):
            name = unquote(re.split("[?#]", name[url.end() :])[0])
        elif name.endswith(("#", "?")):
            return name
        else:
            name = re.sub(r"(?<=\S)(?:#\S+|\?\S+=\S*)$", "", name)
        return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")

    def _at(self, path: str) -> Collection[str]:
        """A folder's address means its index page, and the other way round."""
        page = bare(path.strip("/"))
        inside = (f"{page}/{name}".lstrip("/") for name in _FOLDER_PAGES)
        tried = (
            unquote(path.strip("/")),
            page,
            unquote(page),
            *inside,
            page.removesuffix("/index"),
        )
        return next(([id] for id in tried if id in self._ids), ())

    def _in_corpus(self, name: str) -> str | None:
        """The path under the corpus, if the name says where that begins. It is then exact, so
        that `archive/fares` is never `fares`."""
        published = self._under_base_url(name)
        if published is not None and (_URL.match(name) or self._at(published)):
            return published
        if self._is_published_elsewhere(name):
            return None
        # At a site's root every absolute path lies under the base, a file's too.
        is_source = bare(name) != name and not name.endswith((".html", ".htm"))
        may_be_a_file = published is None or is_source or self._is_beside_the_corpus(name)
        filed = self._under_folder(name) if may_be_a_file else None
        return published if filed is None else filed

    def _is_published_elsewhere(self, name: str) -> bool:
        """Whether it is a web address outside `base_url`. One on this machine is the app's own."""
        is_on_the_web = _WEB.match(name) and not _THIS_MACHINE.fullmatch(_host(name))
        return bool(self._where.base_url and is_on_the_web and self._under_base_url(name) is None)

    def _under_base_url(self, name: str) -> str | None:
        if not self._where.base_url:
            return None
        base, path, url = _page(self._where.base_url), self._path(name), _URL.match(name)
        host, slash, folder = base.partition("/")
        own = _host(f"https://{host}")
        base, whole = own + slash + folder, (_host(name) if url else own) + path
        is_under = (url or path.startswith("/")) and f"{whole}/".startswith(f"{base}/")
        return whole[len(base) :].strip("/") if is_under else None

    def _under_folder(self, name: str) -> str | None:
        corpus, url = self._where.corpus, _URL.match(name)
        if not (self._folder and corpus) or len(parts := (path := self._path(name)).split("/")) < 2:
            return None
        # From a folder within the corpus, every relative name would seem to lie under that folder.
        is_unplaced = not path.startswith(("/", "../")) and self._folder in Path.cwd().parents
        for resolve in () if url or is_unplaced else (os.path.abspath, os.path.realpath):
            file, folder = Path(resolve(path)), Path(resolve(corpus))
            if file.is_relative_to(folder):
                return file.relative_to(folder).as_posix()
        if corpus.name in parts[:-1] and (url or not self._is_beside_the_corpus(path)):
            return "/".join(parts[parts.index(corpus.name) + 1 :])
        return None

    @cached_property
    def _folder(self) -> Path | None:
        corpus = self._where.corpus
        return corpus.resolve() if corpus and corpus.is_dir() else None

    def _is_beside_the_corpus(self, path: str) -> bool:
        """Whether it is a file of this machine."""
        if not (self._folder and path.startswith("/")):
            return False
        near = len(self._folder.parents) > 1 and Path(path).is_relative_to(self._folder.parent)
        return near or os.path.exists(path)  # noqa: PTH110

    @cached_property
    def _by_url(self) -> dict[str, set[str]]:
        """With no corpus, the ids are whatever the labels say, and may be URLs themselves."""
        found = defaultdict(set)
        for id in filter(_URL.match, self._ids):
            found[page := _page(_ROUTE.sub("/", id))].add(id)
            if "#" in page:
                found[page.partition("#")[0] + "#"].add(id)
        return found

    @cached_property
    def _by_name(self) -> dict[str, set[str]]:
        """The keys are file names, titles after a space, and published paths after a slash."""
        found = defaultdict(set)
        for id, text, _, _, names, *_ in self._documents:
            file = id.rpartition("/")[2]
            if id in self._twins:
                found[bare(id)].add(id)
                found[bare(file)].add(id)
            for name in (id, file, *(names or filter(None, [title_of(text)]))):
                found[f"/{_slug(name)}" if name.startswith("/") else f" {_slug(name)}"].add(id)
            found[file].add(id)
        return {key: ids for key, ids in found.items() if key.strip()}


class Corpus(NamedTuple):
    """What labels may name."""

    documents: Sequence[Document] = ()
    former: Sequence[Document] = ()
    """The baseline's."""
    where: Whereabouts = Whereabouts()


class SourceLabels:
    """A label keeps the meaning that it had in the baseline, so that a page which takes over
    another's title is not taken for it."""

    def __init__(self, corpus: Corpus) -> None:
        self._documents = {each.id for each in corpus.documents}
        self._now = SourceNames((), corpus.documents, corpus.where)
        self._then = SourceNames((), corpus.former if self._documents else (), corpus.where)
        self._outdated: dict[str, str] = {}

    def __contains__(self, label: object) -> bool:
        return label in self._now or label in self._then

    def matches(self, label: str) -> list[str]:
        now = self._now.matches(label)
        if bare(label) in now or len(then := self._then.matches(label)) != 1:
            return now
        if then != now and then[0] in self._documents:
            self._outdated[label] = then[0]
        return then

    def resolved(self, case: Case, place: str, problems: list[str]) -> Case:
        if labels := case.forbidden_sources:
            named = [each for each in labels if each in self or not _is_no_source(each)]
            case = case.model_copy(update={"forbidden_sources": named})
        if not (case.expected_sources or case.expected_citations):
            return case
        ids: dict[str, str] = {}
        for label in case.pages:
            if bare(label) in map(bare, case.planted_pages):
                ids[label] = bare(label)
            elif len(found := self.matches(label)) == 1:
                ids[label] = found[0]
            elif not found and _is_no_source(label):
                case = _without(case, label)
            elif not self._documents:
                ids[label] = self._now(label)
            elif not (case.suspended or case.drafted_by):
                told = self._fault(label, found, hint=len(problems) < MOST_PROBLEMS_SHOWN)
                problems.append(f'{place}: expected source "{label}" {told}')
        return case.relabelled(ids)

    def _fault(self, label: str, found: list[str], *, hint: bool) -> str:
        if found:
            return f"fits several documents: {some(found)}. Write the id of the one that is meant."
        nearest = suggestion(bare(label), self._documents) if hint else ""
        advice = nearest or " A document's id is its path under the corpus folder."
        return f"is not in the corpus.{advice}"

    def notice_outdated(self) -> None:
        for label, id in self._outdated.items():
            notice(
                f'The label "{label}" stands for "{id}", as in the baseline, but no longer names '
                "just that page. Update it before you promote."
            )


def _is_no_source(label: str) -> bool:
    return label == "nan" or bool(NO_SOURCE.fullmatch(label))


def _without(case: Case, label: str) -> Case:
    """With no source left the corpus has no answer, unless the case's other labels give one."""
    cited = [id for id in case.expected_citations if id != label]
    if label not in (case.expected_sources or ()):
        return case.model_copy(update={"expected_citations": cited})
    sources = {id: grade for id, grade in (case.expected_sources or {}).items() if id != label}
    said = case.expected_answer or ""
    has_answer = case.required_facts or not (NO_SOURCE.fullmatch(said) or parsed(said).abstains)
    is_blank = label == "nan" or has_answer or case.answerable  # pandas writes a gap as nan.
    left = sources or (None if is_blank else {})
    return case.model_copy(update={"expected_sources": left, "expected_citations": cited})

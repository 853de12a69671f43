"""Citations in an answer. They point at a source, and claim nothing themselves."""

import re
from collections.abc import Container, Iterator
from typing import NamedTuple
from urllib.parse import unquote

from eval_pipeline.text.markdown import AS_ONE_WORD, LINK, shown
from eval_pipeline.text.words import FUNCTION_WORDS, words


class Citation(NamedTuple):
    names: tuple[str, ...]
    """What it may call its source. The first is how it is written."""
    rank: int | None = None
    """The retrieved passage that it points at, if it does so by number."""
    is_link: bool = False


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE | re.VERBOSE)


SOURCES = r"""(?: (?:sources?|references?|citations?)(?:\ (?:used|cited))? | sources?\(s\)
        | footnotes
    | quellen? | fuentes? | referencias | fontes? | referências | références? | font[ei] | bron
        (?:nen)?
    | источники? | sumber | kaynak(?:lar)? | 来源 | 來源 | 参考(?:资料|文献)? | 出典 | 출처
        | المصادر | المصدر | स्रोत )"""
_FILE = r"\.(?:md|markdown|mdx|rst|txt|html?|pdf|docx?|xlsx?|pptx?|[ct]sv|json|adoc|ipynb)\b"
_URL = re.compile(r"https?://[^\s<>\ue000-\ue002]*[^\s<>.,;:)\]\ue000-\ue002]")
_PLACE = r"""(?: pp?\.?|pages?|pg\.?|para(?:graph)?\.?|sec(?:tion|\.)|ch(?:apter|\.)|slide|lines?|§
    | (?-i:S\.)|seite|pág(?:ina|\.)|pag(?:ina|\.)|стр\. )\ ?\d{1,4}(?:[-–.,]\ ?\d{1,4}){0,3}\b
    | 第\ ?\d{1,4}\ ?页"""
_ONLY_A_PLACE = _pattern(rf"(?:see\ )?(?:{_PLACE})")
_WITH_A_PLACE = _pattern(rf"(?:[,:]?\ \(?(?:{_PLACE})\)?|:\d{{1,4}})\Z")
_PAGE_REFERENCE = _pattern(
    rf"""\ ?[(（](?:(?:see|cf\.|on|siehe|voir|ver|见)\ ?)?(?:{_PLACE})(?:,\ (?:{_PLACE}))?[)）]
    | ,?\ ?\b(?:see|according\ to|as\ (?:\w+ed|shown)\ (?:on|in))\ (?:{_PLACE})
        (?:\ for\ (?:more(?:\ \w+)?|details))?,?
    | (?:^|(?<=[.!?]\ ))(?:on|in)\ (?:{_PLACE}), | ,\ pp?\.\ ?\d{{1,4}}(?:[-–]\d{{1,4}})?"""
)
_NUMBERED = _pattern(
    r"""(?: \^ | \# | (?:sources?|doc(?:ument)?s?|passages?|chunk|context|ref(?:erence)?|cit(?:e
        |ation)
        | excerpt|snippet|result|quelle|fuente|fonte|文档|来源|[sd](?=\d))[\ _:#-]{0,2} )?
    (\d{1,3}) (?:[-–](\d\d?))? \^?"""
)
_DAGGER = re.compile(r"(\d+)(?::(\d+))?†(.*)")
_LABEL = _pattern(rf"\A(?:(?:{SOURCES}|cite|ref|file|doc(?:ument)?)\ ?[:：]|see\ )\s*")
_MARK = _pattern(
    rf"""\ ?(?: \[\[?(?P<square>[^\[\]\n]{{1,300}})\]\]? | 【(?P<named>[^】\n]{{0,300}})】
    | [(（](?P<named_too>{SOURCES}\ ?[:：][^)）\n]{{0,300}}
        | (?:source|doc(?:ument)?|passage)s?\ ?\d\d?(?:(?:,|\ and)\ \d\d?){{0,9}}
        | (?:see\ )?[^\s()]{{1,200}}{_FILE}(?:\#[\w=-]+|,?\ (?:{_PLACE}))? )[)）] )"""
)
_NAMED = _pattern(rf"{_URL.pattern}|([\w/.\ue003-\ue00a-]+{_FILE})")
_PAUSE = r"(?=[,.;:](?!\d)|\Z)"
_NAMED_PLACE = rf"""(?:the\ (?:file|document|page)\ )? (?:{_NAMED.pattern})
    (?:,?\ (?:{_PLACE}){_PAUSE})?"""
_IN_PROSE = _pattern(
    rf"""(?:(?P<comma>,\ ?)|(?<=[^.!?])\ )? \b(?: (?P<according>according\ to) | as\ \w+ed\ in )
    \ {_NAMED_PLACE} (?:\ and\ {_NAMED_PLACE}{_PAUSE})? (?P<close>[,:])?"""
)
_BRACKET, _OF_A_PATH, _DIGIT = map(re.compile, (r"[\[【(（]", r"\.\w|://", r"\d"))
"""`_MARK`, `_IN_PROSE` and `_PAGE_REFERENCE` are slow, and match only in a text that has these."""
_NO_SOURCE = _pattern(r"sic|x|0|hidden|redacted|\W*|!\w+")
_POINTER = _pattern(rf"{SOURCES}|link|here|more|read\ more|learn\ more")
_NEAR = 300
"""How many characters tell what a mark is. A model that loops may write a great many more."""
_SEPARATOR = re.compile(r"[,;，；]| and (?=\D{0,9}\d)")


_STARTS = re.compile(r"(?:\A|(?<=[\s\[(【]))(?=[\w\[(])")
_ENDS = re.compile(rf"{_FILE}|(?<=[\])])(?=[\])】,;])|(?<=\w)(?=[\]】])")
_WITH_AN_ASIDE = re.compile(rf"(?:\([^()]*\)|\[[^\[\]]*\]){_FILE}")
_BALANCED = re.compile(r"(?:[^()\[\]]|\([^()\[\]]*\)|\[[^()\[\]]*\])*")
LONGEST_NAME = 120


def with_names_whole(text: str, known: Container[str]) -> str:
    """Hide the brackets and commas within a source's name, so that no citation is cut at them."""
    done = 0
    for found in _ENDS.finditer(text) if re.search(r"[(\[,;]", text) else ():
        end = found.end()
        for start in _STARTS.finditer(text, max(done, end - LONGEST_NAME), end):
            name = text[start.start() : end]
            has_signs = re.search(r"[\])]|[,;] ", name) and _BALANCED.fullmatch(name)
            is_wrapped = re.fullmatch(r"\[[^\]]*\]|\([^)]*\)", name) or "://" in name
            if has_signs and not is_wrapped and _is_known(name, known):
                text, done = text[: start.start()] + name.translate(AS_ONE_WORD) + text[end:], end
                break
        done = end if found[0] else done
    return _WITH_AN_ASIDE.sub(lambda aside: aside[0].translate(AS_ONE_WORD), text)


def _is_known(name: str, known: Container[str]) -> bool:
    return name in known or re.sub(rf"{_FILE}\Z", "", name) in known


def cited(text: str, known: Container[str] = ()) -> tuple[str, list[Citation]]:
    """A block's text without its citations and page references, and those citations.

    Brackets round several words are a citation only if they hold a file's name, a number such as
    `Source 2`, or one of the `known` names, or if they end a sentence and read as a title.
    """
    found: list[Citation] = []

    def link(match: re.Match[str]) -> str:
        label, address = match[1], shown(match[2])
        before = text[max(match.start() - _NEAR, 0) : match.start()].rstrip()
        after = text[match.end() : match.end() + _NEAR].lstrip()
        if not address.strip("#"):
            return f"[{label}]"
        if not address.startswith(("mailto:", "tel:", "#")):
            found.append(Citation((unquote(address),), is_link=True))
        return "" if _only_points(label, address, before, after) else label

    def mark(match: re.Match[str]) -> str:
        inner = (match["square"] or match["named"] or match["named_too"] or "").strip()
        is_named = not match["square"] or bool(_LABEL.match(inner))
        inner = _LABEL.sub("", inner)
        if " " in inner and inner in known:
            found.append(citation_of(inner))
            return ""
        parts = [part for part in map(str.strip, _SEPARATOR.split(inner)) if part]
        parts = [part for part in parts if not _ONLY_A_PLACE.fullmatch(part)]
        attached = match[0][0] == "[" and re.match(r"\w", match.string[match.start() - 1])
        loose = not (attached and match.start())  # `httpx[http2]` cites nothing.
        is_title = loose and inner.istitle() and match.string[match.end() : match.end() + 1] in ".;"
        if not (is_named or is_title or all(_names_a_source(part, known, loose) for part in parts)):
            return match[0]
        found.extend(
            each for part in parts if not _NO_SOURCE.fullmatch(part) for each in _all(part)
        )
        return ""

    def attribution(match: re.Match[str]) -> str:
        files = [*filter(None, _NAMED.findall(match[0]))]
        found.extend(map(citation_of, files))
        opens = match.string[max(match.start() - 2, 0) : match.start()] in ("", ". ", "! ", "? ")
        if not (
            opens or match["comma"] or (match["according"] and files and shown(files[0]) in known)
        ):
            return match[0]  # "It is validated according to schema.json" claims that file.
        return "" if opens else match["close"] or ""

    text = (
        re.sub(r" ?\(\s*\)| (?=[.,;](?: |$))", "", LINK.sub(link, text))
        if "\ue000" in text
        else text
    )
    text = _MARK.sub(mark, text) if _BRACKET.search(text) else text
    found += (Citation((unquote(address),), is_link=True) for address in _URL.findall(text))
    text = _IN_PROSE.sub(attribution, text) if _OF_A_PATH.search(text) else text
    return (_PAGE_REFERENCE.sub("", text) if _DIGIT.search(text) else text).strip(), found


def _only_points(label: str, address: str, before: str, after: str) -> bool:
    """Whether a link's text is a citation's mark, and no part of the sentence."""
    marked = label.strip("[] ")
    if re.search(rf"{_FILE}\Z", marked) or marked == address:
        return before[-1:] in "(.!?,\ue002" and after[:1] in ").,\ue000"
    earlier = words(shown(before))
    stands_apart = before[-1:] in "(.!?\ue002" or not {*earlier[-1:]} & {*FUNCTION_WORDS, "see"}
    if _NUMBERED.fullmatch(marked) or _POINTER.fullmatch(marked):
        return stands_apart and bool(earlier) and (not after[:1].isalnum() or after[0].isupper())
    ends = after[:1] in ").;\ue000" and len(earlier) > 2
    return ends and stands_apart and (before[-1] in "(.!?" or {*words(label)} <= {*_in(address)})


def _in(address: str) -> list[str]:
    return words(unquote(address).replace("_", " "))


def _names_a_source(part: str, known: Container[str], loose: bool) -> bool:
    name = _WITH_A_PLACE.sub("", part)
    sure = _NUMBERED.fullmatch(name) or re.search(_FILE, name) or shown(name) in known
    return bool(sure or (loose and (" " not in name or name != part)))


def _all(part: str) -> Iterator[Citation]:
    if (span := _NUMBERED.fullmatch(part)) and span[2]:
        yield from (Citation((str(n),), n) for n in range(int(span[1]), int(span[2]) + 1))
    else:
        yield citation_of(part)


def citation_of(written: str) -> Citation:
    if dagger := _DAGGER.fullmatch(written):  # OpenAI's: the message, a result from 0, and a name.
        is_named = not re.fullmatch(r"source|L\d+(?:-L\d+)?|", dagger[3])
        rank = int(dagger[2]) + 1 if dagger[2] else int(dagger[1])
        return Citation((dagger[3],)) if is_named else Citation((written,), rank)
    name = _WITH_A_PLACE.sub("", written).strip("\"'“”")
    if number := _NUMBERED.fullmatch(name):
        return Citation(tuple(dict.fromkeys([written, name])), int(number[1]))
    return Citation(tuple(dict.fromkeys([written, name.removeprefix("^")])))


def listed(entry: str) -> list[Citation]:
    """What one entry of a list of sources cites. It may go on with a page, or with a quotation."""
    addresses = [unquote(shown(link[2])) for link in LINK.finditer(entry)] or _URL.findall(entry)
    if addresses:
        return [Citation((address,), is_link=True) for address in addresses]
    entry = entry.strip(" .")[:_NEAR]
    if len(files := re.findall(rf"[^\s,;\[(][^,;\[(]*?{_FILE}", entry)) > 1:
        return [citation_of(file.removeprefix("and ")) for file in files]
    if marks := cited(entry)[1] if entry.startswith(("[", "【")) else []:
        return marks
    starts = [entry[: cut.start()] for cut in re.finditer(r"[,:] | [-–—(]", entry)][2::-1]
    last_words = [file.split()[-1] for file in files]
    names = [name.strip("\"'“”") for name in (entry, *files, *starts, *last_words)]
    whole = citation_of(entry)
    return [whole._replace(names=tuple(dict.fromkeys([*whole.names, *names])))] if entry else []


def names_a_file(text: str) -> bool:
    return bool(re.search(_FILE, text) or _URL.search(text) or LINK.search(text))

"""The separate edits between two versions of a text, each of which can be undone alone."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple, TypeVar

from eval_pipeline.text.sentences import split_sentences

ALIKE = 60
"""Two parts that share this percentage of their characters are one part, edited."""
LOOKAHEAD = 50
"""An edited part is looked for among this many, which keeps the work linear."""
MOST_MOVED = 2000

_PAD = "\n\n"
"""Both texts begin with it, so that their first part follows a blank line as the others do."""
_FENCE_OR_HEADING = re.compile(
    r"^(?P<fence>```|~~~)(?s:.*?)^(?P=fence)|^(?P<heading>(?:#{1,6}|={1,6}) |\S.*\n[-=~^]{3,}$)",
    re.MULTILINE,
)

Key = TypeVar("Key")
Kind = Literal["page", "prompt", "code"]
Span = tuple[int, int]
Splitter = Callable[[str], list[str]]
"""It gives parts that join back into the text."""


class Edit(NamedTuple):
    start: int
    old: str
    new: str

    @property
    def words(self) -> frozenset[frozenset[str]]:
        """What it took out and put in. Edits that make one change in several places share this."""
        old, new = (Counter(re.findall(r"\w+|\S", text)) for text in (self.old, self.new))
        return frozenset({frozenset(old - new), frozenset(new - old)})


def edits_between(old: str, new: str, kind: Kind) -> list[Edit]:
    """Return the edits in order. A page's lines may be wrapped anywhere, so they are no parts."""
    parts: dict[Kind, list[Splitter]] = {
        "page": [_sections, split_sentences],
        "prompt": [_lines, split_sentences],
        "code": [_lines],
    }
    return [*_edits(_PAD + old, _PAD + new, 0, parts[kind])]


def where_it_stands(edits: Mapping[Key, Sequence[Edit]]) -> dict[Key, list[Edit]]:
    """Return the edits of some texts, with what only moved left where it is now.

    To bring back a part that was moved and edited would leave both of its versions standing.
    """
    from rapidfuzz import fuzz, process

    gone = [edit for own in edits.values() for edit in own if not edit.new.strip()]
    texts = {at: edit.old.strip() for at, edit in enumerate(gone[:MOST_MOVED]) if edit.old.strip()}
    found: dict[Key, list[Edit]] = {key: [] for key in edits}
    moved: set[int] = set()
    for key, edit in ((key, edit) for key, own in edits.items() for edit in own):
        text = "" if edit.old.strip() else edit.new.strip()
        if text and (
            best := process.extractOne(text, texts, scorer=fuzz.ratio, score_cutoff=ALIKE)
        ):
            start = edit.start + edit.new.index(text)
            found[key] += _edits(texts.pop(best[2]), text, start, [split_sentences])
            moved.add(id(gone[best[2]]))
        else:
            found[key].append(edit)
    return {key: [edit for edit in own if id(edit) not in moved] for key, own in found.items()}


def undone(new: str, edits: Iterable[Edit]) -> str:
    """Return the text without these edits, which are in the order of `edits_between`."""
    text, parts, at = _PAD + new, list[str](), 0
    for edit in edits:
        parts += text[at : edit.start], edit.old
        at = edit.start + len(edit.new)
    return "".join([*parts, text[at:]]).removeprefix("\n").removeprefix("\n")


def _lines(text: str) -> list[str]:
    return text.splitlines(keepends=True)


def _sections(text: str) -> list[str]:
    starts = (found.start() for found in _FENCE_OR_HEADING.finditer(text) if found["heading"])
    return [text[start:end] for start, end in pairwise([0, *starts, len(text)])]


def _spans(text: str, split: Splitter) -> list[Span]:
    """Return where each part is, without the line breaks before it and the space after it."""
    parts = split(text)
    placed = zip(accumulate(map(len, parts)), parts, strict=True)
    return [
        (end - len(part.lstrip("\r\n")), end - len(part) + len(part.rstrip()))
        for end, part in placed
        if part.strip()
    ]


def _edits(old: str, new: str, offset: int, splitters: Sequence[Splitter]) -> Iterator[Edit]:
    if old == new:
        return
    if not splitters:
        yield Edit(offset, old, new)
        return
    split, *finer = splitters
    olds, news = _spans(old, split), _spans(new, split)
    pairs = _paired([old[a:b] for a, b in olds], [new[a:b] for a, b in news])
    olds, news = [*olds, (len(old), len(old))], [*news, (len(new), len(new))]
    old_at = new_at = 0
    for (i_last, j_last), (i, j) in pairwise([(-1, -1), *pairs, (len(olds) - 1, len(news) - 1)]):
        # Larger parts come and go one by one, and a run of the smallest as a whole.
        for _, end in olds[i_last + 1 : i] if finer else ():
            yield Edit(offset + new_at, old[old_at:end], "")
            old_at = end
        for _, end in news[j_last + 1 : j] if finer else ():
            yield Edit(offset + new_at, "", new[new_at:end])
            new_at = end
        (old_start, old_end), (new_start, new_end) = olds[i], news[j]
        yield from _edits(old[old_at:old_start], new[new_at:new_start], offset + new_at, ())
        yield from _edits(old[old_start:old_end], new[new_start:new_end], offset + new_start, finer)
        old_at, new_at = old_end, new_end


def _paired(olds: list[str], news: list[str]) -> list[tuple[int, int]]:
    """Return, in order, the places of the parts that begin with the same line or are alike."""
    from rapidfuzz import fuzz, process

    firsts = ([part.partition("\n")[0] for part in side] for side in (olds, news))
    pairs: list[tuple[int, int]] = []
    for tag, a, b, c, d in SequenceMatcher(None, next(firsts), next(firsts)).get_opcodes():
        if tag == "equal" or b - a == d - c == 1:
            pairs += zip(range(a, b), range(c, d), strict=True)
            continue
        for i in range(a, b):
            near = news[c : min(d, c + LOOKAHEAD)]
            if best := process.extractOne(olds[i], near, scorer=fuzz.ratio, score_cutoff=ALIKE):
                pairs.append((i, c + best[2]))
                c += best[2] + 1
    return pairs

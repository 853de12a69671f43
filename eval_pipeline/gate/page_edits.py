"""Whether what a label or a check now asks for came with an edit of the pages.

If so it corrects no mistake: an answer that was right for the old pages has gone out of date.
"""

from collections import Counter
from collections.abc import Iterator, Mapping

from eval_pipeline.datasets.text_flow import paragraphs


class PageEdits:
    def __init__(self, before: Mapping[str, str], after: Mapping[str, str]) -> None:
        """Both are texts by id. A page that has only moved is no edit."""
        old, new = set(before.values()), set(after.values())
        pairs = [(before.get(id, ""), text) for id, text in after.items() if text not in old]
        pairs += [(text, "") for id, text in before.items() if id not in after and text not in new]
        # Nor is a paragraph that went from one page to another.
        went, came = ({each for pair in pairs for each in paragraphs(pair[at])} for at in (0, 1))
        moved = went & came
        counts = [[_terms(_without(moved, text)) for text in pair] for pair in pairs]
        self._gained = [now - then for then, now in counts]
        self._lost = [then - now for then, now in counts]

    def brought(self, wording: str, answer: str) -> bool:
        """One page gained most of what the old answer lacks of it, or lost what is now banned."""
        wanted = _terms(wording).keys()
        if lacking := wanted - _terms(answer).keys():
            return any(len(lacking & each.keys()) * 2 >= len(lacking) for each in self._gained)
        return bool(wanted) and any(wanted <= each.keys() for each in self._lost)


def wordings(options: object, *, numbers: bool = False) -> Iterator[str]:
    """The texts among a check's options, and the numbers in its `settings` or `schema`."""
    if isinstance(options, str) or (numbers and type(options) in (int, float)):
        yield str(options)
    elif isinstance(options, dict):
        for key, value in options.items():
            if numbers or key not in ("type", "name", "judge"):
                yield from wordings(value, numbers=numbers or key in ("settings", "schema"))
    elif isinstance(options, list):
        for each in options:
            yield from wordings(each, numbers=numbers)


def _without(moved: set[str], text: str) -> str:
    return "\n\n".join(each for each in paragraphs(text) if each not in moved)


def _terms(text: str) -> Counter[str]:
    from eval_pipeline.judges.offline.tokens import tokens  # Its patterns are slow to compile.

    return Counter(token.key for token in tokens(text))

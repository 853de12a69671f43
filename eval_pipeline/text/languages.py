"""What language a text is in, as far as reading its numbers and refusals needs to know."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Literal

Style = Literal["english", "comma", "either", "unknown"]
"""How a text writes decimals. Spanish has both ways, and a bare label does not tell."""

FEWEST_LETTERS = 20
"""A shorter answer is often a name or a number, and tells no language."""

_MARKERS: dict[Style, str] = {
    "english": "the is are was were of and to for with that it you your be has have at by from "
    "this can will costs not or",
    "comma": "der das und ist sind ein eine für von zu im wird beträgt kostet mit nicht le les "
    "est sont du des et une pour avec coûte il di è sono che della não é são uma em het een zijn "
    "van voor dan yang adalah ve bir için jest się och är",
    "either": "el los las es del una para por cuesta y la de en",
}
_STYLES = {word: style for style, words in _MARKERS.items() for word in words.split()}
_WORD = re.compile(r"[^\W\d_]+")
_CYRILLIC_OR_GREEK = re.compile("[\u0370-\u04ff]{3}")


def style_of(text: str) -> Style:
    """It goes by the commonest words, which is quick enough to do for every sentence."""
    found = [_STYLES[word] for word in _WORD.findall(text.lower()) if word in _STYLES]
    if found.count("english") * 2 > len(found):
        return "english"
    if "comma" in found or _CYRILLIC_OR_GREEK.search(text):
        return "comma"
    return "either" if found else "unknown"


def languages_of(texts: Iterable[str]) -> Counter[str]:
    """How many are in each language, by its ISO code. The model is slow to load, and is spared
    where most are plainly English."""
    long = [text for text in texts if len("".join(_WORD.findall(text)).encode()) >= FEWEST_LETTERS]
    others = [text for text in long if style_of(text) != "english"]
    found = Counter(en=len(long) - len(others))
    if len(others) * 2 > len(long):
        import py3langid

        found.update(py3langid.classify(text)[0] for text in others)
    return found


def name_of(language: str) -> str:
    from babel import Locale

    return str(Locale("en").languages.get(language, language))

"""Words and search terms, also in scripts that put no spaces between words."""

import threading
import unicodedata
from functools import lru_cache

import regex
import Stemmer

from eval_pipeline.text.substrings import contains

# Korean has spaces, but joins particles to its words, so it matches better by pairs as well.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_RUN = regex.compile(rf"(?V1)([{UNSPACED}&&\w]+)|([\w--{UNSPACED}]+)")
_IDEOGRAPH = r"\p{Han}\p{Hiragana}\p{Katakana}"
_COUNTED = regex.compile(rf"[{_IDEOGRAPH}]|[^\s{_IDEOGRAPH}，。！？、；：]+")
_COMMENT = regex.compile(r"(?s)<!--.*?-->")
_STYLE = regex.compile(r"[*`]|\b_+|_+\b")
_SIGN = regex.compile(r"[\p{Sc}%‰±≤≥]|(?<=\w )[<>](?= ?\p{Sc}?\d)|(?<![\w)\-])[-−](?=\d)")
_IN_A_NUMBER = regex.compile(r"(?<=\d)[.,:](?=\d)")
_RUN_ON = regex.compile(r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")
LETTERS_IN_A_WORD = 5

# English words that carry grammar rather than subject matter.
FUNCTION_WORDS = frozenset(
    """
    a about after all also am an and any are as at be been before being both but by can could d did
    do does doing don each for from had has have having he her here him his how i if in into is it
    its just ll m many may me might much must my no nor not of on or our re s shall she should so
    some such t than that the their them then there these they this those to us ve very was we were
    what when where which while who whom whose why will with would you your
    """.split()  # noqa: SIM905
)

_stemmer = Stemmer.Stemmer("english")
_stemmer_lock = threading.Lock()


def _runs(text: str) -> list[tuple[str, str]]:
    return _RUN.findall(unicodedata.normalize("NFKC", text).casefold())


def words(text: str) -> list[str]:
    """Lower-cased runs of letters, digits and underscores; unspaced text gives its characters."""
    return [word for unspaced, spaced in _runs(text) for word in (unspaced or [spaced])]


@lru_cache(maxsize=512)
def spaced(text: str) -> str:
    """Its words with a space round each, so that `in` finds a run of whole words."""
    return f" {' '.join(words(text))} "


def holds(text: str, quote: str) -> bool:
    """Whatever its case, spacing, punctuation and markup."""
    return bool(spaced(quote).strip()) and contains(spaced(text), spaced(quote))


def without_comments(text: str) -> str:
    return _COMMENT.sub(" ", text) if "<!--" in text else text


def as_shown(text: str) -> str:
    """For `holds`, where £5 is neither €5 nor £5.50. Emphasis and comments go."""
    bare = _IN_A_NUMBER.sub("x", _STYLE.sub("", without_comments(text)))
    return _SIGN.sub(lambda sign: f" sign{ord(sign[0].replace('−', '-'))} ", bare)


def count_words(text: str) -> int:
    """As a word processor counts: what stands between spaces, and each unspaced character."""
    return len(_COUNTED.findall(text))


def length_of(text: str) -> int:
    """In words, roughly, even in a script such as Thai, whose spaces part only its sentences."""
    return count_words(text) + len(_RUN_ON.findall(text)) // LETTERS_IN_A_WORD


def terms(text: str, shortest: int = 1) -> list[str]:
    """What retrieval matches on: stems of content words, and pairs of unspaced characters.

    `shortest` drops shorter words. Pairs are not words, and are always kept.
    """
    found: list[str] = []
    for unspaced, spaced in _runs(text):
        if unspaced:
            found += (unspaced[at : at + 2] for at in range(max(len(unspaced) - 1, 1)))
        elif len(spaced) >= shortest and spaced not in FUNCTION_WORDS:
            found.append(stem(spaced))
    return found


def are_overlapping_pairs(first: str, second: str) -> bool:
    """Whether two terms in a row are pairs of unspaced characters that share one."""
    return len(first) == len(second) == 2 and first[1] == second[0] and bool(_runs(first)[0][0])


@lru_cache(maxsize=200_000)
def stem(word: str) -> str:
    with _stemmer_lock:
        return str(_stemmer.stemWord(word))

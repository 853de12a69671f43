"""Whether one text stands in another, whatever its case, spacing, punctuation and markup."""

from functools import lru_cache

from eval_pipeline.text.sentences import sentences
from eval_pipeline.text.words import words


@lru_cache(maxsize=512)
def _spaced(text: str) -> str:
    return f" {' '.join(words(text))} "


def holds(text: str, quote: str) -> bool:
    return bool(_spaced(quote).strip()) and _spaced(quote) in _spaced(text)


def outdated(passage: str, page: str, old_page: str | None) -> str | None:
    """A sentence of the passage that the page does not say, if there is one.

    A system may put a title before a passage, strip markup from it, or cut it within a word.
    """
    strays = [sentence for sentence in sentences(passage) if not holds(page, sentence)]
    if not strays:
        return None
    if once_true := [sentence for sentence in strays if holds(old_page or "", sentence)]:
        return once_true[0]
    said, text = words(passage), _spaced(page)
    matching = [at for at in range(len(said) - 2) if f" {' '.join(said[at : at + 3])} " in text]
    if not matching:
        return None if all(f" {word} " in text for word in said) else strays[0]
    foreign = {word for word in said[matching[0] : -1] if f" {word} " not in text}
    foreign |= {said[-1]} if f" {said[-1]}" not in text else set()
    return next((sentence for sentence in strays if foreign & set(words(sentence))), None)

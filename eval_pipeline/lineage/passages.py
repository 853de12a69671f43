"""Whether a retrieved passage still stands on its page."""

from eval_pipeline.text.sentences import sentences
from eval_pipeline.text.words import holds, spaced, words


def outdated(passage: str, page: str, old_page: str | None) -> str | None:
    """A sentence of the passage that the page does not say, if there is one.

    A system may put a title before a passage, strip markup from it, or cut it within a word.
    """
    strays = [sentence for sentence in sentences(passage) if not holds(page, sentence)]
    if not strays:
        return None
    if once_true := [sentence for sentence in strays if holds(old_page or "", sentence)]:
        return once_true[0]
    said, text = words(passage), spaced(page)
    matching = [at for at in range(len(said) - 2) if f" {' '.join(said[at : at + 3])} " in text]
    if not matching:
        return None if all(f" {word} " in text for word in said) else strays[0]
    foreign = {word for word in said[matching[0] : -1] if f" {word} " not in text}
    foreign |= {said[-1]} if f" {said[-1]}" not in text else set()
    return next((sentence for sentence in strays if foreign & set(words(sentence))), None)

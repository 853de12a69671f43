"""Whether a retrieved passage still stands on its page."""

from difflib import SequenceMatcher

from eval_pipeline.text.sentences import sentences
from eval_pipeline.text.words import holds, spaced, words

NEARLY_THE_SAME = 0.7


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
    return next((s for s in strays if foreign & set(words(s)) or _is_altered(s, page)), None)


def _is_altered(sentence: str, page: str) -> bool:
    """Whether the page has it with other words in its midst. Taking markup out replaces none."""
    said = words(sentence)
    rivals = (words(each) for each in sentences(page))
    nearest = max(rivals, key=lambda own: len({*own} & {*said}) / len({*own, *said}), default=[])
    matcher = SequenceMatcher(None, said, nearest, autojunk=False)
    inner = matcher.get_opcodes()[1:-1]
    return matcher.ratio() >= NEARLY_THE_SAME and any(edit[0] == "replace" for edit in inner)

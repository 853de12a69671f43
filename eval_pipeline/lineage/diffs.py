"""How a text changed: as a diff, and in a phrase."""

from collections.abc import Sequence, Set
from difflib import SequenceMatcher, unified_diff

from eval_pipeline.messages.errors import counted
from eval_pipeline.text.sentences import split_sentences
from eval_pipeline.text.words import terms

LONGEST_DIFF = 20_000
MOST_PIECES = 3_000
"""Matching takes quadratic time, so a longer changed stretch counts as replaced whole."""
LONGEST_QUOTE = 50
CONTEXT = 16


def diff(old: str, new: str) -> str:
    """In unified form, without file names."""
    before, after = old.splitlines(), new.splitlines()
    start, end = _common_ends(before, after)
    if max(len(before), len(after)) - start - end > MOST_PIECES:
        removed, added = (side[start : len(side) - end] for side in (before, after))
        header = f"@@ -{start + 1},{len(removed)} +{start + 1},{len(added)} @@"
        lines = [header, *(f"-{line}" for line in removed), *(f"+{line}" for line in added)]
    else:
        lines = list(unified_diff(before, after, n=0, lineterm=""))[2:]
    text = "\n".join(lines)
    return text if len(text) <= LONGEST_DIFF else text[:LONGEST_DIFF] + "\n… (cut short)"


def edit_in_words(old: str, new: str, topic: Set[str] = frozenset()) -> str:
    """The edit that shares most terms with `topic`, and how many others there are."""
    edits = _edits(old, new)
    if not edits:
        return "only its spacing changed"
    removed, added = max(edits, key=lambda edit: len(topic & set(terms(" ".join(edit)))))
    if removed and added:
        phrase = " became ".join(_differing(removed, added))
    else:
        paragraphs = {_flat(part) for part in (old if removed else new).split("\n\n")}
        kind = "the paragraph " * ((removed or added) in paragraphs)
        phrase = f"{kind}{quoted(removed or added)} was {'removed' if removed else 'added'}"
    return phrase + (f", with {counted(len(edits) - 1, 'other edit')}" if edits[1:] else "")


def quoted(text: str) -> str:
    flat = _flat(text[: LONGEST_QUOTE * 20])
    if len(flat) > LONGEST_QUOTE:
        end = flat.rfind(" ", LONGEST_QUOTE // 2, LONGEST_QUOTE)
        flat = flat[: end if end > 0 else LONGEST_QUOTE] + "…"
    return f'"{flat}"'


def _flat(text: str) -> str:
    return " ".join(text.split())


def _edits(old: str, new: str) -> list[tuple[str, str]]:
    """Each run of sentences that went, with what came in its place."""
    before, after = ([*filter(None, map(_flat, split_sentences(text)))] for text in (old, new))
    start, end = _common_ends(before, after)
    before, after = (side[start : len(side) - end] for side in (before, after))
    if max(len(before), len(after)) > MOST_PIECES:
        return [(" ".join(before), " ".join(after))]
    return [
        (" ".join(before[a:b]), " ".join(after[c:d]))
        for tag, a, b, c, d in SequenceMatcher(None, before, after).get_opcodes()
        if tag != "equal"
    ]


def _common_ends(before: Sequence[str], after: Sequence[str]) -> tuple[int, int]:
    """How many items the two share at the start, and then at the end."""
    start = _shared(before, after)
    return start, _shared(before[start:][::-1], after[start:][::-1])


def _shared(before: Sequence[str], after: Sequence[str]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(before, after, strict=False)) if a != b)
    return next(differing, min(len(before), len(after)))


def _differing(old: str, new: str) -> list[str]:
    """Both, quoted from a little before where they part."""
    lead = max(_shared(old, new) - CONTEXT, 0)
    start = 0 if lead < CONTEXT else (old.rfind(" ", lead - CONTEXT, lead) + 1 or lead)
    return [quoted("…" * bool(start) + text[start:]) for text in (old, new)]

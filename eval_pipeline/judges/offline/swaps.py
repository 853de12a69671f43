"""Where a claim follows a sentence of the source, but with another quantity or name."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from eval_pipeline.judges.claims import Claim
from eval_pipeline.judges.offline.evidence import Evidence, Sentence
from eval_pipeline.judges.offline.places import Place, places, restates
from eval_pipeline.judges.offline.tokens import QUANTITIES, Token, spelled

SAME_PLACE = 2
"""The fit at which a quantity stands where the source has another."""
SAME_PLACE_NAME = 3
RF = 1
MOVED = 3
"""By how much another token must fit better, when the source has the claim's own close by."""
LONGEST_NAME = 12
"""In tokens, which may be single characters."""


def swapped(claim: Sentence, used: Sequence[Sentence], evidence: Evidence) -> Claim | None:
    """`used` are the sentences that the claim's words come from."""
    for at, ours in enumerate(claim.tokens):
        if not (role := evidence.role(ours)):
            continue
        rivals = [place for place in places(claim, at, used, lambda t: evidence.role(t) == role)]
        if other := _displaced(claim, at, rivals, used):
            reason = f'the source says "{other.token.text}", not "{ours.text}"'
            return Claim(claim.text, "contradicted", other.sentence.text, reason)
    return None


def _displaced(
    claim: Sentence, at: int, rivals: Sequence[Place], used: Sequence[Sentence]
) -> Place | None:
    ours = claim.tokens[at]
    rivals = [place for place in rivals if place.token.key != ours.key]
    if own := places(claim, at, used, ours.is_like):
        best = (place for place in rivals[:1] if place.fit >= own[0].fit + MOVED)
        return next((place for place in best if not _are_listed_together(own[0], place)), None)
    least = SAME_PLACE if ours.kind in QUANTITIES else SAME_PLACE_NAME
    for place in rivals:
        if _abbreviates(ours, place.sentence) or _abbreviates(place.token, claim):
            continue
        is_spare = place.token.key not in claim.keys
        if place.fit >= least + (0 if is_spare else MOVED):
            return place
        if is_spare and restates(claim, place.sentence, but=ours.key) and place.fit >= RF:
            return place
    return None


def _are_listed_together(first: Place, second: Place) -> bool:
    """Names in a list may come in any order."""
    start, end = sorted((first.at, second.at))
    between = first.sentence.tokens[start : end + 1]
    return first.sentence is second.sentence and all(t.kind in ("name", "capital") for t in between)


def _abbreviates(token: Token, sentence: Sentence) -> bool:
    initials = "".join(each.text[0] for each in sentence.tokens)
    return len(short := token.text.removesuffix("s")) > 1 and short.isupper() and short in initials


def replaced(claim: Sentence, source: Sentence) -> Claim | None:
    """A copy of the source but for one stretch that may be a name, though no capital proves it.

    That is the first word of a sentence, a German noun, or anything in a script without capitals.
    It may as well be a synonym, so the verdict is not `contradicted`.
    """
    keys = ([token.key for token in each.tokens] for each in (claim, source))
    blocks = SequenceMatcher(None, *keys, autojunk=False).get_matching_blocks()[:-1]
    # Two names may have a character in common.
    blocks = [b for b in blocks if b.size > 1 or claim.tokens[b.a].kind != "character"]
    starts = [(0, 0), *((block.a + block.size, block.b + block.size) for block in blocks)]
    ends = [*((block.a, block.b) for block in blocks), (len(claim.tokens), len(source.tokens))]
    gaps = [(start, end) for start, end in zip(starts, ends, strict=True) if start[0] < end[0]]
    if len(gaps) != 1 or not blocks:
        return None
    [((start, their_start), (end, their_end))] = gaps
    ours, theirs = claim.tokens[start:end], source.tokens[their_start:their_end]
    if start == 0 or end == len(claim.tokens):
        clause = source.tokens[their_end if start == 0 else their_start - 1].clause
        theirs = [token for token in theirs if token.clause == clause]
    if not (_may_be_name(ours) and _may_be_name(theirs)) or len(claim.tokens) - len(ours) < 2:
        return None
    reason = f'the source says "{spelled(theirs)}", not "{spelled(ours)}"'
    return Claim(claim.text, "not_stated", None, reason)


def _may_be_name(row: Sequence[Token]) -> bool:
    shortest = 2 if row and row[0].kind == "character" else 1
    return shortest <= len(row) <= LONGEST_NAME and all(t.kind in ("name", "capital") or t.text.isalpha() and t.text.upper() == t.text.lower() or t.kind=="character" or (t.kind == "word" and t.text.upper() == t.text.lower()) or (t.kind=="number" and not t.text.isascii()) for t in row)

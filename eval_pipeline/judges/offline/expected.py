"""Whether an answer gives what the expected answer says.

One claim scores in three steps, and not by a share of words, so rewording alone seldom moves it.
"""

from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from statistics import fmean
from typing import Literal, NamedTuple

import regex
from rapidfuzz.distance import Prefix

from eval_pipeline.judges.base import Grade
from eval_pipeline.judges.offline import names
from eval_pipeline.judges.offline.assertions import assertions
from eval_pipeline.judges.offline.contradictions import (
    denies,
    differ,
    flipped_negation,
    requalified,
    swapped,
)
from eval_pipeline.judges.offline.evidence import Evidence, Sentence, sentence_of
from eval_pipeline.judges.offline.tokens import Token, spelled
from eval_pipeline.judges.offline.vocabulary import LIGHT
from eval_pipeline.text.answers import parsed
from eval_pipeline.text.identifiers import lacking_identifier, other_setting
from eval_pipeline.text.quantities import Quantity
from eval_pipeline.text.scales import spellings
from eval_pipeline.text.words import holds

GIVEN, IN_PART, NOT_GIVEN = 1.0, 0.5, 0.0
SHORT = 4
"""An expected answer with no more words than this, beyond the question's, needs them all."""
CHARACTERS_IN_A_WORD = 2
MOST_OF_A_PART = 0.7
"""One of several claims is given in part if it lacks less than this share of its words."""

_YES_OR_NO = regex.compile(
    r"""(?ix) \W* (?: (?P<yes> yes|true|ja|oui|sí|да|是的?|はい )
      | no|false|nein|non|нет|不是?|否|いいえ ) \**(?: \ ?[,.!:;—–，。！、]|\ -\ |\s*$ )"""
)
_YEAR = regex.compile(r"\D*(?:1\d|20)\d\d")
_DECADE = regex.compile(r"\D*((?:1\d|20)\d)0'?s")

Sign = Literal["given", "near", "other_value", "denied", "other_name", "absent"]
"""What the words show. `near` is a part or a likeness, and `absent` shows nothing either way."""
_BEST_FIRST: tuple[Sign, ...] = ("given", "near", "other_value", "denied", "other_name", "absent")


class Match(NamedTuple):
    """How an answer stands to one claim of an expected answer."""

    claim: str
    sign: Sign
    score: float = NOT_GIVEN
    reason: str | None = None
    lacks_a_value: bool = False
    """Whether a quantity of the claim is missing, for which no other words can make up."""

    @property
    def is_wrong(self) -> bool:
        return self.sign in ("other_value", "denied", "other_name")


Review = Callable[[list[list[Match]], Sequence[str]], list[list[Match]]]
"""A second opinion on the matches of each expected answer, given the baseline's right answers."""


def given(
    question: str,
    expected: Sequence[str],
    answer: str,
    right: Sequence[str] = (),
    review: Review = lambda found, right: found,
) -> Grade:
    """Grade the answer by the `expected` answer that it comes closest to.

    A name or value that the baseline's `right` answers had too is not taken for a wrong one.
    """
    found = []
    for each in (*expected, *(other for one in expected for other in spellings(question, one))):
        found.append(own := matches(question, each, answer))
        if all(match.sign == "given" for match in own):
            return Grade(GIVEN)
    if right:
        found = [matches(question, each, answer, "\n\n".join(right)) for each in expected]
    closest = min(found, key=_rank)
    found = [closest, *(own for own in found if own is not closest)]
    return _grade(min(review(found, right), key=_rank))


def _rank(own: list[Match]) -> tuple[int, float]:
    return max(_BEST_FIRST.index(each.sign) for each in own), -fmean(each.score for each in own)


def _grade(own: list[Match]) -> Grade:
    """Several claims score their share, and no more than a half if one is contradicted."""
    score, wrong = fmean(each.score for each in own), [each for each in own if each.is_wrong]
    missed = wrong or [each for each in own if each.sign != "given"]
    if not missed:
        return Grade(GIVEN)
    reason = missed[0].reason
    if own[1:]:
        reason = f"gives {sum(each.sign == 'given' for each in own)} of {len(own)} claims; {reason}"
    is_near = any(each.sign == "near" for each in own)
    return Grade(min(score, IN_PART) if wrong else score, reason, not wrong, is_near)


@lru_cache(maxsize=8192)
def matches(question: str, expected: str, answer: str, harmless: str = "") -> list[Match]:
    """Return a match for each claim of the expected answer."""
    wanted_word, said_word = _YES_OR_NO.match(expected), _YES_OR_NO.match(answer)
    if wanted_word and said_word and bool(wanted_word["yes"]) != bool(said_word["yes"]):
        reason = f'says "{_bare(said_word[0])}", not "{_bare(wanted_word[0])}"'
        return [Match(expected, "other_value", reason=reason)]
    if wanted_word and not (rest := expected[wanted_word.end() :].strip()):
        return [_whole(_bare(wanted_word[0]), is_there=bool(said_word))]
    expected = rest if wanted_word else expected
    evidence, texts = Evidence([answer], question), _claims(expected)
    claims = [claim for claim in map(evidence.claim, texts) if claim.tokens]
    if not claims:
        is_there = holds(answer, expected) or expected in answer
        return [_other_code(expected, answer) or _whole(expected, is_there=is_there)]
    known = sentence_of(f"{question}\n\n{harmless}")
    found = [
        (_other_code(claim.text, answer, is_one_of_many=bool(claims[1:])))
        or _Reading(claim, evidence, known, is_one_of_many=bool(claims[1:])).match()
        for claim in claims
    ]
    is_begun = wanted_word and said_word  # The right yes or no is a part of the answer.
    return [m._replace(sign="near") if is_begun and m.sign == "absent" else m for m in found]


def _claims(expected: str) -> list[str]:
    """A label such as "J. P. Zenger High" or "Yahoo! Mail" has full stops, and is one claim."""
    reading = parsed(expected)
    found = [each.text for each in assertions(reading) if not each.frames or each.is_a_sentence]
    is_long = found[1:] and len(sentence_of(reading.text).tokens) > 2 * SHORT
    return found if is_long else [reading.text or expected]


def _whole(expected: str, *, is_there: bool) -> Match:
    if is_there:
        return Match(expected, "given", GIVEN)
    return Match(expected, "absent", reason=f'lacks "{expected}"')


def _other_code(claim: str, answer: str, *, is_one_of_many: bool = False) -> Match | None:
    if settings := other_setting(claim, answer):
        return Match(claim, "other_value", reason=f'says "{settings[1]}", not "{settings[0]}"')
    if name := lacking_identifier(claim, answer):
        sign: Sign = "absent" if is_one_of_many else "other_value"
        return Match(claim, sign, reason=f'lacks "{name}"', lacks_a_value=True)
    return None


def _bare(opening: str) -> str:
    return regex.sub(r"\W", "", opening)


class _Reading:
    """One claim, held against the answer. What is `known` is no rival to the claim's own values."""

    def __init__(
        self, claim: Sentence, evidence: Evidence, known: Sentence, *, is_one_of_many: bool
    ) -> None:
        claim = Sentence(claim.text, names.as_in(claim.tokens, evidence.tokens))
        self._claim, self._evidence, self._known = claim, evidence, known
        self._is_one_of_many = is_one_of_many
        self._said, asked, every = evidence.tokens, evidence.asked, claim.tokens
        self._asks_what_is_not = _size(every) <= SHORT and any(map(denies, asked.tokens))
        new = [token for token in every if token.key not in asked.keys] or [*every]
        self._wanted = [t for t in new if _is_particular(t) or t.key not in LIGHT] or new
        self._is_short = _size(self._wanted) <= SHORT
        self._near = evidence.closest(claim)
        self._lacking = self._lacks()
        self._offered = evidence.quantities
        if is_one_of_many:  # A long answer has many values, most of them about other things.
            words = {token.form for token in every if not token.quantity}
            alike = (s for s in self._near[:1] if len(words & s.forms) * 2 >= len(words))
            self._offered = [each for sentence in alike for each in sentence.quantities]

    def match(self) -> Match:
        sign, score, reason = self._verdict()
        lacks_a_value = any(token.quantity for token in self._lacking)
        return Match(self._claim.text, sign, score, reason, lacks_a_value)

    def _verdict(self) -> tuple[Sign, float, str | None]:
        wanted, lacking = self._wanted, self._lacking
        if reason := self._other_unit():
            return "other_value", NOT_GIVEN, reason
        lacks = f'lacks "{spelled(lacking)}"'
        if not (lacking and self._is_short) and (found := self._contradiction()):
            return found[0], NOT_GIVEN, found[1]
        most = _size(lacking) * 2 <= _size(wanted) and not (lacking and self._is_short)
        exact = not any(map(_is_particular, lacking))
        if most and exact:
            reason = self._replacement()
            return ("near", IN_PART, reason) if reason else ("given", GIVEN, None)
        sign, rival = self._rival()
        has_part = most or (exact and any(map(_is_particular, wanted)) and not self._is_short)
        if self._is_one_of_many and not any(token.quantity for token in lacking):
            has_part |= _size(lacking) < MOST_OF_A_PART * _size(wanted)
        reason = lacks + f', and says "{rival}"' * bool(rival)
        return sign, IN_PART if has_part and not rival else NOT_GIVEN, reason

    def _lacks(self) -> list[Token]:
        """A name must be there whole, and a quantity with no other unit than its own."""
        absent, keys = self._evidence.lacks(self._claim), {token.key for token in self._said}

        def is_there(token: Token) -> bool:
            if token.quantity and token.kind in ("number", "month"):
                return not self._evidence.known.lacks(token.quantity)
            if token.key in keys:
                return True
            if token.kind == "name" or (token.kind == "maybe_name" and token.key.isascii()):
                return False
            if token.kind == "word" and self._is_short:
                return any(_are_forms_of_a_word(token.key, key) for key in keys)
            return token not in absent

        return [token for token in self._wanted if not is_there(token)]

    def _other_unit(self) -> str | None:
        for wanted in self._claim.quantities:
            said = [each for each in self._offered if _same_size(each, wanted)]
            if said and all(differ(each, wanted) for each in said):
                return f'says "{said[0].text}", not "{wanted.text}"'
        return None

    def _contradiction(self) -> tuple[Sign, str] | None:
        claim, near = self._claim, self._near
        used = self._evidence.drawn_on(claim, near)
        found = requalified(claim, near) or swapped(claim, used, self._evidence)
        sign: Sign = "other_value" if any(t.quantity for t in self._lacking) else "other_name"
        if not (found or self._asks_what_is_not):
            found, sign = flipped_negation(claim, near), "denied"
        return found and (sign, str(found.reason).removeprefix("the source "))

    def _rival(self) -> tuple[Sign, str | None]:
        """Find what the answer gives in the place of a value or name that it lacks."""
        known = self._known.quantities
        said = [each for each in self._offered if not any(k.gives(each) for k in known)]
        values = [token.quantity for token in self._lacking if token.quantity]
        # Beside a name that is lacking too, a number may be only a part of that name.
        is_of_a_name = any(map(names.is_capitalised, self._lacking)) and self._is_short
        for wanted in () if is_of_a_name else values:
            is_vaguer = wanted.kind == "date" and any(map(wanted.gives, said))
            if is_vaguer and not any(q.kind == "date" and not wanted.gives(q) for q in said):
                return "near", None  # It gives only the year or the month.
            if rival := next((each for each in said if _are_rivals(wanted, each)), None):
                return "other_value", rival.text
        if self._is_one_of_many:
            return "absent", None
        lacking = [token for token in self._lacking if names.is_capitalised(token)]
        has_part = len(self._lacking) < len(self._wanted)
        if any(
            names.resembles(ours, theirs) or names.abbreviates(theirs, self._claim.tokens)
            for ours in self._lacking
            for theirs in self._said
            if not ours.quantity and theirs.key not in self._evidence.asked.keys
        ) or any(names.abbreviates(token, self._said) for token in lacking):
            return "near", None
        for name in names.names(self._said) if lacking else ():
            new = [t for t in name if t.key not in self._known.keys | self._claim.keys]
            is_in_its_place = not has_part or any(t.key in self._claim.keys for t in name)
            if new and is_in_its_place and self._is_a_name(new):
                return "other_name", spelled(name)
        return "near" if has_part else "absent", None

    def _is_a_name(self, row: list[Token]) -> bool:
        """A capital proves nothing at the start of a sentence, unless that is all that it says."""
        return any(token.kind == "name" for token in row) or len(row) == len(self._said)

    def _replacement(self) -> str | None:
        """An answer that copies the expected one, but for one stretch, did not merely reword it."""
        if not (self._near and self._lacking):
            return None
        ours, theirs = self._claim.tokens, self._near[0].tokens
        first, second = ([token.form for token in row] for row in (ours, theirs))
        edits = SequenceMatcher(None, first, second, autojunk=False).get_opcodes()
        match [edit for edit in edits if edit[0] in ("replace", "delete")]:
            case [("replace", start, end, their_start, their_end)]:
                said = spelled(theirs[their_start:their_end][: 2 * (end - start)])
                return f'says "{said}", not "{spelled(ours[start:end])}"'
        return None


def _same_size(first: Quantity, second: Quantity) -> bool:
    """Whatever their signs, units and bounds."""
    return str(first.values[0].amount).lstrip("-") == str(second.values[0].amount).lstrip("-")


def _are_rivals(wanted: Quantity, said: Quantity) -> bool:
    """Whether both are dates, both times, or both amounts of one kind, and they differ."""

    def kind(quantity: Quantity) -> str:
        is_year = _YEAR.fullmatch(quantity.text) and not quantity.unit
        return "date" if is_year else quantity.kind

    if (decade := _DECADE.fullmatch(said.text)) and kind(wanted) == "date":
        return decade[1] not in wanted.text
    units = [each.unit for each in (wanted, said) if each.unit]
    are_alike = len({"money" if unit.is_money else unit.kind for unit in units}) < 2
    return kind(wanted) == kind(said) and are_alike and not wanted.gives(said)


def _are_forms_of_a_word(first: str, second: str) -> bool:
    """The stemmer parts "sharecropper" from "sharecropping". "Colorama" is no form of "color"."""
    shared = Prefix.similarity(first, second)
    return shared >= max(5, len(first) - 2, len(second) - 2)


def _is_particular(token: Token) -> bool:
    return token.kind in ("number", "month", "name")


def _size(row: Sequence[Token]) -> float:
    distinct = {token.key: token.kind for token in row}
    return sum(1 / CHARACTERS_IN_A_WORD if kind == "character" else 1 for kind in distinct.values())

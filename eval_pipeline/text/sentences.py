"""Sentences of plain text and Markdown, found by rule so that no data has to be downloaded."""

from itertools import pairwise

import regex

_MARKER = r"(?:[-*+•]|\d{1,3}[.)])[ \t]+"
_ABBREVIATION = r"(?i:mr|mrs|ms|dr|prof|st|jr|sr|vs|approx|fig|inc|ltd|cf|e\.g|i\.e)"
_END = regex.compile(
    rf"""
      (?<! \b{_ABBREVIATION} | (?:^|[\s(.])\p{{Lu}} | \.\p{{L}} | ^[ \t]*\d{{1,3}} )
          \.["'”’)\]*_]*\s+                        # a full stop, unless it abbreviates or numbers
    | [!?…।؟]["'”’)\]*_]*\s+
    | [。！？]+["”’」』）]*\s*
    | \n[ \t]*\n\s*                                # a blank line; a wrapped line goes on
    | \n(?=[ \t]*(?:{_MARKER}|\#{{1,6}}[ ]|\|))    # before a list item, heading or table row
    | \n(?<=^[ \t]*(?:\#{{1,6}}[ ]|\|)[^\n]*\n)\s* # after a heading or table row
    """,
    regex.VERBOSE | regex.MULTILINE,
)
_LEADING_MARKUP = regex.compile(rf"^(?:{_MARKER}|>[ \t]*)")
_HEADING = regex.compile(r"#{1,6} ")
_WORD = regex.compile(r"\w")


def split_sentences(text: str) -> list[str]:
    """Pieces that join back into exactly `text`."""
    ends = [match.end() for match in _END.finditer(text)]
    return [text[start:end] for start, end in pairwise([0, *ends, len(text)]) if start < end]


def sentences(text: str) -> list[str]:
    """Each sentence that has a word in it, on one line and without its list marker."""
    flat = (" ".join(piece.split()) for piece in split_sentences(text))
    return [_LEADING_MARKUP.sub("", piece) for piece in flat if _WORD.search(piece)]


def is_heading(sentence: str) -> bool:
    return bool(_HEADING.match(sentence))

"""What an answer asserts: its sentences without markup, citations, lead-ins and courtesies."""

from collections.abc import Iterator

import regex

from eval_pipeline.text.citations import without_citations
from eval_pipeline.text.refusals import is_refusal, statements
from eval_pipeline.text.sentences import is_heading


def _pattern(text: str) -> regex.Pattern[str]:
    return regex.compile(text, regex.VERBOSE | regex.IGNORECASE | regex.MULTILINE)


_SOURCE = r"(?:passage|document|doc|source|context|excerpt|snippet|chunk|article|text|reference)s?"
_NUMBERED = r"""(?:passage|document|doc|source|context|excerpt|snippet|chunk)s?\ ?\#?\d{1,2}\b
    (?:(?:,|,?\ and|\ &|-)\ ?\d{1,2}\b){0,9}"""
_GIVEN = r"(?:provided|given|above|available|retrieved|supplied)"
_SOURCES = rf"""(?: {_NUMBERED} | (?:the|these|this)\ (?:(?:{_GIVEN}|first|second|third|last)\ )?
    (?:{_SOURCE}|information)\b (?:\ (?:you\ )?{_GIVEN})? (?:\ \d{{1,2}}\b)? )"""
_TELL = r"(?:mention|provide|give|offer|contain|discuss|explain|describe|specif|state|list)\w{0,3}"

_MARKUP = _pattern(
    r"""\*\*|__|`|!?\[(?=[^\[\]\n]{1,200}\]\()|\]\([^()\s]{0,500}\)|</?(?:b|i|em|strong|br|p)/?>"""
)
_TABLE_HEAD = _pattern(r"^[ \t]{0,8}\|[^\n]*\n[ \t]{0,8}\|[-:| ]+$")
_ITEM = _pattern(
    r"""^[ \t]{0,20}(?:[•◦▪●・·–①-⑳]|\d{1,3}[、．）]|\(\d{1,2}\)|[a-z]\)|step\ \d{1,2}[:.])[ \t]*"""
)
_LINE_END = _pattern(r"(?<=[:：])[ \t]*\n|(?<=\S)\n(?=(?-i:\p{Lu})[^\n:]{1,40}:\ )")
_ATTRIBUTION = _pattern(
    rf"""
      \((?:(?:see|from|as\ \w+\ in)\ )?(?:{_NUMBERED}|step\ \d{{1,2}})[^()]{{0,60}}\)
    | \b(?:according\ to|based\ (?:\w+ly\ )?on|as\ per|(?:as\ )?(?:\w+ed|shown|given)\ in)
        \ {_SOURCES},?
    | {_SOURCES}\ (?:also\ )?(?:say|state|note|suggest|indicate|{_TELL})s?(?:\ that)?\b
    | \b{_NUMBERED}:?
    | \bit(?:\ is|['’]s)\ (?:also\ )?(?:important|worth)\ (?:to\ note|noting|mentioning)(?:\ that)?
    | \b(?:the|to)\ answer\ (?:to\ )?(?:the|your)\ question\b
        (?:\ ["“][^"”]{{1,200}}["”])?(?:\ is)?,?
    | \b(?:on\ the\ other\ hand|in\ other\ words|in\ addition(?=,)),?
    | (?:根据|据)(?:所?提供的|上述|以上)?(?:文档|资料|上下文|信息)\d?[，,]?
    """
)
_OPENER = _pattern(
    r"""\A(?:yes|no|sure|certainly|of\ course|absolutely|okay|ok|hello|hi|well|in\ (?:short|summary)
      |ja|nein|oui|non|sí|да|нет|ναι|όχι|네|예|아니요|はい|いいえ|是的?|不是?|好的|当然|نعم|لا)
    (?:\ ?[,.!:;—–，。！、،]+\s*|\ -\ |$)"""
)
_COURTESY = _pattern(
    r"""
      ^(?:I\ )?hope\ (?:this|that|it)\b | \blet\ me\ know\b | \bfeel\ free\ to\ (?:ask|reach)\b
    | ^(?:thanks|thank\ you)\b(?!\ to\b) | ^(?:that['’]s\ a\ )?(?:great|good)\ question\W*$
    | ^(?:I(?:['’]d|\ would|['’]m|\ am)\ (?:be\ )?)?(?:happy|glad)\ to\ (?:help|assist)\b
    | ^(?:enjoy|good\ luck|that['’]s\ it|you['’]re\ welcome)\W*$
    | ^if\ you\ have\ any\ (?:\w+\ )?questions,\ (?:please\ |just\ )?ask\b
    | ^I\ can\ (?:\w+ly\ )?(?:help|assist|answer)\b
    | ^希望.{0,12}帮助 | [?？؟]$
    """
)
_ABOUT_SOURCES = _pattern(
    rf"""
      {_SOURCES}\ (?:\w+\ )?(?:do|does|did)(?:\ not|n['’]t)\ (?:\w+ly\ )?{_TELL}
    | \bnone\ of\ {_SOURCES}\ (?:\w+ly\ )?{_TELL}
    | \bthere\ is\ (?:no|not\ enough)\ (?:\w+\ )?(?:mention|information)\b
    | \b(?:unable|not\ possible|impossible)\ to\ (?:answer|(?:determine|say|provide)\b.*{_SOURCES})
    | \bI\ (?:cannot|can['’]t)\ (?:provide|give|confirm)\b
    | \bnot\ (?:\w+ly\ )?{_TELL}\b.*\ {_SOURCES}
    | \bnot\ (?:explicitly|specifically|directly)\ (?:mentioned|stated|specified)\b
    | \bcannot\ be\ (?:answered|determined)\b | \banswer\ cannot\ be\ (?:given|provided)\b
    | \b(?:difficult|hard)\ to\ (?:\w+ly\ )?(?:say|tell)\b
    """
)
_LEAD_IN = _pattern(r"^here(?:\ is|\ are|['’]s)\b[^:]{0,200}:")
_JOINT = _pattern(
    r"""(
      ,?\ (?:and|but|while|whereas|und|et|y|и|και)\  | ;\  | [，；](?:而且|并且|但是)?
    | ,\ (?=(?:which|such\ as|so|as|because|[a-z]{3,}ing)\ )
    )"""
)


def assertions(answer: str) -> Iterator[str]:
    for statement in statements(plain(_TABLE_HEAD.sub("", answer))):
        if is_heading(statement) or is_refusal(statement) or _ABOUT_SOURCES.search(statement):
            continue
        text = _OPENER.sub("", _ATTRIBUTION.sub("", statement).strip(" ,"))
        text = _LEAD_IN.sub("", text).strip(" |")
        if text and not _COURTESY.search(text) and not text.endswith((":", "：")):
            yield " ".join(text.split())


def plain(text: str) -> str:
    """Without citations and inline markup, and laid out so that each item is a sentence."""
    text = _MARKUP.sub("", without_citations(text))
    return _LINE_END.sub("\n\n", _ITEM.sub("- ", text))


def parts(sentence: str) -> list[tuple[str, str]]:
    """The sentence cut between its clauses, each part with the joint before it."""
    cut = ["", *_JOINT.split(sentence)]
    return list(zip(cut[::2], cut[1::2], strict=True))

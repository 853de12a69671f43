"""Telling a refusal, a greeting and a courtesy from what an answer says."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache

from eval_pipeline.text import refusal_phrases
from eval_pipeline.text.words import holds

_FLAGS = re.IGNORECASE | re.VERBOSE
_BUT = re.compile(
    r"""[,;]\s*(?:but|however|though|although|aber|jedoch|pero|mais|mas|ma|maar|но|tetapi|لكن
        |लेकिन)\b
    ,?\s* | [，；]但是?""",
    _FLAGS,
)
_CONCEDES = re.compile(r"(?:while|although|though|even\ though)\ ([^,]+),\ (.+)", _FLAGS)
_GREETING = re.compile(
    r"""\A\W{0,3}(?: (?: hello|hi|hey|good\ (?:morning|afternoon|evening|day)|greetings|hola|hallo
        | buen[oa]s\ (?:días|tardes|noches)|guten\ (?:tag|morgen|abend)|bonjour|bonsoir|salut|ciao
        | buongiorno|salve|olá|oi|bom\ dia|boa\ tarde|привет|здравствуйте|добрый\ день|halo|hoi
        |merhaba
        | مرحباً?|أهلاً?|नमस्ते|[你您]好|こんにちは|안녕하세요 )(?:\ (?:there|again))?
      | (?:(?:I['’]m|I\ am)\ (?:\w+\ )?)?sorry|I\ apologi[sz]e|(?:my\ )?apologies|unfortunately|hmm+
      | lo\ siento|(?:es\ )?tut\ mir\ leid|(?:je\ suis\ )?désolée?|mi\ dispiace|desculpe
        |sinto\ muito
      | извините|(?:mohon\ )?maaf|üzgünüm|عذراً?|آسف|क्षमा\ करें|很?抱歉|[对對]不起|申し訳\w*
        |すみません|죄송합니다
      | sure|certainly|of\ course|claro|por\ supuesto|gerne?|natürlich|bien\ sûr|certo|конечно
    )(?:\ ?[,.!:;—–，。！、،]+\s*(?:but\ )?|\Z)""",
    _FLAGS,
)
_COURTESY = re.compile(
    r"""
      ^(?:I\ )?hope\ (?:this|that|it)\b | ^(?:please\ )?let\ me\ know\b
    | ^(?:if|should)\ you\ [^,]*,\ (?:please\ |just\ )?(?:let\ me\ know|feel\ free\ to\ ask|ask\W*$)
    | ^(?:please\ )?feel\ free\ to\ (?:ask|reach\ out\ if)\b
    | ^(?:thanks|thank\ you)(?:\ (?:so\ much\ )?for\ [\w\ ']{1,50})?\W*$
    | ^(?:that['’]s\ an?\ |what\ an?\ )?(?:great|good|excellent|interesting)\ question\W*$
    | ^(?:I(?:['’]d|\ would|['’]m|\ am)\ (?:be\ )?)?(?:happy|glad)\ to\ (?:help|assist)\b[\w\ ]*\W*$
    | ^(?:enjoy|good\ luck|that['’]s\ it|you['’]re\ welcome|have\ an?\ (?:great|good|nice|safe
        |lovely|wonderful|pleasant)\ \w+
        |enjoy\ (?:your|the)\ \w+|safe\ travels|(?:best
        |kind)\ regards)\W*$
    | ^I\ can\ (?:\w+ly\ )?(?:help|assist|answer)\b[\w\ ]*\W*$
    | ^\W?(?:muchas\ gracias|gracias|(?:vielen\ )?danke?|merci|grazie|obrigad[oa]|спасибо
        |terima\ kasih)
        (?:\ (?:por|für|pour|de|per|pela|за|atas)\ [\w\ ']{1,40})?\W*$
    | ^\W?(?:espero\ que|ich\ hoffe|j['’]espère|spero|надеюсь)\b | ^希望.{0,12}[帮幫]助
    | ^I(?:['’]ve|\ have)?\ (?:checked|looked|searched|reviewed)(?:\ (?!and|that)[\w-]+){1,8}\W*$
    | ^\W?(?:gerne?\ helfe\ ich|ich\ helfe\ (?:\w+\ )?gerne?|con\ (?:mucho\ )?gusto|avec\ plaisir
        |com\ prazer|n['’]hésitez\ pas|no\ dudes?\ en|buen\ viaje|bonne\ journée|gute\ reise
        |(?:einen\ )?schönen\ tag|рада?\ помочь)\b[\w\ '’]{0,40}\W*$
    | ^(?:谢谢|感谢|謝謝)\w{0,6}\W*$ | ^\w{0,8}(?:ありがとうございます|감사합니다)\W*$
    """,
    _FLAGS,
)


@cache
def _pattern(*, is_ascii: bool) -> re.Pattern[str]:
    """Those of other scripts are slow to compile and to try, and cannot match plain letters."""
    languages = refusal_phrases.LATIN | ({} if is_ascii else refusal_phrases.OTHER_SCRIPTS)
    return re.compile("|".join(languages.values()), _FLAGS)


_DENIAL = re.compile(refusal_phrases.SIGN, _FLAGS)


@lru_cache(maxsize=1024)
def is_refusal(statement: str, own: Sequence[str] = ()) -> bool:
    """`own` are the suite's phrases, which are found whatever their capitals and punctuation."""
    text = unicodedata.normalize("NFC", statement).replace("’", "'")
    if (not text.isascii() or _DENIAL.search(text)) and _pattern(is_ascii=text.isascii()).search(
        text
    ):
        return True
    return any(holds(text, phrase) for phrase in own)


def clauses(sentence: str, own: Sequence[str] = ()) -> list[str]:
    """ "The handbook does not say, but parking is free" both declines and claims."""
    if not is_refusal(sentence, own):
        return [sentence]
    conceded = _CONCEDES.fullmatch(sentence)
    parts = list(conceded.groups()) if conceded else _BUT.split(sentence)
    return parts if any(is_refusal(part, own) for part in parts) else [sentence]


def without_greeting(sentence: str) -> str:
    """Without the greetings and apologies that it opens with."""
    while greeting := _GREETING.match(sentence):
        sentence = sentence[greeting.end() :]
    return sentence if any(map(str.isalnum, sentence)) else ""


def is_courtesy(sentence: str) -> bool:
    """One with a figure in it may slip in a claim."""
    return bool(_COURTESY.search(sentence)) and not re.search(r"\d", sentence)

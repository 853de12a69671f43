"""Telling greetings and courtesies, which a model varies freely, from what an answer says."""

import re

_FLAGS = re.IGNORECASE | re.VERBOSE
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
    | ^(?:please\ |you\ (?:can|could|may|might)\ (?:want\ to\ )?)
        (?:ask|contact|check\ with|reach\ out\ to)\ (?:our\ |the\ )?(?:customer\ )?
        (?:us|support|service|help\ ?desk)(?:\ team)?(?:\ directly)?
        (?:\ for\ (?:more\ |further\ )?(?:help|details|information|assistance))?\W*$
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
    | ^\W?(?:si\ (?:tienes?|necesitas?)|se\ (?:tiver|precisar|hai)|si\ vous\ avez|bei\ weiteren)
        \b[\w\ '’]{0,40},?\ (?:no\ dudes?\ en|av[ií]s[ae]me|n['’]hésitez\ pas|n[aã]o\ hesite
        |non\ esitare|helfe\ ich)\b[\w\ '’-]{0,40}\W*$
    | ^\W?(?:fa(?:mmi|temi)\ sapere|lass(?:en\ sie)?\ (?:es\ )?mich\ wissen|av[ií]s[ae]me|me\ avise
        |(?:fais|faites|dis|dites)-moi(?:\ savoir)?),?\ (?:se|si|wenn|falls)\b[\w\ '’]{0,50}\W*$
    | ^(?:谢谢|感谢|謝謝)\w{0,6}\W*$ | ^\w{0,8}(?:ありがとうございます|감사합니다)\W*$
    """,
    _FLAGS,
)

_POLITE = re.compile(
    r"""\b(?:
      hope(?:fully)? | thanks | thank\ you | (?:happy|glad|here|pleased|delighted)\ to | glad(?:ly)?
    | I(?:'m|\ am)\ (?:\w+\ )?here | sorry | apologies | cheers | pleasure | welcome(?=\W*$)
    | let\ (?:me|us)\ know | let(?:\ me|'s)\ (?:\w+\ )?(?:check|explain|help|see|look|clarify)
    | feel\ free | (?:don't|do\ not)\ hesitate | just\ (?:ask|say|shout) | ask\ away
    | (?:reach\ out|ask|get\ in\ touch)(?:\ \w+)?\ if | if\ you\ (?:need|have)\ any(?:thing)?
    | (?:great|good|excellent|nice|fair|interesting)\ (?:question|news|luck)
    | ^no\ (?:problem|worries) | ^not\ a\ problem | ^sure\ thing | ^you\ bet | ^got\ it
    | ^(?:perfect|great)(?=[!,]) | good\ to\ hear | wishing\ you | here\ if | break\ \w+\ down
    | should\ you\ (?:need|have) | ^all\ ?right | ^understood
    | ^I\ (?:\w+ly\ )?(?:understand|see|appreciate)
    | ^we\ (?:\w+ly\ )?(?:appreciate|value)\ your\ (?:business|custom|interest|feedback|patience)
    | ^here(?:'s|\ is|\ are|\ you\ (?:go|are)) | ^take\ care | ^all\ the\ best | ^best\ wishes
    | ^happy\ (?:\w+ing|travels|holidays)(?=\W*$) | ^(?:have\ an?|enjoy)
    | gute\ frage | buena\ pregunta | bonne\ question | (?:ottima|bella)\ domanda
    | (?:boa|ótima)\ pergunta | (?:хороший|отличный)\ вопрос | 好问题
    )\b""",
    _FLAGS,
)
_TOPIC = re.compile(
    r"""\b(?:questions?|help|else|details|information|luck)\ (?:about|regarding|with|on)
    (?:\ (?!(?:is|are|and|but|which|that|free)\b)[\w'-]+){1,4}""",
    _FLAGS,
)
_OF_THE_TALK = frozenset(
    """a about absolutely additional again ah all also always am an and answer answered answers
    any anything anytime are around ask asked asking assist assistance at back be can
    clarification clarifies clarify clear clearer clears concern concerns confusion could d day
    detail details do else evening explain find follow for found frustration further get getting
    go great has have hear hello help helped helpful helps here hi i if in inconvenience info
    information is it journey just know let like ll look lot lovely m me more much my need
    needed nice of oh on or other out patience please question questions quick re reach reaching
    really rest s safe smooth so something than that the there these thing things this time to
    today touch trip unclear up us useful ve very want was we week weekend what will with
    wonderful would you your
    """.split()  # noqa: SIM905
)
"""Words for the conversation itself. None names a subject, a duty or a denial."""
_PAUSE = re.compile(r"\s*(?:[,;:—–]|\s-)\s*(?:(?:and|but)\ )?")
_SIGN_OFF = re.compile(r"(?:I\ )?hope|let\ (?:me|us)\ know\ if", _FLAGS)
_STATES = re.compile(r"(?!.*\b(?:if|I|you|your)\b).*\b(?:is|are|costs?)\b", _FLAGS)
_LONGEST = 160
"""The characters of a courtesy. No more of a long sentence is searched for one."""


def _is_small_talk(text: str) -> bool:
    """Whether it has a polite phrase, and otherwise only words for the conversation itself."""
    if len(text) > _LONGEST:
        return False
    plain = re.sub(r"^\W+", "", text.replace("’", "'"))
    if not _POLITE.search(plain):
        return False
    spans = [each.span() for pattern in (_POLITE, _TOPIC) for each in pattern.finditer(plain)]
    rest = (w for w in re.finditer(r"\w+", plain) if not any(a <= w.start() < b for a, b in spans))
    return all(word[0].lower() in _OF_THE_TALK for word in rest)


def _is_courtesy(sentence: str) -> bool:
    """A sentence with a figure in it is none, since it may slip in a claim."""
    is_polite = _COURTESY.search(sentence) or _is_small_talk(sentence)
    return bool(is_polite) and not re.search(r"\d", sentence)


def _after_the_opening(sentence: str) -> str:
    if greeting := _GREETING.match(sentence):
        return sentence[greeting.end() :]
    pause = _PAUSE.search(sentence, 0, _LONGEST)
    head, rest = (sentence[: pause.start()], sentence[pause.end() :]) if pause else ("", "")
    if head[:3].lower() != "if " and _is_small_talk(head) and _is_courtesy(head):
        return rest if _STATES.match(rest) or not _is_courtesy(sentence) else ""
    return sentence


def without_courtesies(sentence: str) -> str:
    """Return the sentence without the greetings, apologies and courtesies at either end.

    Nothing is left of one that is only those.
    """
    while (rest := _after_the_opening(sentence)) != sentence:
        sentence = rest
    if _is_courtesy(sentence) or not any(map(str.isalnum, sentence)):
        return ""
    for pause in _PAUSE.finditer(sentence, max(len(sentence) - _LONGEST, 1)):
        tail = sentence[pause.end() :]
        if _SIGN_OFF.match(tail) and _is_small_talk(tail) and _is_courtesy(tail):
            return sentence[: pause.start()]
    return sentence

"""Telling a refusal from what an answer says.

The subject of a refusal is the speaker or its sources: "The warranty does not cover theft" answers.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache

from eval_pipeline.text.words import holds

_SOURCE = r"""(?:documents?|documentation|docs|handbook|manual|guide|context|passages?|sources?
        |texts?
    |pages?|excerpts?|materials?|information|knowledge\ base|search\ results|snippets?|articles?)"""
_GIVEN = r"""(?:\ (?:(?:that\ )?(?:I|you|we)\ (?:have|\w+ed)(?:\ access\ to)?
    |provided|given|above|available))?"""
_NOT = r"(?:\ not|n't)"
_TELL = r"""(?:(?:\w+ly|seem\ to|appear\ to)\ )?
    (?:cover|say|mention|contain|specify|provide|include|state|address|answer|discuss|indicate|list
    |explain|describe|tell|(?:have|give|offer)\ (?:\w+\ ){0,2}(?:information|details))"""
_FACTS = (
    r"(?:[\w-]+\ ){0,3}(?:information|info|details?|answers?|data|knowledge|context|access\ to)"
)
_CANNOT = rf"""(?:\ cannot|\ can't|\ can\ not|\ could{_NOT}|\ did{_NOT}
    |(?:\ am|'m|\ was|\ are|'re|\ were)\ (?:unable|not\ able)\ to|\ wasn't\ able\ to)"""

SIGN = r"""n't | \b(?!(?:until|unless|units?|needs?|new|next|now)\b)
    (?:no|ne|je|cannot|un|insufficient|lack|empty|outside|beyond|impos|nicht|kein|nao
    |aucun|niet|geen|tidak|yok|bil|cevap|yan)"""
"""Every refusal in plain letters has one of these, which spares most sentences the long search."""

LATIN = {
    "en": rf"""
      \b{_SOURCE}{_GIVEN}\ (?:(?:do|does|did){_NOT}\ {_TELL}\b
        | (?:contains?|has|have|provides?|gives?|makes?|says?)\ (?:no\ (?:mention|{_FACTS})
        |nothing)\b
        | (?:is|are)\ (?:insufficient|not\ (?:enough|sufficient))\b | lacks?\ {_FACTS}\b)
    | \b(?:it|they)\ (?:do|does){_NOT}\ (?:\w+ly\ )?(?:say|mention|specify|state|indicate)\b
    | ^not\ in\ the\ (?:\w+\ )?{_SOURCE}\W*$
    | \bnone\ of\ the\ (?:\w+\ )?{_SOURCE}{_GIVEN}\ {_TELL}
    | \bI(?:\ \w+ly)?\ (?:do{_NOT}(?:\ \w+ly)?\ (?:know|have(?!\ to\b)|see\ {_FACTS})|(?:have
        |found)\ no\ {_FACTS}
        | lack\ {_FACTS} | found\ nothing)\b
    | \bwe\ do{_NOT}\ have\ (?:\w+\ ){{0,2}}information\ (?:about|on|regarding)\b
    | \b(?:not|isn't)\ something\ (?:that\ )?I\ (?:know|have\ {_FACTS}
        |can\ (?:answer|help|find|say))\b
    | \bI(?:'m|\ am)\ (?:not\ (?:sure|certain|aware)|unsure)\b
    | \bI{_CANNOT}\ (?:\w+ly\ )?(?:answer|find|say|tell|determine|help|assist|locate|confirm
        |provide|give|offer|explain|share|comment|do\ that)\b
    | \bwe{_CANNOT}\ (?:answer|(?:find|locate)\ {_FACTS})\b
    | ^(?:unable\ to|cannot|could{_NOT})\ (?:answer|find|determine)\b
    | (?:^|\bthere(?:'s|\ is|\ are|\ was)\ )(?:no|not\ enough|insufficient|n't\ (?:enough
        |any))\ (?:\w+\ )?
        (?:information|mention|details)\ (?:about|on|in|to|of|for|regarding|available|provided
        |given)\b
    | \bthere\ isn't\ (?:enough|any)\ (?:\w+\ )?(?:information|mention)\b
    | ^no\ (?:\w+\ )?(?:information|answer|results?|match(?:es)?|{_SOURCE})
        (?:\W*$|(?:\ (?:was|were|is|could\ be))?\ (?:found|available|provided)\b)
    | \b(?:not|isn't|aren't)\ (?:\w+ly\ )?(?:covered|mentioned|stated|specified|found|provided
        |available
        |addressed|included|given|present|discussed)\ (?:in|by|within)\ (?:the|these|my
        |our)\ (?:\w+\ )?
        {_SOURCE}\b
    | \b(?:question|answer|this|that|it)\ (?:cannot|can't|could{_NOT})\ be\ answered\b
    | \b(?:(?:cannot|can't)\ be\ (?:determined|found)|(?:not\ |im)possible\ to\ (?:answer|determine
        |say))\b
        [^.]{{0,80}}\b(?:from|in|on|with)\ the\ (?:\w+\ )?{_SOURCE}\b
    | \banswer\ (?:is{_NOT}|was{_NOT})\ (?:in|found|available|present)\b
    | \b(?:outside|beyond)\ (?:of\ )?(?:my\ (?:scope|knowledge)|the\ scope\ of\ (?:my
        |the\ (?:\w+\ )?{_SOURCE}))
    | ^(?:empty\ response|not\ enough\ information|insufficient\ (?:information|context)
        |unanswerable
        |don't\ know)\W*$
    """,
    "es": r"""
      \bno\ (?:tengo|dispongo\ de|cuento\ con|encuentro|encontré|he\ encontrado|hay
        |se\ encontró)\ (?:\w+\ ){0,2}
        (?:informaci[oó]n|datos|respuesta|detalles)\b
    | \bno\ (?:lo\ s[eé]|sé)\b | \bno\ (?:puedo|pude)\ (?:responder|contestar|encontrar|ayudar)
    | \b(?:documentos?|documentación|contexto|textos?|fuentes|información|manual|guía)
        (?:\ [\w']+){0,4}\ no\ (?:mencion|contien|detall|habla|
        inclu|especific|proporcion|indic|dice|cubre)
    | \bno\ (?:aparece|figura|consta|viene|está|se\ encuentra)\b[^.]{0,40}\ en\ (?:\w+\ )
        (?:documenta?[oc]|contexto|textos?\b|información|fuentes|manual|guía)
    | \bno\ se\ (?:menciona|especifica|indica|detalla)n?\b
    | \bno\ me\ consta\b | \bdesconozco\b | \bno\ (?:me\ )?es\ posible\ (?:responder|determinar)
    """,
    "pt": r"""
      \bn[aã]o\ (?:tenho|possuo|encontrei|há|disponho\ de)\ (?:\w+\ ){0,2}(?:informaç|dados
        |resposta)
    | \bn[aã]o\ (?:consta|aparece|está|é\ mencionad|foi\ encontrad)[^.]{0,40}\ n[oa]s?
        \ (?:documenta?[oç]|contexto|textos?\b|informaç|fontes|materia)
    | \bn[aã]o\ sei\b | \bn[aã]o\ (?:posso|consigo|consegui|foi\ possível)\ (?:responder|encontrar
        |ajudar)
    | \b(?:documentos?|documentação|contexto|textos?)(?:\ [\w']+){0,4}\ n[aã]o\ (?:mencion
        |cont[éê]m|inclu|
        especific|fornec|inform|diz|abord)
    """,
    "fr": r"""
      \bje\ ne\ (?:le\ )?sais\ pas\b | \bje\ ne\ (?:peux\ pas
        |suis\ pas\ en\ mesure\ de)\ (?:vous\ |y\ )?(?:répondre|
        aider|trouver)
    | \bje\ n(?:'ai|e\ dispose|e\ trouve)\ (?:\w+ment\ )?(?:pas|aucune)\ [\w\ ']{0,25}
        (?:information|réponse)
    | \b(?:documents?|documentation|contexte|textes?|sources)(?:\ [\w']+){0,4}\ n(?:e\ |')
        (?:mentionn
        |contien|
        précis|indiqu|fourni|di[st]|couvr|abord)\w*\ (?:pas|aucun|rien)
    | \b(?:ne\ figure|n'appara[iî]t|n'est)\ pas\ (?:\w+\ )?dans\ l\w+\ (?:document|contexte|texte
        |sources)
    | ^aucune\ information\b | \bil\ n'y\ a\ (?:pas\ d'|aucune\ )information
    """,
    "de": r"""
      \b(?:ich|mir|uns|dokument\w*|kontext|text\w*|quellen|unterlagen|dazu|hierzu
        |darüber)\b[^.]{0,60}
        \bkeine\ (?:\w+\ )?(?:informationen?|angaben?|antwort)\b
    | \bkeine\ (?:\w+\ )?(?:informationen?|angaben)\b[^.]{0,50}\b(?:gefunden|finden|vor\b|enthalten)
    | \b(?:ich\ wei(?:ß|ss)|wei(?:ß|ss)\ ich)\ (?:\w+\ ){0,2}nicht\b
    | \b(?:ich\ k[ao]nn\w*|k[ao]nn\w*\ ich)\b[^.]{0,60}\bnicht\ (?:beantworten|(?:weiter)?helfen
        |sagen|finden)
    | \b(?:dokument\w*|kontext|unterlagen)\ (?:\w+\ )?nicht\ (?:erwähnt|hervor|enthalten|angegeben
        |genannt)
    """,
    "it": r"""
      \bnon\ (?:ho|dispongo\ di|trovo|ci\ sono)\ (?:\w+\ ){0,2}(?:informazion|dati\b|risposta)
    | \bnon\ (?:è|viene|sono|compare|risulta)\ (?:\w+\ )?ne[il]\w*\ (?:document|contesto|test[oi])
    | \bnon\ (?:lo\ )?so\b | \bnon\ (?:posso|sono\ in\ grado\ di|riesco\ a)\ (?:rispondere|trovare
        |aiutar)
    | \b(?:document[oi]|documentazione|contesto|test[oi])(?:\ [\w']+){0,4}\ non\ (?:menzion|cont
        (?:ien
        |eng)|
        specific|fornisc|indic|dic|riport)
    """,
    "nl": r"""
      \b(?:ik\ weet\ (?:het|dat)|weet\ ik)\ (?:\w+\ )?niet\b
    | \b(?:ik|documenten|context|tekst)\b[^.]{0,50}\bgeen\ (?:\w+\ )?(?:informatie|antwoord)\b
    | \b(?:ik\ kan|kan\ ik)\b[^.]{0,50}\bniet\ (?:beantwoorden|vinden|helpen)
    """,
    "id": r"""
      \bsaya\ tidak\ (?:tahu|(?:memiliki|punya|menemukan)\ (?:\w+\ )?(?:informasi|jawaban)
        |(?:dapat|bisa)\ (?:menjawab|menemukan|membantu))
    | \btidak\ (?:ada|ditemukan)\ informasi\b | \binformasi\ (?:\w+\ )?tidak\ (?:tersedia|ditemukan)
    | \b(?:dokumen|konteks)\ (?:\w+\ ){0,2}tidak\ (?:menyebut|memuat|berisi|mencakup|menjelaskan)
    """,
    "tr": r"""
      \bbilmiyorum\b | \bbilgi(?:m|ye)?\ (?:yok|bulunma|bulama|bulunama|sahip\ değil|yer\ alm[aı])
    | \b(?:cevap\ vere|yanıt\ vere|yanıtlaya|cevaplaya|yardımcı\ ola)m
    """,
}

OTHER_SCRIPTS = {
    "ru": r"""
      \bя\ не\ знаю | ^не\ знаю | \bне\ (?:могу|смогл?а?|удалось)\ (?:\w+\ )?(?:ответить|найти
        |помочь)
    | \b(?:нет|недостаточно|не\ содерж\w+|не\ наш[её]?ла?|не\ располагаю
        |не\ найден\w*)\ (?:\w+\ ){0,2}
        (?:информаци|сведений|данных|ответа)
    | \bинформаци\w\ [^.]{0,50}(?:отсутствует|не\ найден|нет\b)
    | \b(?:документ|контекст|текст|материал|источник)\w*
        \ (?:\w+\ )?не\ (?:указ|упомина|говорится|сказано)
    """,
    "zh": r"""
      [无無]法(?:\w{0,14}回答|(?:找到|提供|确定|確定)\w{0,12}(?:信息|資訊|资料|資料|答案))
        | 我也?不(?:知道|清楚)
    | (?:[没沒]有|未能?|找不到)(?:找到)?\w{0,14}(?:相[关關]的?|足[够夠]的?|[这這]方面的)(?:信息
        |資訊|资料|資料|内容)
    | 我[们們]?(?:目前|暂时)?[无無]法(?:确[定认]|確[定認]|判[断斷]|得知|找到|提供)
    | (?:文[档檔件]|[资資]料|手[册冊]|上下文|信息|知识库)[中里裡]?[并並]?(?:[没沒]有|未|不)
        (?:提[到及供]|[说說]明|涵[盖蓋]|包含)
    """,
    "ja": r"""
      (?:わかり|分かり|お答えでき|回答でき|答えられ|(?:お答えする|答える|回答する)こと[がは]でき)
        (?:ません|かねます)
    | (?:情報|記載|記述|言及)[はがも]?(?:ありません|ございません|見つかりません|見当たりません
        |含まれていません|されていません)
    | 情報を?(?:持っていません|持ち合わせて)
    """,
    "ko": r"""
      모르겠 | 모릅니다 | (?:답변|대답|답)(?:을|해)?\ ?(?:할|드릴)\ 수\ 없
        | 답변\w*\ (?:드리기\ )?어렵 | 알\ 수\ 없습니다
    | (?:정보|내용)[가는를이은을]?\ (?:없|찾을\ 수\ 없|찾지\ 못|포함되어\ 있지\ 않
        |가지고\ 있지\ 않) | 언급되어\ 있지\ 않
    """,
    "ar": r"""
      لا\ [أا]ع(?:رف|لم) | لا\ (?:[أا]ستطيع|يمكنني)\ (?:ال[إا]جابة|العثور|المساعدة|مساعدت)
    | (?:ليس\w?\ لدي\w*|لا\ (?:[أا]ملك|توجد|تتوفر|[يت]حتوي)|لم\ [أا](?:جد|عثر))[^.]{0,40}(?:معلومات
        |[إا]جابة)
    | لا\ [يت]ذكر\ (?:المستند|الوث|السياق|النص)
    """,
    "hi": r"""
      मुझे\ [^।]{0,30}(?:नहीं\ पता|पता\ नहीं|नहीं\ मालूम) | जानकारी\ (?:\S+\ )?नहीं
        | मैं\ नहीं\ जानत
    | (?:उत्तर|जवाब)\ नहीं\ दे\ सकत | उल्लेख\ नहीं
    """,
}
LANGUAGES = {*LATIN, *OTHER_SCRIPTS}


_FLAGS = re.IGNORECASE | re.VERBOSE
_BUT = re.compile(
    r"""[,;]\s*(?:but|however|though|although|aber|jedoch|pero|mais|mas|ma|maar|но|tetapi|لكن
        |लेकिन)\b
    ,?\s* | [，；]但是?""",
    _FLAGS,
)
_CONCEDES = re.compile(r"(?:while|although|though|even\ though)\ ([^,]+),\ (.+)", _FLAGS)


@cache
def _pattern(*, is_ascii: bool) -> re.Pattern[str]:
    """Those of other scripts are slow to compile and to try, and cannot match plain letters."""
    languages = LATIN | ({} if is_ascii else OTHER_SCRIPTS)
    return re.compile("|".join(languages.values()), _FLAGS)


_DENIAL = re.compile(SIGN, _FLAGS)
_NEGATION = re.compile(
    r"""n't | \bn' | \b(?:no|not|non|none|nothing|cannot|unable|unknown|unclear|lacks?|outside
    |beyond|silent|sorry|ne|nicht|kein\w*|n[aã]o|nada|ning[uú]n\w*|aucun\w*|niet|geen|nie|tidak
    |yok)\b | [^\W\x00-\u024f]{2}""",
    _FLAGS,
)


@lru_cache(maxsize=1024)
def is_refusal(statement: str, own: Sequence[str] = ()) -> bool:
    """`own` are the suite's phrases, which are found whatever their capitals and punctuation."""
    text = unicodedata.normalize("NFC", statement).replace("’", "'")
    if (not text.isascii() or _DENIAL.search(text)) and _pattern(is_ascii=text.isascii()).search(
        text
    ):
        return True
    return any(holds(text, phrase) for phrase in own)


def may_refuse(statement: str) -> bool:
    """Whether it has a word that a refusal might hang on. In another script, any word might."""
    return bool(_NEGATION.search(statement.replace("’", "'")))


def clauses(sentence: str, own: Sequence[str] = ()) -> list[str]:
    """ "The handbook does not say, but parking is free" both declines and claims."""
    if not is_refusal(sentence, own):
        return [sentence]
    conceded = _CONCEDES.fullmatch(sentence)
    parts = list(conceded.groups()) if conceded else _BUT.split(sentence)
    return parts if any(is_refusal(part, own) for part in parts) else [sentence]

"""Recognising that an answer declines to answer, in English and Chinese."""

import re

from eval_pipeline.text.sentences import sentences

REFUSAL = "The documents do not cover that."

_SOURCE = (
    r"(?:documents?|documentation|docs|handbook|manual|guide|context|passages?|sources?|texts?"
    r"|pages?|excerpts?|materials?|information|knowledge base)"
)
_NOT = r"(?:\s+not|n['’]t)"
# The subject has to be the speaker or its sources: "The warranty does not cover theft" answers.
_REFUSAL = re.compile(
    rf"""
      \b{_SOURCE}(?:\s+(?:provided|given|above|available|I\s+have))?\s+(?:do|does|did){_NOT}\s+
        (?:\w+ly\s+)?(?:cover|say|mention|contain|specify|provide|include|state|address|answer)\b
    | \bI\s+do{_NOT}\s+(?:know|have\s+(?:\w+\s+){{0,2}}(?:information|details|answer))\b
    | \bI(?:\s+cannot|\s+can['’]t|\s+can\s+not|\s+could{_NOT}
         |(?:\s+am|['’]m)\s+(?:unable|not\s+able)\s+to)
        \s+(?:answer|find|say|tell|determine|help)\b
    | ^unable\s+to\s+answer\b
    | \b(?:no|not\s+enough|insufficient)\s+(?:relevant\s+)?information\s+(?:about|on|in|to)\b
    | \bnot\s+(?:covered|mentioned|stated|specified|found)\s+(?:in|by)
        \s+the\s+(?:\w+\s+)?{_SOURCE}\b
    | 无法回答 | 我不知道 | 没有相关信息
    | (?:文档|资料|手册|上下文)中?并?(?:没有|未)(?:提到|提及|说明|涵盖|包含)
    """,
    re.IGNORECASE | re.VERBOSE,
)
_APOLOGY = re.compile(r"(?:(?:I['’]m |I am )?sorry|I apologi[sz]e|抱歉|对不起)\W*", re.IGNORECASE)
_BUT = re.compile(r"[,;]\s*(?:but|however|though|although)\b,?\s*|[，；]但是?", re.IGNORECASE)


def statements(answer: str) -> list[str]:
    """The answer's sentences without apologies, and a refusal apart from what is said beside it.

    "The handbook does not say, but parking is free" both declines and claims.
    """
    parts = (
        part
        for sentence in sentences(answer)
        for part in (_BUT.split(sentence) if is_refusal(sentence) else [sentence])
    )
    return [part for part in parts if part and not _APOLOGY.fullmatch(part)]


def is_refusal(statement: str) -> bool:
    return bool(_REFUSAL.search(statement))


def abstains(answer: str) -> bool:
    """Whether the answer opens by declining. One that answers and then admits a gap does not."""
    said = statements(answer)
    return not said or is_refusal(said[0])

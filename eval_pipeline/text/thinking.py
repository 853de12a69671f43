"""The reasoning that a model writes beside its answer."""

import re

_NAMES = "think|thinking|thought|thoughts|reasoning|reflection|scratchpad"
_MARK = re.compile(r"[<◁]|THINK\]")
_TAG = re.compile(
    rf"""(?<!`)(?:
      (?P<opens> <(?:\w+:)?(?:{_NAMES})(?:\ [^<>]{{0,80}})?> | \[THINK\] | ◁think▷
        | <\|begin_of_thought\|> | <\|channel\|>analysis<\|message\|> )
    | </(?:\w+:)?(?:{_NAMES})> | \[/THINK\] | ◁/think▷ | <\|end_of_thought\|>
    | <\|channel\|>final<\|message\|>
    )(?!`)""",
    re.IGNORECASE | re.VERBOSE,
)


def without_thinking(answer: str) -> str:
    """Some servers leave out the opening tag, and an answer that was cut off has no closing one."""
    if not _MARK.search(answer):
        return answer
    kept, at, opened = "", 0, None
    for tag in _TAG.finditer(answer):
        if tag["opens"]:
            opened = opened or tag
        elif opened:
            kept, at, opened = kept + answer[at : opened.start()], tag.end(), None
        elif not kept.strip():
            at = tag.end()
    rest = answer[at:]
    if opened and not (before := answer[at : opened.start()]).rpartition("\n")[2].strip():
        rest = before  # In the middle of a line, a lone tag is only being talked about.
    return answer if rest == answer else (kept + rest).strip()

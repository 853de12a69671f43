"""The words that are searched for."""

import re

LONGEST = 30
COMMON = {"a", "an", "the", "is", "are", "of", "to", "in", "and", "what", "how", "do", "i"}


def terms(text: str) -> list[str]:
    found = re.findall(r"\w+", text.lower())
    return [word[:LONGEST] for word in found if word not in COMMON]

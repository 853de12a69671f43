"""Numbers in digits, English words and Chinese characters, brought to one spelling."""

import unicodedata

import regex

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen""".split()  # noqa: SIM905
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_WORDS = {word: at for at, word in enumerate(_SMALL)} | {
    word: at * 10 for at, word in enumerate(_TENS, 2)
}
_HAN_DIGITS = {digit: at for at, digit in enumerate("零一二三四五六七八九")} | {"两": 2}
_SCALES = {
    "hundred": 100,
    "thousand": 10**3,
    "million": 10**6,
    "billion": 10**9,
    "trillion": 10**12,
    "十": 10,
    "百": 100,
    "千": 10**3,
    "万": 10**4,
    "亿": 10**8,
}
_SCALE = r"(?:\ (?:hundred|thousand|[mb]illion|trillion)\b|\ ?[百千万亿]){0,2}"

# "One" and "一" are as often a pronoun or an article, so alone they count only before a unit.
PATTERN = rf"""(?i:
      \d{{1,30}} (?:,\d{{3}}(?!\d)){{0,10}} (?:[.:]\d{{1,30}}|,\d{{1,2}}(?![\d,])){{0,5}}
        (?:(?:st|nd|rd|th|s)\b)? {_SCALE}
    | \b(?: (?:{"|".join(_TENS)})(?:[-\ ](?:{"|".join(_SMALL[1:10])}))? | {"|".join(_SMALL[2:])}
        | zero | one(?=[-\ ](?:minute|hour|day|week|month|year|hundred|thousand|[mb]illion))
        )\b {_SCALE}
    | (?:[二两三四五六七八九十]|一(?=[十百千万亿年天周]))[零一二两三四五六七八九十百千万亿]{{0,15}}
)"""
"""To be compiled with `regex.VERBOSE`."""

_PART = regex.compile(r"[\d.:,]+|[a-z]+|\p{Han}")
_THOUSANDS = regex.compile(r",(?=\d{3})")


def value(written: str) -> str:
    """`1,200`, `1200.0`, `twelve hundred` and `一千二百` are all `1200`; `09:00` is `9`."""
    plain = "".join(str(unicodedata.decimal(each, each)) for each in written.lower())
    total = group = last = 0.0
    for part in _PART.findall(_THOUSANDS.sub("", plain).replace(",", ".")):
        if part[0].isdecimal():
            digits = part.removesuffix(":00")
            if ":" in digits or digits.count(".") > 1 or len(digits) > 15:
                return str(digits.lstrip("0"))
            last = float(digits)
        elif part in _WORDS:
            last += _WORDS[part]
        elif part in _HAN_DIGITS:
            last = last * 10 + _HAN_DIGITS[part]
        elif _SCALES.get(part, 0) >= 10**4 or part == "thousand":
            total, group, last = total + (group + last) * _SCALES[part], 0, 0
        elif part in _SCALES:
            group, last = group + (last or 1) * _SCALES[part], 0
    return f"{total + group + last:.15g}"

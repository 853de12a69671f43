"""What every judge returns."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

ClaimVerdict = Literal["supported", "contradicted", "not_stated"]


class Claim(NamedTuple):
    text: str
    verdict: ClaimVerdict
    quote: str | None = None
    """The context's own words that support or contradict it."""
    reason: str | None = None
    """Why it is not supported, in a few words."""


def supported_share(claims: Sequence[Claim]) -> float:
    return sum(claim.verdict == "supported" for claim in claims) / len(claims)


def unsupported(claims: Sequence[Claim]) -> str | None:
    """The first few claims that are not supported, in words."""
    found = [claim for claim in claims if claim.verdict != "supported"]
    return "; ".join(f'{c.verdict.replace("_", " ")}: "{c.text}"' for c in found[:3]) or None

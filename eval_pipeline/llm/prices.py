"""What tokens cost: the suite's own prices, else those bundled with the genai-prices package."""

import json
from collections.abc import Mapping
from contextlib import suppress

from eval_pipeline.llm.options import ModelOptions, Price
from eval_pipeline.llm.provider import Prompt, Usage

BATCH_SHARE = 0.5
"""Anthropic charges half for a request in a batch."""
BYTES_PER_TOKEN = 3.5
"""For estimates. English has about 4, and Chinese about 3."""


def cost(
    usage: Usage, options: ModelOptions, endpoint: str, prices: Mapping[str, Price]
) -> float | None:
    """None, and never 0, for a model whose price is not known."""
    if price := prices.get(options.model) or prices.get(options.name):
        return (usage.input_tokens * price.input + usage.output_tokens * price.output) / 1e6
    import genai_prices

    tokens = genai_prices.Usage(**usage._asdict())
    with suppress(LookupError):
        found = genai_prices.calc_price(tokens, options.name, provider_api_url=endpoint)
        return float(found.total_price)
    with suppress(LookupError):  # An endpoint that is not known may be a gateway to the maker.
        found = genai_prices.calc_price(tokens, options.name, provider_id=options.provider)
        return float(found.total_price)
    return None


def likely_usage(prompt: Prompt, max_tokens: int | None) -> Usage:
    sent = (
        prompt.text + (prompt.system or "") + (json.dumps(prompt.schema) if prompt.schema else "")
    )
    output = prompt.likely_output_tokens
    return Usage(round(len(sent.encode()) / BYTES_PER_TOKEN), min(output, max_tokens or output))

"""Model prices, from the data that ships with genai-prices."""

from functools import lru_cache

lazy import genai_prices

from ..domain.usage import Usage


def price(model: str, usage: Usage, /, url: str | None = None) -> float | None:
    """The price at the provider behind `url`, else at the model's maker, else `None`."""
    if (found := _find(model, url)) is None:
        return None
    return _calculate(usage, *found)


@lru_cache(maxsize=1024)
def _find(model: str, url: str | None) -> tuple[str, str | None] | None:
    for candidate in ((model, url), (model, None), (model.rpartition("/")[2], None)):
        try:
            if _calculate(Usage(input_tokens=1000, output_tokens=1000), *candidate) > 0:
                return candidate
        except LookupError:
            continue
    return None


def _calculate(usage: Usage, model: str, url: str | None) -> float:
    cached = min(usage.cached_tokens, usage.input_tokens)
    tokens = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        cache_read_tokens=cached,
        cache_write_tokens=min(usage.cache_write_tokens, usage.input_tokens - cached),
        output_tokens=usage.output_tokens,
    )
    return float(genai_prices.calc_price(tokens, model, provider_api_url=url).total_price)

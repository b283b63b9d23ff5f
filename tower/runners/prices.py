"""Turns tokens into dollars, and keeps the running total of one run."""

from dataclasses import dataclass

from tower.factory.model import Rate
from tower.runners.interface import Prices, Spent


@dataclass(frozen=True)
class Usage:
    """The tokens of one request. The four counts do not overlap."""

    fresh: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0

    @classmethod
    def of_prompt(cls, prompt: int, *, cache_read: int, cache_write: int = 0, output: int) -> "Usage":
        """From a service whose count of the prompt includes what was cached."""
        return cls(max(prompt - cache_read - cache_write, 0), cache_read, cache_write, output)

    @property
    def tokens(self) -> int:
        return self.fresh + self.cache_read + self.cache_write + self.output


def warm() -> None:
    """Load the price library, which takes half a second, so that no run's first report waits for it."""
    _listed_price("gpt-4.1", Usage(fresh=1))


def price(prices: Prices, model: str, usage: Usage) -> float | None:
    """Dollars for one request, or `None` when nothing says what the model costs."""
    model = model or prices.model or ""
    if rate := prices.rates.get(model):
        return _rated_price(rate, usage)
    return _listed_price(model, usage) if model else None


def _rated_price(rate: Rate, usage: Usage) -> float:
    read = rate.input_usd if rate.cache_read_usd is None else rate.cache_read_usd
    write = rate.input_usd if rate.cache_write_usd is None else rate.cache_write_usd
    cached = usage.cache_read * read + usage.cache_write * write
    return (usage.fresh * rate.input_usd + cached + usage.output * rate.output_usd) / 1e6


def _listed_price(model: str, usage: Usage) -> float | None:
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=usage.tokens - usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        output_tokens=usage.output,
    )
    try:
        # The library lists some models with no prices, which is not to say that they are free.
        return float(genai_prices.calc_price(counts, model).total_price) or None
    except (LookupError, ValueError):
        return None


class Meter:
    """Adds up a run's requests. A request that is reported again counts once, at its largest."""

    def __init__(self, prices: Prices) -> None:
        self._prices = prices
        self._requests: dict[str, tuple[int, float]] = {}
        self._usd: float | None = None
        self._tokens = 0

    def record(self, request: str, model: str, usage: Usage, usd: float | None = None) -> list[Spent]:
        """The new total, if this changes it. `usd` is the CLI's own price for the request."""
        tokens_before, usd_before = self._requests.get(request, (0, 0.0))
        if usage.tokens <= tokens_before:
            return []
        usd = usd or price(self._prices, model, usage)
        self._requests[request] = (usage.tokens, usd or 0.0)
        self._tokens += usage.tokens - tokens_before
        if usd is not None:
            self._usd = (self._usd or 0.0) + usd - usd_before
        return [Spent(self._usd, self._tokens, estimated=True)]

    def settle(self, by_model: dict[str, Usage], usd: float | None = None) -> list[Spent]:
        """Take the CLI's own account of the run, unless it leaves out requests that were seen."""
        tokens = sum(usage.tokens for usage in by_model.values())
        if tokens < self._tokens or not (tokens or usd):
            return []
        if usd:
            self._usd = usd
        elif tokens > self._tokens:
            self._usd = self._estimate(by_model, tokens)
        self._tokens = tokens
        return [Spent(self._usd, tokens, estimated=not usd)]

    def _estimate(self, by_model: dict[str, Usage], tokens: int) -> float | None:
        """Price totals as so many average requests: one huge request would pay the long-context rate."""
        parts = max(round(len(self._requests) * tokens / self._tokens), 1) if self._tokens else 1
        known = []
        for model, usage in by_model.items():
            counts = (usage.fresh, usage.cache_read, usage.cache_write, usage.output)
            share = Usage(*(-(-count // parts) for count in counts))
            if share.tokens and (usd := price(self._prices, model, share)) is not None:
                known.append(usd * usage.tokens / share.tokens)
        return max(sum(known), self._usd or 0.0) if known else self._usd

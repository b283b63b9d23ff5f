"""Turns tokens into dollars, and keeps the running total of one run."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

from tower.factory.model import Rate
from tower.runners.interface import Prices, Spent

_VERSIONED = re.compile(r"(claude-[a-z]+-|gpt-|gemini-)([1-9])(?:[.-](\d))?((?:-[a-z]+)*)(?:-\d{8})?")
_DATE = re.compile(r"[-@](?:\d{4}-?\d\d-?\d\d|latest)$")


@dataclass(frozen=True)
class Usage:
    """The tokens of one request. The four counts do not overlap."""

    fresh: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0

    @classmethod
    def of_prompt(cls, prompt: int, cache_read: int, cache_write: int, output: int) -> "Usage":
        """Build usage from a service whose prompt count includes cached tokens."""
        return cls(max(prompt - cache_read - cache_write, 0), cache_read, cache_write, output)

    @property
    def tokens(self) -> int:
        return self.fresh + self.cache_read + self.cache_write + self.output


def warm() -> None:
    """Load the price library, which takes half a second, so that no run's first report waits for it."""
    _listed_price("gpt-4.1", Usage(fresh=1))


def price(prices: Prices, model: str, usage: Usage) -> float | None:
    """Return the dollars for one request, or `None` if the model's price is unknown."""
    model = model or prices.model or ""
    if rate := prices.rates.get(model) or prices.rates.get(_DATE.sub("", model)):
        return _rated_price(rate, usage)
    listed = _listed_as(model) if model else None
    return _listed_price(listed, usage) if listed else None


def _rated_price(rate: Rate, usage: Usage) -> float:
    read = rate.input_usd if rate.cache_read_usd is None else rate.cache_read_usd
    write = rate.input_usd if rate.cache_write_usd is None else rate.cache_write_usd
    cached = usage.cache_read * read + usage.cache_write * write
    return (usage.fresh * rate.input_usd + cached + usage.output * rate.output_usd) / 1e6


@lru_cache(maxsize=256)
def _listed_as(model: str) -> str | None:
    """Find the model's name in the price library, or else its predecessor's, so that a new model still uses fuel."""
    return next((name for name in _lineage(model) if _listed_price(name, Usage(1, output=1))), None)


def _lineage(model: str) -> Iterator[str]:
    """List the model, then its earlier versions: claude-opus-5-6, claude-opus-5-5, ... claude-opus-4."""
    yield model
    if version := _VERSIONED.fullmatch(model):
        family, major, minor, variant = version[1], int(version[2]), int(version[3] or 0), version[4]
        point = "-" if family.startswith("claude") else "."
        for tenths in range(major * 10 + minor - 1, (major - 1) * 10 - 1, -1):
            yield family + f"{tenths // 10}{point}{tenths % 10}".removesuffix(f"{point}0") + variant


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
    """Adds up a run's requests. Reports may come from several files, so their order does not matter."""

    def __init__(self, prices: Prices) -> None:
        self._prices = prices
        self._requests: dict[str, tuple[int, float]] = {}
        self._counted = Spent(None, 0, estimated=True)
        self._settled = self._counted
        self._last_priced: str | None = None

    def record(self, request: str, model: str, usage: Usage, usd: float | None = None) -> list[Spent]:
        """Count a request once, at the largest that was reported. `usd` is the CLI's own price for it."""
        tokens_before, usd_before = self._requests.get(request, (0, 0.0))
        if usage.tokens <= tokens_before:
            return []
        usd = usd or self._price(model, usage)
        self._requests[request] = (usage.tokens, usd or usd_before)
        total = (
            self._counted.usd
            if usd is None
            else (self._counted.usd or 0.0) + (usd or usd_before) - usd_before
        )
        self._counted = Spent(
            total, (self._counted.tokens or 0) + usage.tokens - tokens_before, estimated=True
        )
        return [self._total()]

    def settle(self, by_model: Mapping[str, Usage], usd: float | None = None) -> list[Spent]:
        """Accept the CLI's own totals for the run, unless they omit usage that was seen."""
        tokens = sum(usage.tokens for usage in by_model.values())
        if not (tokens or usd):
            return []
        self._settled = Spent(usd or self._estimate(by_model), tokens, estimated=not usd)
        return [self._total()]

    def _price(self, model: str, usage: Usage) -> float | None:
        """Price a request.

        A model with no price costs what the last one did, so that a known total stays known.
        """
        if (usd := price(self._prices, model, usage)) is not None:
            self._last_priced = model
            return usd
        return None if self._last_priced is None else price(self._prices, self._last_priced, usage)

    def _total(self) -> Spent:
        counted, settled = self._counted, self._settled
        missed = (settled.tokens or 0) - (counted.tokens or 0)
        if missed >= 0 and not settled.estimated:
            return settled
        if missed <= 0:
            return counted
        known = [usd for usd in (counted.usd, settled.usd) if usd is not None]
        return Spent(max(known, default=None), settled.tokens, estimated=True)

    def _estimate(self, by_model: Mapping[str, Usage]) -> float | None:
        known = [usd for model, usage in by_model.items() if (usd := self._in_bulk(model, usage)) is not None]
        return sum(known) if known else None

    def _in_bulk(self, model: str, usage: Usage) -> float | None:
        """Price each kind of token at its plain rate: a run's total is not one long context."""
        total = 0.0
        for kind, tokens in vars(usage).items():
            each = price(self._prices, model, Usage(**{kind: 1}))
            if each is None and kind == "fresh":
                return None
            total += (each or 0.0) * tokens
        return total

"""Turns tokens into dollars, and keeps the running total of one run."""

import re
import time
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from tower.factory.model import Rate
from tower.runners.interface import Prices, Spent

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

_VERSIONED = re.compile(r"(claude-[a-z]+-|gpt-|gemini-)([1-9])(?:[.-](\d))?((?:-[a-z]+)*)(?:-\d{8})?")
_FAST = {"speed": "fast", "service_tier": "priority"}
_DATE = re.compile(r"[-@](?:\d{4}-?\d\d-?\d\d|latest)$")
_WRAPPED = re.compile(
    r"(?:.*/)?(?:(?:[a-z-]+\.)?(?:anthropic|openai)\.(.+?)(?:-v\d+(?::\w+)*)?|(.+?))(?:\[\w+\])?"
)
"""A model's name inside a gateway's path, Bedrock's region and version, or Claude Code's `[1m]`."""


@dataclass(slots=True)
class Usage:
    """The tokens of one request. The first four counts do not overlap.

    It is not frozen, since that takes four times as long to make, and a stream has one for each reply.
    """

    fresh: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    _: KW_ONLY
    cache_write_1h: int = 0
    """The part of `cache_write` that is kept for an hour, which costs more."""
    fast: bool = False
    """The request was served in Anthropic's fast mode, or at OpenAI's priority tier."""

    @classmethod
    def of_prompt(cls, prompt: int, cache_read: int, cache_write: int, output: int) -> "Usage":
        """Build usage from a service whose prompt count includes cached tokens."""
        return cls(max(prompt - cache_read - cache_write, 0), cache_read, cache_write, output)

    @property
    def prompt(self) -> int:
        return self.fresh + self.cache_read + self.cache_write

    @property
    def tokens(self) -> int:
        return self.fresh + self.cache_read + self.cache_write + self.output


@dataclass(frozen=True)
class _Tariff:
    """Dollars for a million tokens of each kind."""

    fresh: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    output: float

    @classmethod
    def of(cls, rate: Rate) -> "_Tariff":
        read = rate.input_usd if rate.cache_read_usd is None else rate.cache_read_usd
        write = rate.input_usd if rate.cache_write_usd is None else rate.cache_write_usd
        return cls(rate.input_usd, read, write, write, rate.output_usd)

    def cost(self, usage: Usage) -> float:
        for_an_hour = usage.cache_write_1h and min(usage.cache_write_1h, usage.cache_write)
        written = (usage.cache_write - for_an_hour) * self.cache_write + for_an_hour * self.cache_write_1h
        read = usage.fresh * self.fresh + usage.cache_read * self.cache_read
        return (read + written + usage.output * self.output) / 1e6


@dataclass(frozen=True)
class _Tiers:
    """A model's tariff for each length of prompt."""

    starts: list[int]
    """The lengths above which the next tariff applies."""
    tariffs: list[_Tariff]
    rated: bool = False
    """They come from the factory's `[rates]`, and not from the price library."""

    def cost(self, usage: Usage) -> float:
        return self.tariffs[bisect_left(self.starts, usage.prompt) if self.starts else 0].cost(usage)


def warm() -> None:
    """Load the price library, which takes half a second, so that no run's first report waits for it."""
    _listed_as("gpt-4.1")


def price(prices: Prices, model: str, usage: Usage, *, in_bulk: bool = False) -> float | None:
    """Return the dollars for one request, or `None` if the model's price is unknown.

    `in_bulk` prices the total of many requests, which is not one long context.
    """
    if (tiers := _tiers(prices, model, usage.fast, time.time() // 60)) is None:
        return None
    return tiers.tariffs[0].cost(usage) if in_bulk else tiers.cost(usage)


def _tiers(prices: Prices, model: str, fast: bool, minute: float) -> _Tiers | None:
    """Find a model's prices. They hold for one minute, since some depend on the date or the time of day."""
    if rate := _rate(prices, model):
        return _Tiers([], [_Tariff.of(rate)], rated=True)
    listed = _listed_as(model or prices.model or "")
    return None if listed is None else _listed_tiers(listed, fast, minute)


def _rate(prices: Prices, model: str) -> Rate | None:
    """Find the factory's rate for a model, by the closest of its names."""
    if not prices.rates:
        return None
    model = model or prices.model or ""
    for name in (model, _DATE.sub("", model), _plain(model), _DATE.sub("", _plain(model))):
        if name in prices.rates:
            return prices.rates[name]
    # A reply may give the plain name of the model that was asked for by a longer one.
    asked = prices.model or model
    same = _DATE.sub("", _plain(asked)) == _DATE.sub("", _plain(model))
    return _rate(prices, asked) if same and asked != model else None


def _plain(model: str) -> str:
    wrapped = _WRAPPED.fullmatch(model)
    return wrapped[1] or wrapped[2] if wrapped else model


@lru_cache(maxsize=256)
def _listed_as(model: str) -> str | None:
    """Find the model's name in the price library, or else its predecessor's, so that a new model still uses fuel."""
    for name in (*_lineage(_plain(model)), model):
        # The library lists some models with no prices, which is not to say that they are free.
        with suppress(LookupError, ValueError):
            if _calculate(name, Usage(1, output=1)).total_price:
                return name
    return None


def _lineage(model: str) -> Iterator[str]:
    """List the model, then its earlier versions: claude-opus-5-6, claude-opus-5-5, ... claude-opus-4."""
    yield model
    if version := _VERSIONED.fullmatch(model):
        family, major, minor, variant = version[1], int(version[2]), int(version[3] or 0), version[4]
        point = "-" if family.startswith("claude") else "."
        for tenths in range(major * 10 + minor - 1, (major - 1) * 10 - 1, -1):
            yield family + f"{tenths // 10}{point}{tenths % 10}".removesuffix(f"{point}0") + variant


@lru_cache(maxsize=256)
def _listed_tiers(model: str, fast: bool, minute: float) -> _Tiers:
    """Work out a model's tiers from the price library.

    The library takes far longer to price a request than a tariff does, so it prices only samples.
    """
    listed = vars(_calculate(model, Usage(fast=fast)).model_price).values()
    starts = sorted({tier.start for each in listed for tier in getattr(each, "tiers", ())})
    return _Tiers(starts, [_sampled_tariff(model, fast, start + 1) for start in (0, *starts)])


def _sampled_tariff(model: str, fast: bool, prompt: int) -> _Tariff:
    samples = (
        Usage(fresh=prompt),
        Usage(cache_read=prompt),
        Usage(cache_write=prompt),
        Usage(cache_write=prompt, cache_write_1h=prompt),
        Usage(fresh=prompt, output=prompt),
    )
    priced = [_calculate(model, replace(sample, fast=fast)) for sample in samples]
    dollars = (*(each.input_price for each in priced[:-1]), priced[-1].output_price)
    return _Tariff(*(float(usd * 1_000_000 / prompt) for usd in dollars))


def _calculate(model: str, usage: Usage) -> "PriceCalculation":
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=usage.prompt,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        cache_write_1h_tokens=usage.cache_write_1h,
        output_tokens=usage.output,
    )
    return genai_prices.calc_price(counts, model, price_context=_FAST if usage.fast else None)


class Meter:
    """Adds up a run's requests. Reports may come from several files, so their order does not matter."""

    def __init__(self, prices: Prices) -> None:
        self._prices = prices
        self._tiers = lru_cache(maxsize=16)(partial(_tiers, prices))
        self._requests: dict[str, tuple[int, float]] = {}
        self._usd: float | None = None
        self._tokens = 0
        self._settled: Spent | None = None
        """The CLI's own totals, once it has given them."""
        self._final = False
        """Whether the settled dollars are better than the counted ones, provided that they cover every token."""
        self._rated = False
        """Whether `[rates]` priced any request, so that the CLI's own dollars for the run are wrong."""
        self._last_priced: str | None = None

    def record(self, request: str, model: str, usage: Usage, usd: float | None = None) -> list[Spent]:
        """Count a request once, at the largest that was reported.

        `usd` is the CLI's own price for it, which stands unless `[rates]` has the model.
        """
        tokens_before, usd_before = self._requests.get(request, (0, 0.0))
        if (tokens := usage.tokens) <= tokens_before:
            return []
        usd = self._price(model, usage, usd)
        self._requests[request] = (tokens, usd or usd_before)
        self._tokens += tokens - tokens_before
        if usd is not None:
            self._usd = (self._usd or 0.0) + (usd or usd_before) - usd_before
        return [self._total()]

    def settle(self, by_model: Mapping[str, Usage], usd: float | None = None) -> list[Spent]:
        """Accept the CLI's own totals for the run, unless they omit usage that was seen or `[rates]` applies."""
        tokens = sum(usage.tokens for usage in by_model.values())
        if not (tokens or usd):
            return []
        rated = [_rate(self._prices, model) is not None for model in by_model]
        if self._rated or any(rated):
            usd = None
        self._final = bool(usd) or (any(rated) and all(rated) and "" not in by_model)
        self._settled = Spent(usd or self._estimate(by_model), tokens, estimated=not usd)
        return [self._total()]

    def _price(self, model: str, usage: Usage, own_usd: float | None) -> float | None:
        """Price a request.

        A model with no price costs what the last one did, so that a known total stays known.
        """
        tiers = self._tiers(model, usage.fast, time.time() // 60)
        if tiers and tiers.rated:
            self._rated = True
        elif own_usd:
            return own_usd
        if tiers:
            self._last_priced = model
            return tiers.cost(usage)
        return None if self._last_priced is None else price(self._prices, self._last_priced, usage)

    def _total(self) -> Spent:
        counted, settled = Spent(self._usd, self._tokens, True), self._settled
        if settled is None:
            return counted
        missed = (settled.tokens or 0) - self._tokens
        if missed >= 0 and self._final:
            return settled
        if missed <= 0:
            return counted
        known = [usd for usd in (counted.usd, settled.usd) if usd is not None]
        return Spent(max(known, default=None), settled.tokens, estimated=True)

    def _estimate(self, by_model: Mapping[str, Usage]) -> float | None:
        priced = (price(self._prices, model, usage, in_bulk=True) for model, usage in by_model.items())
        known = [usd for usd in priced if usd is not None]
        return sum(known) if known else None

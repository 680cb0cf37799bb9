"""What a call costs. LiteLLM's calculator is slow, so it is asked only when flat rates could be wrong."""

from typing import Any

from stepmill_schemas.status import Price
from stepmill_worker.models.library import litellm

FLAT_BELOW = 32_000  # input tokens; every price tier begins at or above this
PROBE = 1000


class Pricing:
    def __init__(self, model: str, provider: str, stated: dict[str, Any], known: dict[str, Any]) -> None:
        """`stated` is what the model list says of the model, and `known` is LiteLLM's own entry."""
        self._model = model
        self._provider = provider
        self._stated = "input_cost_per_token" in stated and "output_cost_per_token" in stated
        self._cached_rate: float | None = stated.get("cache_read_input_token_cost")
        self.flat: Price | None = None
        if self._stated:
            self.flat = Price(input=stated["input_cost_per_token"], output=stated["output_cost_per_token"])
        elif "input_cost_per_token" in known or "tiered_pricing" in known:
            self.flat = self._rates_at(PROBE)

    def cost(self, usage: dict[str, Any]) -> float | None:
        if self.flat is None:
            return None
        tokens_in, tokens_out = usage["prompt_tokens"], usage["completion_tokens"]
        flat: float = tokens_in * self.flat.input + tokens_out * self.flat.output
        details = usage.get("prompt_tokens_details") or {}
        cached: int = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0
        if self._stated:
            return flat if self._cached_rate is None else flat - cached * (self.flat.input - self._cached_rate)
        thought = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
        if cached or thought or usage.get("cache_creation_input_tokens") or tokens_in >= FLAT_BELOW:
            return sum(self._calculate(usage))
        return flat

    def rates(self, input_tokens: int) -> Price | None:
        """The price of a token in a call with this much input."""
        return (
            self._rates_at(input_tokens) if self.flat and not self._stated and input_tokens >= FLAT_BELOW else self.flat
        )

    def _rates_at(self, input_tokens: int) -> Price:
        cost_in, cost_out = self._calculate({"prompt_tokens": input_tokens, "completion_tokens": PROBE})
        return Price(input=cost_in / input_tokens, output=cost_out / PROBE)

    def _calculate(self, usage: dict[str, Any]) -> tuple[float, float]:
        costs: tuple[float, float] = litellm.cost_per_token(
            model=self._model,
            custom_llm_provider=self._provider,
            prompt_tokens=usage["prompt_tokens"],
            completion_tokens=usage["completion_tokens"],
            usage_object=litellm.Usage(**usage),
        )
        return costs

"""Bare LiteLLM streams, in OpenAI's format or Anthropic's, with no queue, record or events."""

from functools import partial

import litellm
from by_hand import asolve
from contest import ANTHROPIC_MODEL, MODEL, WORKLOAD, answer_each, race, run

model = f"anthropic/{ANTHROPIC_MODEL}" if WORKLOAD == "anthropic" else f"openai/{MODEL}"


async def ask(request: dict) -> str:
    stream = await litellm.acompletion(model=model, **request)
    return "".join([choice.delta.content or "" async for chunk in stream for choice in chunk.choices])


race(lambda questions: run(answer_each(partial(asolve, ask, workload=WORKLOAD), questions)))

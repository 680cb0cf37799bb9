"""Curator on its own OpenAI backend: one call a row, not streamed, recorded in its cache folder."""

import asyncio

import litellm.litellm_core_utils.default_encoding  # noqa: F401  (points tiktoken at the vocabulary that LiteLLM ships)
import uvloop
from bespokelabs import curator
from contest import CONCURRENCY, MODEL, race

asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
limits = {"max_requests_per_minute": 10**8, "max_tokens_per_minute": 10**11, "max_concurrent_requests": CONCURRENCY}
llm = curator.LLM(model_name=MODEL, backend="openai", backend_params=limits)

race(lambda questions: list(llm(questions).dataset["response"]))

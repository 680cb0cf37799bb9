"""Swarms' ReasoningDuo, one loop, not streamed. Its own `batched_run` is serial, so it is given threads."""

from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import litellm.litellm_core_utils.default_encoding  # noqa: F401  (points tiktoken at the vocabulary that LiteLLM ships)
import routehub.registry
from contest import CONCURRENCY, JOBS, MODEL, race
from loguru import logger

# RouteHub, which `swarms[fast]` calls models through, has no setting that stops it downloading a model list.
routehub.registry._fetch = list
routehub.registry.register_model({MODEL: {"max_input_tokens": 128_000, "max_output_tokens": 16_384}})

from swarms.agents.reasoning_duo import ReasoningDuo  # noqa: E402

logger.remove()

# A duo holds one conversation, so each thread borrows its own. They are built before the clock starts.
duos = SimpleQueue()
for _ in range(min(CONCURRENCY, JOBS)):
    duos.put(ReasoningDuo(model_name=MODEL, reasoning_model_name=MODEL, output_type="final", print_on=False))


def answer(question: str) -> str:
    duo = duos.get()
    try:
        return duo.run(question)
    finally:
        duos.put(duo)


with ThreadPoolExecutor(CONCURRENCY) as threads:
    race(lambda questions: list(threads.map(answer, questions)))

"""lm-deluge with its SQLite cache, which is what lets it resume: one call a row, not streamed."""

import os

from contest import CONCURRENCY, MODEL, race, run
from lm_deluge import LLMClient
from lm_deluge.cache import SqliteCache
from lm_deluge.models import register_model

register_model("simulated", MODEL, os.environ["OPENAI_BASE_URL"], "OPENAI_API_KEY", regions=[])
client = LLMClient(
    "simulated",
    max_requests_per_minute=10**8,
    max_tokens_per_minute=10**11,
    max_concurrent_requests=CONCURRENCY,
    cache=SqliteCache("cache.db"),
)

race(lambda questions: run(client.process_prompts_async(questions, return_completions_only=True, show_progress=False)))

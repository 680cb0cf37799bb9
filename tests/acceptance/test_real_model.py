"""A real model on llama.cpp. It is often wrong, so only the protocol and the ending are checked."""

import json

import pytest
from test_one_machine import survivors

from rig import until

SCRIPT = """
import json
from stepmill import Agent, ReasoningDuo

common = {"temperature": 0, "max_tokens": 250}
schema = {"type": "object", "properties": {"sum": {"type": "integer"}}, "required": ["sum"]}
runners = {
    "reasoning": Agent(reasoning=True, reasoning_max_steps=2, **common),
    "thinking": Agent(thinking=True, **common),
    "duo": ReasoningDuo(**common),
    "direct": Agent(**common),
    "native": Agent(native=True, **common),
    "tools": Agent(tools=["calculate"], **common),
    "schema": Agent(output_schema=schema, **common),
}
jobs = {name: runner.start("What is 12 + 5?") for name, runner in runners.items()}
print(json.dumps({name: job.batch.results()[0].as_row() for name, job in jobs.items()}))
"""


@pytest.mark.timeout(900)
def test_every_strategy_ends_properly(machine):
    results = json.loads(
        machine.python(SCRIPT, env={"STEPMILL_MODEL": "local/HuggingFaceTB/SmolLM2-360M-Instruct"}).stdout
    )
    for result in results.values():
        assert result["content"] if result["status"] == "completed" else result["error"]["kind"] == "truncated"
        assert result["usage"]["output_tokens"] > 0 and not result["usage"]["estimated"]
    assert results["direct"]["status"] == "completed" and results["reasoning"]["reasoning_steps"]
    assert machine.provider.calls == [] and until(lambda: not survivors(machine))

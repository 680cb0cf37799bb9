"""The jobs as one would write them without a framework, for the contenders that only carry calls."""

import json
from collections.abc import Awaitable, Callable, Generator

FIELDS = {name: {"type": "string"} for name in ("title", "action", "reasoning", "result", "next_action")}
FIELDS["confidence"] = {"type": "number"}
SCHEMA = {"type": "object", "properties": FIELDS, "required": list(FIELDS), "additionalProperties": False}
STEP_FORMAT = {"type": "json_schema", "json_schema": {"name": "step", "strict": True, "schema": SCHEMA}}
STREAMED = {"stream": True, "stream_options": {"include_usage": True}}


def job(question: str, workload: str) -> Generator[dict, str, None]:
    """Yields each request and is sent its reply. The last reply is the answer; the provider decides the steps."""
    messages = [{"role": "user", "content": question}]
    number, thinking = 0, workload != "direct"
    while thinking:
        number += 1
        messages = [*messages, {"role": "user", "content": f"Write step {number}."}]
        step = yield {"messages": messages, "response_format": STEP_FORMAT, **STREAMED}
        messages = [*messages, {"role": "assistant", "content": step}]
        thinking = json.loads(step)["next_action"] != "final_answer"
    if number:
        messages = [*messages, {"role": "user", "content": "Now answer."}]
    yield {"messages": messages, **STREAMED}


def solve(ask: Callable[[dict], str], question: str, workload: str) -> str:
    requests, reply = job(question, workload), None
    try:
        while True:
            reply = ask(requests.send(reply))
    except StopIteration:
        return reply


async def asolve(ask: Callable[[dict], Awaitable[str]], question: str, workload: str) -> str:
    requests, reply = job(question, workload), None
    try:
        while True:
            reply = await ask(requests.send(reply))
    except StopIteration:
        return reply

"""Agno's reasoning agent on the short job. Agno streams the answer, and not the step."""

from agno.agent import Agent
from agno.models.openai import OpenAIChat
from contest import MODEL, answer_each, race, run
from openai import AsyncOpenAI, DefaultAioHttpClient

# The aiohttp transport is the one that the SDK offers for many calls in flight.
model = OpenAIChat(id=MODEL, async_client=AsyncOpenAI(http_client=DefaultAioHttpClient()))
# Without `reasoning_model`, Agno copies the model and builds a new HTTP client for every job.
agent = Agent(model=model, reasoning=True, reasoning_model=model, telemetry=False)


async def answer(question: str) -> str:
    events = [event async for event in agent.arun(question, stream=True, stream_events=True)]
    if not any(event.event == "ReasoningStep" for event in events):
        raise RuntimeError("Agno answered without a step.")
    return "".join(event.content or "" for event in events if event.event == "RunContent")


race(lambda questions: run(answer_each(answer, questions)))

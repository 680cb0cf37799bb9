"""Definable's thinking layer: a plan, which it does not stream, and a streamed answer."""

from contest import MODEL, answer_each, race, run
from definable.agent import Agent
from definable.model.openai import OpenAIChat
from openai import AsyncOpenAI, DefaultAioHttpClient

# The aiohttp transport is the one that the SDK offers for many calls in flight.
model = OpenAIChat(id=MODEL, async_client=AsyncOpenAI(http_client=DefaultAioHttpClient()))
agent = Agent(model=model, thinking=True)


async def answer(question: str) -> str:
    events = [event async for event in agent.arun_stream(question)]
    if not any(event.event == "ReasoningCompleted" for event in events):
        raise RuntimeError("Definable answered without a plan.")
    return "".join(event.content or "" for event in events if event.event == "RunContent")


race(lambda questions: run(answer_each(answer, questions)))

"""All that a strategy can do, and what it gives back."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from stepmill_schemas.events import AgentEvent
from stepmill_schemas.result import ReasoningEnd, ToolCall, Turn, Vote
from stepmill_schemas.settings import Sampling
from stepmill_schemas.step import ReasoningStep
from stepmill_worker.exchange import Reply, Request


class Show(NamedTuple):
    """What listeners see of a call while it streams."""

    text_as: AgentEvent | None = None
    thinking: bool = False
    agent: str | None = None
    ends_reasoning: bool = False  # ReasoningCompleted comes before the first piece of text


NOTHING = Show()
ANSWER = Show(AgentEvent.content_delta, thinking=True)


class Context(Protocol):
    """A `place` names a call within the job, such as `step/3`. A call that is in the journal returns at once."""

    sample: int | None
    tool_calls: list[ToolCall]

    def emit(self, event: AgentEvent, **fields: Any) -> None: ...

    async def ask(self, place: str, request: Request, show: Show) -> Reply: ...

    async def use_tools(self, reply: Reply, allowed: tuple[str, ...]) -> list[ToolCall]: ...

    def retract(self, reply: Reply, reason: str) -> None:
        """Tell listeners that the text they were shown of this reply does not stand."""

    async def thinks_aloud(self, model: str, sampling: Sampling) -> bool: ...

    def describe_tool(self, name: str) -> str: ...


@dataclass(slots=True)
class Conclusion:
    """`text` is the answer as it was streamed; `content` is that text, or the object read from it."""

    text: str
    content: Any
    reasoning_content: str | None = None
    reasoning_steps: list[ReasoningStep] = field(default_factory=list)
    reasoning_end: ReasoningEnd | None = None
    conversation: list[Turn] | None = None
    votes: list[Vote] | None = None

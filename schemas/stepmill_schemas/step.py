"""One step of reasoning."""

from enum import StrEnum

from pydantic import BaseModel, Field


class NextAction(StrEnum):
    """What the model wants after a step."""

    CONTINUE = "continue"
    VALIDATE = "validate"
    FINAL_ANSWER = "final_answer"
    RESET = "reset"


class ReasoningStep(BaseModel):
    """One step. `reasoning` stands before `result` so that a model works a thing out before it states it."""

    title: str | None = None
    action: str | None = None
    reasoning: str | None = None
    result: str | None = None
    next_action: NextAction = NextAction.CONTINUE
    confidence: float | None = Field(default=None, ge=0, le=1)

    def as_text(self) -> str:
        parts = (self.title, self.action, self.reasoning, self.result and f"Result: {self.result}")
        return "\n".join(part for part in parts if part)

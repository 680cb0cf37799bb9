"""How a batch and the workers stand."""

from typing import Literal

from pydantic import BaseModel, Field

from stepmill_schemas.result import Usage

Priority = Literal["low", "normal", "high"]
Grader = Literal["auto", "number", "choice", "exact"]
BatchState = Literal["running", "paused", "completed", "cancelled"]


class Wait(BaseModel):
    """Why some jobs are not running."""

    kind: Literal["paused", "no_worker", "rate_limit", "retry_after", "budget", "slots"]
    jobs: int
    reason: str
    until: float | None = Field(default=None, description="When the next may start, in seconds since 1970.")


class BatchStatus(BaseModel):
    """Counts are of the rows last submitted. Usage and cost cover every call that the batch has made."""

    id: str
    name: str | None
    state: BatchState
    reason: str | None = Field(description="Why the batch is paused.")
    strategy: str
    model: str | None
    grader: Grader | None
    total: int
    queued: int
    running: int
    completed: int
    failed: int
    cancelled: int
    reused: int = Field(description="Rows that were already complete when last submitted.")
    failures: dict[str, int] = Field(description="Failed jobs by kind.")
    waiting: list[Wait]
    usage: Usage
    cost: float | None
    budget: float | None
    submitted_at: float
    rate: float | None = Field(description="Jobs ended a second, since the first one started.")
    seconds_left: float | None

    @property
    def settled(self) -> bool:
        """Nothing more happens unless someone acts."""
        return self.state == "completed" or (self.state != "running" and not self.running)


class Price(BaseModel):
    """Dollars a token."""

    input: float
    output: float


class WorkerInfo(BaseModel):
    """A live worker process."""

    name: str
    lane: str = Field(description="`shared`, or the id of the producer whose own worker this is.")
    concurrency: int
    running: int = 0
    prices: dict[str, Price] = Field(default_factory=dict, description="Of the models in its model list.")


class Limit(BaseModel):
    """A model's rate limit across all workers."""

    rpm: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    tpm: float | None = Field(default=None, gt=0, allow_inf_nan=False)


class Overview(BaseModel):
    """The whole installation."""

    redis: str = Field(description="Its address, without the password.")
    workers: list[WorkerInfo]
    batches: list[BatchStatus] = Field(description="The newest ones.")
    limits: dict[str, Limit]

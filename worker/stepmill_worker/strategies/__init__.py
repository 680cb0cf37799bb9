"""Strategies: plain async functions over a `Context`. To resume a job, the worker simply runs its strategy again."""

from stepmill_schemas.settings import Settings
from stepmill_schemas.task import Task
from stepmill_worker.strategies.context import Conclusion, Context
from stepmill_worker.strategies.direct import direct
from stepmill_worker.strategies.duo import duo
from stepmill_worker.strategies.reasoning import reasoning
from stepmill_worker.strategies.thinking import thinking
from stepmill_worker.strategies.voting import vote

STRATEGIES = {"direct": direct, "reasoning": reasoning, "thinking": thinking, "duo": duo}


async def solve(context: Context, settings: Settings, task: Task) -> Conclusion:
    if task.model or task.sampling or task.output_schema:
        settings = settings.model_copy(
            update={
                "model": settings.model or task.model,
                "sampling": settings.sampling.over(task.sampling),
                "output_schema": settings.output_schema or task.output_schema,
            }
        )
    strategy = STRATEGIES[settings.strategy]
    if settings.samples > 1:
        return await vote(context, settings, task, strategy)
    return await strategy(context, settings, task)

"""The step loop: one call for each step, then one that writes the answer from the steps."""

import functools
from dataclasses import replace
from typing import Any

from stepmill_schemas.events import AgentEvent
from stepmill_schemas.result import ReasoningEnd
from stepmill_schemas.settings import DEFAULT_MAX_STEPS, Settings
from stepmill_schemas.step import NextAction, ReasoningStep
from stepmill_schemas.task import Task
from stepmill_worker.strategies.context import Conclusion, Context
from stepmill_worker.strategies.direct import answer
from stepmill_worker.strategies.native import native, wants_native
from stepmill_worker.strategies.reading import read_step
from stepmill_worker.strategies.requests import main_request, reasoner_request, with_assistant, with_system, with_user
from stepmill_worker.strategies.turn import speak_json, tool_notes

INSTRUCTIONS = """\
Solve the user's problem one step at a time. Each reply of yours is one step: a JSON object with these fields.
"title": a few words that name the step.
"action": what you do in this step.
"reasoning": the work itself, with every calculation written out.
"result": what the step found.
"next_action": "continue" if work remains, "validate" to check the result in the next step, "reset" to try another \
approach, or "final_answer" if the result solves the whole problem.
"confidence": a number from 0 to 1."""
WITH_TOOLS = "Call a tool first when it would help, then write the step."
NEXT = {
    NextAction.CONTINUE: "Write step {number}. Build on what you have found, and do not repeat it.",
    NextAction.VALIDATE: "Write step {number}: validate the last result, by checking it in another way.",
    NextAction.RESET: "Write step {number}: set the earlier approach aside, and start a new one.",
    NextAction.FINAL_ANSWER: "It is too early to finish. Write step {number}: validate the last result in another way.",
}
LAST = "This is the last step, so bring the problem to its result."
CONCLUDE = "Now answer my request, using your working above."


async def reasoning(context: Context, settings: Settings, task: Task) -> Conclusion:
    chat = task.chat()
    request = reasoner_request(settings, chat)
    if await wants_native(context, settings, request):
        return await native(context, settings, chat)

    fewest, most = settings.min_steps or 1, settings.max_steps or DEFAULT_MAX_STEPS
    request = with_system(request, settings.reasoner.instructions, INSTRUCTIONS, WITH_TOOLS if request.tools else None)
    steps: list[ReasoningStep] = []
    notes: list[str] = []
    end: ReasoningEnd | None = None
    context.emit(AgentEvent.reasoning_started)
    while end is None:
        number = len(steps) + 1
        if steps:
            request = with_user(request, NEXT[steps[-1].next_action].format(number=number))
        if number == most:
            request = with_user(request, LAST)
        asked = replace(request, schema=step_schema(may_finish=number >= fewest), strict=True)
        said = await speak_json(context, f"step/{number}", asked, read_step, "invalid_step")
        step = said.value
        context.emit(AgentEvent.reasoning_step, step=step.model_dump(), index=number - 1)
        end = _end_after(step, steps, most) if number >= fewest else None
        steps.append(step)
        request = with_assistant(request, step.model_dump_json())
        if said.tool_calls:
            notes.append(tool_notes(said.tool_calls))
            request = with_user(request, notes[-1])
        notes.append(f"Step {number}: {step.as_text()}")
    context.emit(AgentEvent.reasoning_completed)

    final = with_user(with_assistant(main_request(settings, chat), "\n\n".join(notes)), CONCLUDE)
    return replace(await answer(context, settings, final), reasoning_steps=steps, reasoning_end=end)


def _end_after(step: ReasoningStep, earlier: list[ReasoningStep], most: int) -> ReasoningEnd | None:
    if step.next_action == NextAction.FINAL_ANSWER:
        return "final_answer"
    if step in earlier:
        return "repeated_step"
    return "max_steps" if len(earlier) + 1 == most else None


@functools.cache
def step_schema(*, may_finish: bool) -> dict[str, Any]:
    actions = [action.value for action in NextAction if may_finish or action != NextAction.FINAL_ANSWER]
    properties = {name: {"type": "string"} for name in ("title", "action", "reasoning", "result")} | {
        "next_action": {"type": "string", "enum": actions},
        "confidence": {"type": "number"},
    }
    return {
        "title": "ReasoningStep",
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }

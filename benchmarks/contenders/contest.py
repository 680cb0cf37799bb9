"""What every contender shares: its arguments, the questions, the clock and the check of its answers.

    python with_NAME.py WORKLOAD JOBS CONCURRENCY

The provider's address comes from the usual variables. The last line on stdout is the result, as JSON.
"""

import asyncio
import gc
import json
import sys
import time
from collections.abc import Awaitable, Callable

import uvloop

WORKLOAD, JOBS, CONCURRENCY = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
MODEL = "gpt-4o-mini"
ANTHROPIC_MODEL = "claude-sonnet-4-5"
WARM_UP = [f"Warm-up {i}: what is {i} plus 7?" for i in range(4)]
QUESTIONS = [f"Question {i}: what is {i} times 17, and how do you know?" for i in range(JOBS)]


def race(answer_all: Callable[[list[str]], list[str]], cpu: Callable[[], float] = time.process_time) -> None:
    """Warm up, then time `answer_all` on the questions."""
    _check(WARM_UP, answer_all(WARM_UP))
    # stepmill's worker tunes the collector too.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    started, cpu_before = time.perf_counter(), cpu()
    answers = answer_all(QUESTIONS)
    result = {"jobs": JOBS, "seconds": time.perf_counter() - started, "cpu_seconds": cpu() - cpu_before}
    _check(QUESTIONS, answers)
    print("\n" + json.dumps(result), flush=True)


async def answer_each(answer: Callable[[str], Awaitable[str]], questions: list[str]) -> list[str]:
    """Keep CONCURRENCY questions in flight."""
    answers, waiting = [""] * len(questions), iter(enumerate(questions))

    async def lane() -> None:
        for i, question in waiting:
            answers[i] = await answer(question)

    await asyncio.gather(*(lane() for _ in range(CONCURRENCY)))
    return answers


def run(work: Awaitable):
    """One loop for the warm-up and the race, so that connections stay open between them."""
    return _loop.run_until_complete(work)


def _check(questions: list[str], answers: list[str]) -> None:
    for question, answer in zip(questions, answers, strict=True):
        if not answer.startswith(f"Answer to: {question[:60]}"):
            raise SystemExit(f"Wrong answer to {question!r}: {answer!r}")


_loop = uvloop.new_event_loop()

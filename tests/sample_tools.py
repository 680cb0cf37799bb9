"""The tools that the tests' workers import."""

import asyncio
import os
import time
from pathlib import Path

from stepmill import tool


def add(a: int, b: int = 1) -> int:
    """Add two whole numbers.

    Args:
        a: The first number.
    """
    return a + b


async def shout(text: str) -> dict:
    """Make text loud."""
    await asyncio.sleep(0)
    return {"loud": text.upper()}


def broken() -> str:
    """Always fails."""
    raise ValueError(f"no luck with {os.environ['OPENAI_API_KEY']}")


def flood() -> str:
    """Gives far too much."""
    return "x" * 100_000


@tool(timeout=0.2)
def hang() -> str:
    """Takes too long."""
    time.sleep(5)
    return "late"


def meet(path: str, count: int) -> str:
    """Leave a mark in a file, and block until it has this many."""
    with open(path, "a") as file:
        file.write("x")
    while len(Path(path).read_text()) < count:
        time.sleep(0.02)
    return "met"


async def block_a_loop(seconds: float) -> str:
    """An async function that does not yield."""
    time.sleep(seconds)
    return "done"


@tool(idempotent=True)
def crash() -> str:
    """Kill the process."""
    os._exit(9)

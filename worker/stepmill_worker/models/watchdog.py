"""Timing out calls that make no progress. Keep-alives are no progress, and a place in a moving queue is."""

import asyncio
import itertools
import time
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import Any

from stepmill_worker.models.assembler import Assembler
from stepmill_worker.models.faults import PassingError


@dataclass(slots=True)
class _Watch:
    model: str
    assembler: Assembler
    task: asyncio.Task[Any]
    since: float
    size: int = 0
    expired: bool = False


class Watchdog:
    """Some servers queue requests in silence, so a call that has not begun gets time while earlier ones are served."""

    def __init__(self, first_chunk_seconds: float, stall_seconds: float) -> None:
        self._first = first_chunk_seconds
        self._stall = stall_seconds
        self._numbers = itertools.count()
        self._watches: dict[int, _Watch] = {}
        self._served: dict[str, int] = {}  # for each model, the earliest call that has moved since the last round

    async def watch(self, model: str, assembler: Assembler, call: Awaitable[None]) -> None:
        number, task = next(self._numbers), asyncio.current_task()
        assert task
        self._watches[number] = watch = _Watch(model, assembler, task, time.monotonic())
        try:
            await call
        except asyncio.CancelledError:
            if not watch.expired or task.uncancel():
                raise
            if assembler.finish is None:
                waited = f"stalled for {self._stall:g}" if assembler.size else f"did not begin in {self._first:g}"
                raise PassingError(f"the reply of {model} timed out: it {waited} s", kind="timeout") from None
        finally:
            del self._watches[number]
            if assembler.finish:
                self._note_served(model, number)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(min(1, self._first / 4, self._stall / 4))
            now = time.monotonic()
            for number, watch in self._watches.items():
                if watch.assembler.size > watch.size:
                    watch.size, watch.since = watch.assembler.size, now
                    self._note_served(watch.model, number)
                elif not watch.size and self._served.get(watch.model, number) < number:
                    watch.since = now
                elif now - watch.since > (self._stall if watch.size else self._first) and not watch.expired:
                    watch.expired = watch.task.cancel()
            self._served.clear()

    def _note_served(self, model: str, number: int) -> None:
        self._served[model] = min(number, self._served.get(model, number))

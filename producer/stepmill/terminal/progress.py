"""A batch's progress on standard error: a bar in a terminal, and otherwise a line now and then."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from stepmill.terminal import words
from stepmill_schemas.status import BatchStatus

LINE_SECONDS = 10


def _figures(status: BatchStatus) -> str:
    return " | ".join(filter(None, [words.counts(status), words.pace(status), words.spend(status.usage, status.cost)]))


def _notes(status: BatchStatus) -> list[str]:
    failed = [f"failed: {words.failures(status)}"] if status.failures else []
    return [words.harmless(note) for note in (*map(words.waiting, status.waiting), *failed)]


@contextlib.contextmanager
def progress() -> Iterator[Callable[[BatchStatus], None]]:
    if not sys.stderr.isatty():
        due = time.monotonic() + LINE_SECONDS / 2

        def print_line(status: BatchStatus) -> None:
            nonlocal due
            if time.monotonic() >= due and not status.settled:
                due = time.monotonic() + LINE_SECONDS
                print(" | ".join([_figures(status), *_notes(status)]), file=sys.stderr)

        yield print_line
        return

    from rich.console import Console, Group
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.text import Text

    with Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False) as live:

        def draw(status: BatchStatus) -> None:
            bar = ProgressBar(status.total, status.total - status.queued - status.running)
            lines = [Text(f"\n{_figures(status)}"), *(Text(note, "yellow") for note in _notes(status))]
            live.update(Group(bar, *lines), refresh=True)

        yield draw

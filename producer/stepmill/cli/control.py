"""The commands that steer work."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from stepmill.cli import options
from stepmill.cli.messages import say

if TYPE_CHECKING:
    from stepmill.batch import Batch

RATE = click.FloatRange(min=0)


@click.command()
@click.argument("batch")
def pause(batch: str) -> None:
    """Let a batch's calls in flight finish, and start no more."""
    (found := _find(batch)).pause()
    _say_state(found)


@click.command()
@click.argument("batch")
@options.budget
def resume(batch: str, budget: float | None) -> None:
    """Let a paused, cancelled or interrupted batch go on, with the running workers."""
    (found := _find(batch)).resume(budget)
    _say_state(found)


@click.command()
@click.argument("batch")
def cancel(batch: str) -> None:
    """Close a batch's calls in flight and end it. Finished results are kept."""
    (found := _find(batch)).cancel()
    _say_state(found)


@click.command()
@click.argument("batch")
def retry(batch: str) -> None:
    """Queue a batch's failed jobs again, from their last good step."""
    say(f"{(found := _find(batch)).retry():,} jobs are queued again.")
    _say_state(found)


@click.command()
@click.argument("batch")
def delete(batch: str) -> None:
    """Stop a batch and remove it, with its results."""
    (found := _find(batch)).delete()
    say(f"Batch {found.id} is deleted.")


@click.command()
@click.argument("model")
@click.option("--rpm", type=RATE, metavar="N", help="Calls a minute; 0 removes the limit.")
@click.option("--tpm", type=RATE, metavar="N", help="Tokens a minute; 0 removes the limit.")
def limit(model: str, rpm: float | None, tpm: float | None) -> None:
    """Set or show a model's rate limit, which all workers share."""
    from stepmill.client import Client
    from stepmill.terminal.status import limit_line

    click.echo(limit_line(model, Client().limit(model, rpm=rpm, tpm=tpm)))


def _find(batch: str) -> Batch:
    from stepmill.client import Client

    return Client(own_worker=False).batch(batch)


def _say_state(batch: Batch) -> None:
    status = batch.status()
    say(f"Batch {batch.id} is {status.state}.")
    if any(wait.kind == "no_worker" for wait in status.waiting):
        say("No worker is live: start one with `stepmill worker`, or repeat the batch's `stepmill run`.")

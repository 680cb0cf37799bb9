"""Rate limits, the budget and single jobs, with two workers."""

import contextlib
import time

from benchmarks.bench import bench, questions, row, table, timed
from rig import until
from stepmill import PausedError

MODEL = "openai/gpt-4o-mini"
SECONDS = 60
CALLS, TOKENS = 50, 15_000  # a second


def limited(unit, stated):
    capacity = {"calls": CALLS, "tokens": TOKENS}[unit]
    with bench(workers=2, delay=0.3, gap=0.004, **{f"{unit}_per_second": capacity}) as cluster:
        if stated:
            cluster.client.limit(MODEL, **{f"{unit[0].replace('c', 'r')}pm": 60 * capacity})
        batch = cluster.agent(reasoning=True, max_tokens=200).submit(questions(20_000))
        time.sleep(SECONDS - 1)
        stats = cluster.provider.stats()
        assert batch.status().failed == 0
    taken = stats["requests"] - stats["refused"] if unit == "calls" else stats["input_tokens"] + stats["output_tokens"]
    used = taken / capacity / (stats["last"] - stats["first"])
    row(
        f"{capacity:,} {unit}/s",
        "stated" if stated else "learned",
        f"{used:.1%}",
        f"{stats['refused'] / stats['requests']:.1%}",
    )


def budgeted(cluster, **sampling):
    cluster.provider.reset()
    batch = cluster.agent(reasoning=True, **sampling).submit(questions(20_000), budget=0.5)
    with contextlib.suppress(PausedError):
        batch.wait()
    stats = cluster.provider.stats()
    billed = stats["input_tokens"] * 15e-8 + stats["output_tokens"] * 6e-7
    row(str(sampling.get("max_tokens", "unset")), "$0.5000", f"${billed:.4f}", stats["peak"])


def main():
    table("the provider takes", "limit", "used", "calls refused")
    for unit in ("calls", "tokens"):
        for stated in (True, False):
            limited(unit, stated)

    with bench(workers=2, concurrency=250, paced=True) as cluster:
        table("`max_tokens`", "budget", "billed by the provider", "most calls in flight")
        budgeted(cluster, max_tokens=100)
        budgeted(cluster)

        batch = cluster.agent(reasoning=True).submit(questions(100_000))
        until(lambda: batch.status().running == 500)
        waits = []
        for _ in range(20):
            waits.append(timed(lambda: next(cluster.agent().run("A single job", stream=True)))[0])
            time.sleep(0.4)
        assert batch.status().queued > 90_000
        cancelling, _ = timed(lambda: batch.cancel() or until(lambda: not cluster.provider.stats()["in_flight"]))
        table("beside a batch of 100,000 paced jobs that fills every slot", "seconds")
        row("a single job's start, slowest of 20", max(waits))
        row("cancel, until the last stream is closed", cancelling)

"""A million rows, on two workers."""

import time
from statistics import median

from benchmarks.bench import bench, cpu_seconds, peak_megabytes, questions, row, table, timed
from rig import until

ROWS = 1_000_000
SAMPLE = 6000


def steady_rate(batch):
    """Jobs a second, without the start and the end."""
    before = batch.status().completed
    begun = until(lambda: (done := batch.status().completed) > before + 500 and done)
    started = time.perf_counter()
    while (done := batch.status().completed) < begun + SAMPLE:
        time.sleep(0.1)
    return (done - begun) / (time.perf_counter() - started)


def main():
    with bench(workers=0) as cluster:
        store = cluster.redis.client

        def memory():
            until(lambda: not store.info()["lazyfree_pending_objects"])
            return store.info()["used_memory"]

        table("a million rows", "measured")
        file, empty = cluster.questions(questions(ROWS)), memory()
        seconds, peak = timed(lambda: peak_megabytes(cluster.start("submit", file, "--name", "big")))
        row("`submit`", f"{ROWS / seconds:,.0f} rows/s, in {peak:.0f} MB")
        row("Redis, a queued row", f"{(memory() - empty) / ROWS:.0f} B")
        row("`status`", f"{timed(lambda: cluster.cli('status', 'big'))[0]:.2f} s")

        big = cluster.client.batch("big")
        big.pause()
        for worker in [cluster.worker(wait=False), cluster.worker(wait=False)]:
            cluster.wait_for(worker)
        before, cpu = memory(), cpu_seconds(cluster.redis.process)
        small = cluster.agent(reasoning=True).submit(questions(10_000))
        small_rate = steady_rate(small)
        small.wait()
        row("Redis, a finished full job with its row", f"{(memory() - before) / 10_000:,.0f} B")
        row("Redis's CPU, a full job", f"{(cpu_seconds(cluster.redis.process) - cpu) / 10:.2f} ms")
        big_rates, small_rates = [], [small_rate]
        for _ in range(3):
            big.resume()
            big_rates.append(steady_rate(big))
            big.pause()
            small = cluster.agent(reasoning=True).submit(questions(10_000))
            small_rates.append(steady_rate(small))
            small.wait()
        row("jobs/s, median of turns", f"{median(big_rates):,.0f}, against {median(small_rates):,.0f} for 10,000 rows")

        big.resume()
        row("`cancel`", f"{timed(big.cancel)[0] * 1000:.0f} ms")
        big.wait()
        peaks = []
        for batch in (small, big):
            export = cluster.start("results", batch.id, "-o", "out.jsonl")
            peaks.append(timed(lambda export=export, batch=batch: peak_megabytes(export, int(batch is big))))
        row("`results`", f"{peaks[1][0]:.0f} s in {peaks[1][1]:.0f} MB, against {peaks[0][1]:.0f} MB for 10,000 rows")
        row("`delete`", f"{timed(big.delete)[0] * 1000:.0f} ms")
        slowest = max((entry["duration"] for entry in store.slowlog_get(100_000)), default=1000)
        row("the slowest Redis call in all of that", f"{slowest / 1000:.0f} ms")

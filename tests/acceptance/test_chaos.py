from benchmarks.chaos import chaos


def test_a_short_seeded_run_of_the_chaos_benchmark():
    counts = chaos(jobs=1500, worker_kills=4, redis_kills=2, lease_seconds=2)
    assert counts.pop("faults from the provider") > 300
    assert counts.pop("replies paid for twice") <= counts.pop(
        "most calls that can have been in flight at the worker kills"
    )
    assert set(counts.values()) == {0}

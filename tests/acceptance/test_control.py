import json
import threading
from itertools import pairwise

import pytest
from test_worker_faults import listen, repeats

from provider import Reply
from rig import until
from stepmill import AgentEvent, JobError, NotFoundError, PausedError


def prompts(count, mark="Q"):
    return [f"{mark}{n}" for n in range(count)]


def holding(cluster, when=lambda call: True):
    gate = threading.Event()
    cluster.provider.script = lambda call: Reply("An answer", hold=gate) if when(call) else None
    return gate


def test_pause_lets_calls_finish_and_resume_repeats_none(cluster):
    gate = holding(cluster)
    batch = cluster.agent().submit(prompts(100))
    events = listen(batch)
    until(lambda: cluster.provider.in_flight == 40)
    cluster.cli("pause", batch.id)
    gate.set()
    with pytest.raises(PausedError):
        batch.wait()
    assert (events()[-1].event, events()[-1].completed) == (AgentEvent.batch_paused, 40)
    assert "60 waiting: paused" in cluster.cli("status", batch.id).stdout
    assert cluster.agent().run("Other").content == "An answer"
    cluster.cli("resume", batch.id)
    assert batch.wait().completed == 100 and len(cluster.provider.calls) == 101


def test_cancel_closes_streams_and_keeps_finished_results(cluster):
    holding(cluster, lambda call: call.kind == "answer" and int(call.prompt[1:]) >= 5)
    batch = cluster.agent(reasoning=True).submit(prompts(100), name="doomed")
    events = listen(batch)
    until(lambda: len(cluster.provider.calls) == 45 * 4)
    cluster.cli("cancel", batch.id)
    results = batch.results()
    assert [result.status for result in results] == ["completed"] * 5 + ["cancelled"] * 95
    assert until(lambda: sum(call.closed for call in cluster.provider.calls) == 40)
    assert sum(len(result.reasoning_steps) == 3 for result in results) == 45
    endings = [event.job_id for event in events() if hasattr(event, "result")]
    assert len(endings) == len(set(endings)) == 100 and events()[-1].cancelled == 95
    cluster.provider.script = None
    assert cluster.agent(reasoning=True).submit(prompts(100), name="doomed").wait().completed == 100
    assert repeats(cluster.provider) == 0


def test_a_single_job_can_be_cancelled(cluster):
    holding(cluster)
    job = cluster.agent().start("Q")
    until(lambda: cluster.provider.in_flight)
    job.cancel()
    with pytest.raises(JobError, match="cancelled"):
        job.result()


def test_retry_asks_again_only_for_the_reply_that_failed(cluster):
    cluster.provider.script = lambda call: (
        Reply("Cut", finish="length") if (call.prompt, call.kind) == ("Q1", "answer") else None
    )
    batch = cluster.agent(reasoning=True).submit(prompts(3))
    assert batch.wait().failures == {"truncated": 1}
    cluster.provider.reset()
    cluster.cli("retry", batch.id)
    assert (batch.wait().completed, batch.status().failures, len(cluster.provider.calls)) == (3, {}, 1)
    assert batch.results()[1].usage.calls == 5


def test_delete_and_keep_leave_no_key(cluster):
    holding(cluster, lambda call: call.prompt != "quick")
    running, brief = cluster.agent().submit(prompts(2000)), cluster.agent().start("quick", keep="0.1s")
    until(lambda: cluster.provider.in_flight >= 40)
    assert all(cluster.redis.client.ttl(key) < 0 for key in cluster.redis.leftovers())
    cluster.cli("delete", running.id)
    assert until(lambda: not cluster.provider.in_flight and not cluster.redis.leftovers())
    with pytest.raises(NotFoundError):
        brief.status()


@pytest.mark.parametrize("cap", [{"max_tokens": 10}, {}], ids=["max_tokens", "open-ended"])
def test_a_budget_holds_and_resume_repeats_nothing(cluster, cap):
    cluster.provider.script = lambda call: Reply("x" * 40, delay=0.02)
    batch = cluster.agent("priced", **cap).submit(prompts(200), budget=0.1, name="capped")
    with pytest.raises(PausedError, match="budget"):
        batch.wait()
    assert 0.09 < batch.status().cost <= 0.1
    with pytest.raises(PausedError, match="budget"):
        cluster.agent("priced", **cap).submit(prompts(200), name="capped").wait()
    cluster.cli("resume", batch.id, "--budget", 5)
    assert cluster.client.batch(batch.id).wait().completed == len(cluster.provider.calls) == 200


def test_a_budget_needs_a_price(cluster):
    done = cluster.cli("run", cluster.questions(1), "--model", "openai/unheard-of", "--budget", 1, status=2)
    assert "price of openai/unheard-of" in done.stderr and cluster.redis.leftovers() == []


def test_a_dry_run_makes_no_call(cluster):
    common = ["run", cluster.questions(10), "--model", "priced", "--template", "Solve: {question}"]
    cluster.cli(*common, "--limit", 4)
    shown = cluster.cli(*common, "--dry-run").stdout
    assert "Solve: Question 0?" in shown and "6 to run, 4 to reuse" in shown and "Cost: $" in shown
    assert len(cluster.provider.calls) == 16


@pytest.mark.parametrize("limit", [["--rpm", 600], ["--tpm", 60_000]], ids=["calls", "tokens"])
def test_a_limit_spaces_calls_from_the_first_and_holds_no_slots(cluster, limit):
    cluster.provider.script = lambda call: Reply("x", usage={"prompt_tokens": 5, "completion_tokens": 95})
    cluster.cli("limit", "openai/slow", *limit)
    batch = cluster.agent("openai/slow", max_tokens=95).submit(prompts(500))
    until(lambda: len(cluster.provider.calls) > 20)
    status = batch.status()
    times = [call.at for call in cluster.provider.calls]
    assert times[20] - times[0] > 1.5 and status.running < 25
    assert (status.waiting[0].kind, status.waiting[0].jobs) == ("rate_limit", status.queued)
    assert len(cluster.agent("openai/other").batched_run(prompts(200))) == 200
    assert cluster.agent("openai/slow", max_tokens=95).run("Single").content and batch.status().queued > 200
    assert "no stated limit" in cluster.cli("limit", "openai/slow", limit[0], 0).stdout
    assert batch.wait().completed == 500


def test_a_limit_is_learned_from_refusals(cluster):
    accepted = []

    def twenty_a_second(call):
        if sum(call.at - at < 1 for at in accepted[-20:]) == 20:
            return Reply(status=429, headers={"Retry-After": "1"})
        return accepted.append(call.at)

    cluster.provider.script = twenty_a_second
    assert len(cluster.agent("openai/limited").batched_run(prompts(120))) == 120
    assert cluster.redis.client.hget("stepmill:pace:openai/limited", "learned") and len(cluster.provider.calls) < 240


def test_priority_fair_shares_and_single_jobs(fresh):
    fresh.provider.script = lambda call: Reply("An answer", delay=0.02)
    agent = fresh.agent()
    batches = [
        agent.submit(prompts(30, mark), priority=p)
        for mark, p in (("l", "low"), ("a", "normal"), ("b", "normal"), ("h", "high"))
    ]
    agent.submit("single")
    fresh.worker("--concurrency", 2)
    assert [batch.wait().completed for batch in batches] == [30] * 4
    order = "".join(call.prompt[0] for call in fresh.provider.calls)
    assert "s" in order[:2] and order[:33].count("h") == 30 and order[-32:].count("l") == 30
    assert 10 <= order[31:61].count("a") <= 20 and sum(a != b for a, b in pairwise(order)) > 15


def test_a_single_job_starts_although_a_batch_fills_every_slot(cluster):
    holding(cluster, lambda call: call.prompt != "Single")
    batch = cluster.agent().submit(prompts(200))
    until(lambda: cluster.provider.in_flight == 40)
    assert cluster.agent().run("Single").content
    assert json.loads(cluster.cli("status", batch.id, "--json").stdout)["waiting"][0]["kind"] == "slots"

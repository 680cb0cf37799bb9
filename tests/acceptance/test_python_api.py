import asyncio
import itertools
import threading

import pytest

from listening import answer_in, check_whole
from provider import Reply, answer_to
from rig import until
from stepmill import Agent, AgentEvent, BatchError, InputError, JobError, ReasoningDuo, WaitTimeoutError


def test_importing_stepmill_loads_neither_litellm_nor_celery(machine):
    code = "import sys; from stepmill import *; print([m for m in ('litellm', 'celery') if m in sys.modules])"
    assert machine.python(code).stdout == "[]\n"


def test_run_works_again_and_again_and_inside_a_running_loop(cluster):
    agent = cluster.agent()

    async def notebook_cell(prompt):
        return agent.run(prompt).content, (await agent.arun(prompt)).content

    assert [agent.run(prompt).content for prompt in "aa"] == [answer_to("a")] * 2
    assert [asyncio.run(notebook_cell(prompt)) for prompt in "bc"] == [(answer_to(p),) * 2 for p in "bc"]
    assert [call.messages for call in cluster.provider.calls] == [[{"role": "user", "content": p}] for p in "aabbcc"]


def test_many_async_runs_and_streams_at_once(cluster):
    agent = cluster.agent(reasoning=True)

    async def streamed(prompt):
        return answer_in([event async for event in agent.arun_stream(prompt)])

    async def all_of_them():
        job = await agent.asubmit("job")
        followed = [event async for event in cluster.client.asubscribe(job=job.id)]
        return await asyncio.gather(*map(streamed, map(str, range(150)))), followed, await job.aresult()

    answers, followed, result = asyncio.run(all_of_them())
    assert answers == [answer_to(str(n)) for n in range(150)]
    check_whole(followed, [result])


def test_the_async_forms_of_batches(cluster):
    async def use(runner):
        batch = await runner.asubmit(["a", "b"])
        check_whole([event async for event in batch.aevents()], await batch.aresults())
        job = await runner.asubmit("c")
        check_whole([event async for event in job.aevents()], [await job.aresult()])
        assert (await batch.astatus()).completed == 2
        assert answer_in([event async for event in runner.arun_stream("d")]) == answer_to("d")
        return [getattr(output, "content", output) for output in await runner.abatched_run(["e"])]

    duo = ReasoningDuo(model_name="openai/m", output_type="final", client=cluster.client)
    for runner in (cluster.agent(thinking=True), duo):
        assert asyncio.run(use(runner)) == [answer_to("e")]


def test_batched_run_finishes_every_job_before_it_raises(cluster):
    cluster.provider.script = lambda call: Reply(status=400) if call.prompt == "bad" else None
    agent = cluster.agent()
    assert agent.batched_run([]) == []
    with pytest.raises(BatchError, match="1 of 3") as raised:
        agent.batched_run(["a", "bad", "c"])
    assert [output.content for output in raised.value.outputs] == [answer_to("a"), None, answer_to("c")]


def test_a_stream_raises_after_its_error_event(cluster):
    cluster.provider.script = lambda call: Reply("Half", finish="length")
    events = []
    with pytest.raises(JobError):
        events.extend(cluster.agent().run("Q", stream=True))
    assert events[-1].error.kind == "truncated"


def test_a_named_batch_resumes_and_each_handle_keeps_its_own_rows(cluster):
    agent = cluster.agent()
    first = agent.submit(["a", "b"], name="nightly")
    first.wait()
    second = agent.submit(["b", "c", "d"], name="nightly")
    assert [r.content for r in second.results()] == [answer_to(p) for p in "bcd"]
    assert [r.content for r in first.results()] == [answer_to(p) for p in "ab"]
    assert (first.id, len(cluster.provider.calls), second.status().reused) == (second.id, 4, 1)


def test_listeners_that_join_in_mid_call_get_everything_once(cluster):
    gate = threading.Event()
    cluster.provider.script = lambda call: Reply("ünï 🙂 " * 20, hold=gate, chunks=9) if call.kind == "answer" else None
    batch = cluster.agent(reasoning=True).submit([f"Q{n}" for n in range(10)])
    leaver = batch.events()
    assert len(list(itertools.islice((e for e in leaver if e.event == AgentEvent.content_delta), 10))) == 10
    leaver.close()
    joiner = cluster.client.subscribe(batch=batch.id)
    events = [next(joiner)]
    cluster.redis.client.client_kill_filter(_type="pubsub")
    gate.set()
    events.extend(joiner)
    check_whole(events, batch.results())
    assert events[-1].event == AgentEvent.batch_completed and events[-1].completed == 10


def test_subscribe_to_everything(cluster):
    everything = cluster.client.subscribe()
    result = cluster.agent().run("Q")
    events = itertools.takewhile(lambda event: event.event != AgentEvent.batch_completed, everything)
    check_whole(events, [result])


def test_a_timeout_cancels_nothing(cluster):
    gate = threading.Event()
    cluster.provider.script = lambda call: Reply("Late answer", hold=gate)
    job = cluster.agent().submit("Q")
    with pytest.raises(WaitTimeoutError):
        job.result(timeout=0.1)
    until(lambda: job.status() == "running")
    gate.set()
    assert job.result().content == "Late answer"


def test_print_response(cluster, capsys):
    cluster.provider.script = lambda call: (
        Reply(tool_calls=[("add", {"a": 41})]) if len(cluster.provider.calls) == 1 else None
    )
    cluster.agent(reasoning=True, tools=["add"]).print_response("Q", stream=True, show_full_reasoning=True)
    shown = capsys.readouterr().out
    assert all(words in shown for words in ('add({"a": 41})', "42", "Part 2 follows", "Answer to: Q"))


def test_wrong_arguments(cluster):
    with pytest.raises(TypeError, match="api_base"):
        Agent("openai/m", api_base="http://127.0.0.1:1")
    with pytest.raises(InputError, match="not both"):
        Agent("openai/m", reasoning=True, thinking=True)
    with pytest.raises(InputError, match="outside the schema"):
        Agent("openai/m", output_schema={"$ref": "http://127.0.0.1:1/schema"})
    for prompts in ("one string", ["a", ""], ["a", None], ["half \ud83d"]):
        with pytest.raises(InputError):
            cluster.agent().batched_run(prompts)
    assert cluster.redis.leftovers() == []

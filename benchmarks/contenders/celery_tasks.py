"""Plain Celery's worker: a task a job, LiteLLM for the calls, and a PUBLISH for each chunk."""

import gc
import json
import os

import litellm
import redis
from by_hand import solve
from celery import Celery

URL, QUEUE = os.environ["CONTEST_REDIS_URL"], os.environ["CONTEST_QUEUE"]
app = Celery(broker=URL.replace("unix://", "redis+socket://"))
app.conf.update(task_default_queue=QUEUE, task_ignore_result=True, worker_enable_remote_control=False)
store = redis.Redis(connection_pool=redis.BlockingConnectionPool.from_url(URL, timeout=None, socket_timeout=None))


@app.task
def answer(position: int, question: str, model: str, workload: str) -> None:
    def ask(request: dict) -> str:
        pieces = []
        for chunk in litellm.completion(model=model, **request):
            if chunk.choices and (piece := chunk.choices[0].delta.content):
                pieces.append(piece)
                store.publish(f"{QUEUE}:events:{position}", json.dumps({"content": piece}))
        return "".join(pieces)

    try:
        text = solve(ask, question, workload)
    except Exception as error:
        text = repr(error)
    # A list costs less than a result backend.
    store.rpush(f"{QUEUE}:answers", json.dumps([position, text]))


gc.freeze()
gc.set_threshold(50_000, 20, 100)

"""Plain Celery on its gevent pool. CPU is the producer's and the worker's, without Redis's."""

import json
import subprocess
import sys
import time

import psutil
from celery_tasks import QUEUE, answer, store
from contest import CONCURRENCY, MODEL, WORKLOAD, race


def answer_all(questions: list[str]) -> list[str]:
    for position, question in enumerate(questions):
        answer.delay(position, question, f"openai/{MODEL}", WORKLOAD)
    answers = {}
    while len(answers) < len(questions):
        if popped := store.blpop(f"{QUEUE}:answers", timeout=1):
            position, text = json.loads(popped[1])
            answers[position] = text
        elif worker.poll() is not None:
            raise SystemExit("The Celery worker exited.")
    return [answers[position] for position in range(len(questions))]


command = [sys.executable, "-m", "celery", "--app=celery_tasks", "--quiet", "worker", "--pool=gevent"]
command += [f"--concurrency={CONCURRENCY}", "--without-gossip", "--without-mingle", "--without-heartbeat"]
worker = subprocess.Popen(command, stdout=sys.stderr)
try:
    race(answer_all, cpu=lambda: time.process_time() + sum(psutil.Process(worker.pid).cpu_times()[:2]))
finally:
    worker.kill()
    worker.wait()
    store.delete(QUEUE, f"{QUEUE}:answers", f"_kombu.binding.{QUEUE}")

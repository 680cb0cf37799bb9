"""Give several tasks to a reasoner and a main agent, and keep the answers even if some tasks fail.

STEPMILL_MODEL=openai/gpt-5.2 python examples/duo_batch.py
"""

from stepmill import BatchError, ReasoningDuo

tasks = ["Why is the sky blue?", "Is 221 a prime number?"]
try:
    answers = ReasoningDuo(output_type="final").batched_run(tasks)
except BatchError as error:
    print(error)
    answers = error.outputs
for task, answer in zip(tasks, answers, strict=True):
    print(task, repr(answer))

"""Submit a file of questions, one a line, and print the answers. Run it again, and it pays only for new lines.

STEPMILL_MODEL=openai/gpt-5.2 python examples/submit_batch.py examples/questions.txt
"""

import sys
from pathlib import Path

from stepmill import Agent

questions = [line for line in Path(sys.argv[1]).read_text(encoding="utf-8-sig").splitlines() if line.strip()]
batch = Agent(reasoning=True, reasoning_max_steps=5).submit(questions, name="example questions")
print(f"Batch {batch.id} reuses {batch.status().reused} of {len(questions)} answers.")
for result in batch.results():
    print(result.id, repr(result.content) if result.status == "completed" else result.problem)

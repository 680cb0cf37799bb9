"""Print steps and answers as they happen, with plain redis-py. Pub/sub alone misses what comes while it is away.

STEPMILL_REDIS_URL=redis://localhost python examples/consumer.py
"""

import json
import os

import redis

listener = redis.Redis.from_url(os.environ["STEPMILL_REDIS_URL"], socket_timeout=None).pubsub()
listener.psubscribe("stepmill:events:*")
for message in listener.listen():
    if message["type"] != "pmessage":
        print("Listening.", flush=True)
        continue
    event = json.loads(message["data"])
    if event["event"] == "ReasoningStep":
        print(event["job_id"], "step", repr(event["step"]["title"]), flush=True)
    elif event["event"] == "RunCompleted":
        print(event["job_id"], "answer", repr(event["result"]["content"]), flush=True)

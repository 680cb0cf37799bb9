"""Bare aiohttp, with no queue, record or events: the limit for one Python process."""

import os
from functools import partial

import aiohttp
import orjson
from by_hand import asolve
from contest import MODEL, WORKLOAD, answer_each, race, run

URL = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
HEADERS = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}


async def connect() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), headers=HEADERS, raise_for_status=True)


async def ask(request: dict) -> str:
    pieces, rest = [], b""
    async with session.post(URL, data=orjson.dumps({"model": MODEL, **request})) as response:
        async for data in response.content.iter_any():
            *events, rest = (rest + data).split(b"\n\n")
            for event in events:
                if event != b"data: [DONE]":
                    for choice in orjson.loads(event[6:])["choices"]:
                        pieces.append(choice["delta"].get("content") or "")
    return "".join(pieces)


session = run(connect())
race(lambda questions: run(answer_each(partial(asolve, ask, workload=WORKLOAD), questions)))
run(session.close())

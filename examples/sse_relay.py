"""Relay one job's events to browsers: `new EventSource("/jobs/JOB")`. It has no login, so it listens on loopback.

A browser that reconnects sends the last `seq` that it saw, and `after=` gives it exactly the rest.

    python examples/sse_relay.py 8080
"""

import sys

from aiohttp import web

from stepmill import Client, NotFoundError

client = Client()


async def relay(request: web.Request) -> web.StreamResponse:
    seen = request.headers.get("Last-Event-ID", "0")
    if not seen.isdecimal():
        raise web.HTTPBadRequest(text="Last-Event-ID must be a number")
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream", "Cache-Control": "no-store"})
    try:
        async for event in client.asubscribe(job=request.match_info["job"], after=int(seen)):
            await response.prepare(request)
            mark = f"id: {event.seq}\n" if hasattr(event, "seq") else ""
            await response.write(f"{mark}data: {event.model_dump_json()}\n\n".encode())
    except NotFoundError:
        raise web.HTTPNotFound from None
    # 204 tells the browser that there is nothing more to reconnect for.
    return response if response.prepared else web.Response(status=204)


app = web.Application()
app.router.add_get("/jobs/{job}", relay)
web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), handler_cancellation=True)

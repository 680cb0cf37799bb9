"""One worker process. With `--tethered`, it stops when its standard input closes."""

import atexit
import gc
import os
import socket
import sys

gc.disable()  # until the engine has started: importing LiteLLM makes a million objects and no garbage

from stepmill_worker.celery import app  # noqa: E402
from stepmill_worker.pool import stop_with_parent  # noqa: E402

if "--tethered" in sys.argv:
    stop_with_parent()
worker = app.Worker(hostname=f"stepmill-{os.getpid()}@{socket.gethostname()}", quiet=True)
worker.start()
atexit._run_exitfuncs()
sys.stdout.flush()
os._exit(worker.exitcode or 0)  # tearing LiteLLM's modules down would take half a second

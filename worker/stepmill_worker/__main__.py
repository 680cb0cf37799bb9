"""One worker process. With `--tethered`, standard input is a socket to the supervisor."""

import atexit
import contextlib
import gc
import os
import signal
import socket
import sys
import threading


def stop_with_supervisor() -> None:
    """The socket closes however the supervisor ends."""
    with contextlib.suppress(OSError):
        os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def say_ready(**_: object) -> None:
    with contextlib.suppress(OSError):
        os.write(0, b"!")


def main() -> None:
    gc.disable()  # until the engine has started: importing LiteLLM makes a million objects and no garbage
    from celery import signals

    from stepmill_worker.celery import app

    if "--tethered" in sys.argv:
        threading.Thread(target=stop_with_supervisor, name="tether", daemon=True).start()
        signals.worker_ready.connect(say_ready)
    worker = app.Worker(hostname=f"stepmill-{os.getpid()}@{socket.gethostname()}", quiet=True)
    worker.start()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    os._exit(worker.exitcode or 0)  # tearing LiteLLM's modules down would take half a second


main()

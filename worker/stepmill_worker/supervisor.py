"""Keeping some worker processes alive: `python -m stepmill_worker.supervisor COUNT`.

A producer's own supervisor stops when its standard input closes, and then removes the producer's folder.
"""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time

CANT_START = (2, 4)  # exit statuses for a wrong setting and for no Redis


class Supervisor:
    def __init__(self, count: int) -> None:
        self._children = [self._start(index) for index in range(count)]
        self._stopping = False

    def stop(self, number: int = signal.SIGTERM, *_: object) -> None:
        """Ask for a graceful stop. A second Ctrl-C, or SIGQUIT, hands the jobs back at once."""
        at_once = number == signal.SIGQUIT or (number == signal.SIGINT and self._stopping)
        self._stopping = True
        for child in self._children:
            child.send_signal(signal.SIGQUIT if at_once else signal.SIGTERM)

    def stop_with_owner(self) -> None:
        os.read(0, 1)
        self.stop()

    def run(self) -> int:
        status = 0
        replaced = False
        while not self._stopping:
            for index, child in enumerate(self._children):
                if child.poll() in CANT_START and not replaced:
                    status = child.returncode
                    self.stop()
                elif child.returncode is not None and not self._stopping:
                    print(f"A worker process ended with status {child.returncode}; starting another.", file=sys.stderr)
                    self._children[index], replaced = self._start(index), True
            time.sleep(0.05)
        for child in self._children:
            child.communicate()  # closing its input also stops one that started a moment too late for the signal
        return status

    @staticmethod
    def _start(index: int) -> subprocess.Popen[bytes]:
        environment = os.environ.copy()
        if (port := environment.get("STEPMILL_METRICS_PORT", "")).isdigit():
            environment["STEPMILL_METRICS_PORT"] = str(int(port) + index)
        command = [sys.executable, "-P", "-m", "stepmill_worker", "--tethered"]
        return subprocess.Popen(command, stdin=subprocess.PIPE, env=environment)


def main() -> int:
    supervisor = Supervisor(int(sys.argv[1]))
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, supervisor.stop)
    owner = os.environ.get("STEPMILL_OWNER")
    if owner:
        threading.Thread(target=supervisor.stop_with_owner, daemon=True).start()
    status = supervisor.run()
    if owner:
        shutil.rmtree(owner, ignore_errors=True)
    return status


if __name__ == "__main__":
    sys.exit(main())

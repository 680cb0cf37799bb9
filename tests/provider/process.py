"""Start and question the provider for benchmarks."""

import json
import subprocess
import sys
import urllib.request
from pathlib import Path
from typing import Self

from provider.address import environment


class ProviderProcess:
    """`python -m provider` for the length of a `with` block. Keywords are its options: `paced=True, steps=1`."""

    url: str

    def __init__(self, **options: float | bool | None) -> None:
        self._command = [sys.executable, "-m", "provider"]
        for name, value in options.items():
            flag = "--" + name.replace("_", "-")
            if value is not None and value is not False:
                self._command.append(flag if value is True else f"{flag}={value}")

    def __enter__(self) -> Self:
        self.process = subprocess.Popen(
            self._command, cwd=Path(__file__).parents[1], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.url = self.process.stdout.readline().strip()
        if not self.url:
            raise RuntimeError(f"The provider exited with status {self.process.wait()}")
        return self

    def __exit__(self, *_: object) -> None:
        # Closing its stdin is not enough while a forked child holds a copy of the pipe.
        self.process.terminate()
        self.process.communicate()

    @property
    def env(self) -> dict[str, str]:
        return environment(self.url)

    def stats(self) -> dict:
        return self._ask("/stats", None)

    def reset(self) -> None:
        self._ask("/reset", b"")

    def _ask(self, path: str, data: bytes | None) -> dict:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(self.url + path, data) as response:
            return json.load(response)

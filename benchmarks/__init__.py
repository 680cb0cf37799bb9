"""Measurements against the simulated provider. `python -m benchmarks [SECTION…]` prints them as Markdown."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))  # the simulated provider and the rig

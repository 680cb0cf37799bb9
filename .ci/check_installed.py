"""Run a batch and its report with an installed `stepmill` command, away from the checkout."""

import json
import sys
import tempfile

from provider import Provider, answer_to
from rig import Cluster

with tempfile.TemporaryDirectory() as folder, Provider() as provider:
    machine = Cluster(folder, None, provider, model="openai/gpt-4o-mini")
    del machine.env["PYTHONPATH"]
    file = machine.questions(["Does it work?"])
    assert json.loads(machine.cli("run", file, command=sys.argv[1:]).stdout)["content"] == answer_to("Does it work?")
    machine.cli("report", file, "-o", "report.html", command=sys.argv[1:])
print("The installed command runs a batch.")

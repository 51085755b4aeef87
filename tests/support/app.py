"""The real app, started as a person starts it."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

from tests.support.requirements import free_port


@dataclass
class App:
    url: str
    process: subprocess.Popen


@contextmanager
def serving(home, *arguments, program=(sys.executable, "-m", "statereel"), port=None, **popen):
    command = [*program, "serve", *arguments, "--port", port or free_port(), "--no-browser", "--json"]
    environment = os.environ | {"STATEREEL_HOME": str(home)} | popen.pop("env", {})
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, env=environment, **popen) as process:
        try:
            yield App(json.loads(process.stdout.readline())["url"], process)
        finally:
            process.kill()

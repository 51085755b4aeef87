"""Calls a function in an interpreter that has statereel's dependencies.

That is this process, unless a saved test has loaded statereel from a tool install. The test's project may then
have only LangGraph, so the tool's own interpreter is started, and answers each call with a line of JSON.
"""

import atexit
import json
import signal
import subprocess
import sys
import threading
from importlib import import_module
from pathlib import Path
from typing import Any

from statereel.bridge import host
from statereel.errors import Refused

_START = "import runpy, sys; runpy.run_path(sys.argv[1]); from statereel.bridge.tool_install import serve; serve()"

_process: "subprocess.Popen[bytes] | None" = None
_lock = threading.Lock()


def connect(python: str) -> None:
    """Sends all later calls to this interpreter. It is started at once, because a replay does not let new programs
    start.
    """
    global _process
    _process = subprocess.Popen(
        [python, "-P", "-c", _START, str(Path(__file__).with_name("import_package.py"))],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    atexit.register(_process.communicate)
    host.relay_to(lambda service, arguments: call("statereel.bridge.services", service, *arguments))


def call(module: str, function: str, *arguments: Any) -> Any:
    """Calls `module.function`. Its arguments and its result are JSON data."""
    if _process is None:
        return getattr(import_module(module), function)(*arguments)
    assert _process.stdin and _process.stdout
    with _lock:
        try:
            _process.stdin.write(json.dumps([module, function, *arguments]).encode() + b"\n")
            _process.stdin.flush()
            answer = json.loads(_process.stdout.readline())
        except (OSError, ValueError):
            raise Refused("statereel's own process has ended. Check that `statereel --help` works.") from None
    if "refused" in answer:
        raise Refused(answer["refused"])
    return answer["result"]


def serve() -> None:
    """Answers calls from standard input until that ends. This runs in the tool's interpreter."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C in pdb reaches it too. It ends with its input.
    for line in sys.stdin:
        try:
            answer = {"result": call(*json.loads(line))}
        except Refused as refusal:
            answer = {"refused": str(refusal)}
        except Exception as error:  # the other tests still need this process
            answer = {"refused": f"{type(error).__name__}: {error}"}
        print(json.dumps(answer), flush=True)

"""Kills the worker, the command or the server in mid-run, and checks what is left."""

import json
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack

import psutil

import statereel
from statereel.storage import Store, home
from tests.support.app import serving

KINDS = ["worker", "command", "server"]
STEPS = 100_000
GRAPH = """
from typing import Annotated, TypedDict
from langgraph.graph import START, StateGraph, add_messages

class State(TypedDict):
    messages: Annotated[list, add_messages]

builder = StateGraph(State).add_node("more", lambda state: {"messages": [str(len(state["messages"]))]})
graph = builder.add_edge(START, "more").add_edge("more", "more").compile()
"""


def until(ready, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := ready()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return result


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def kill_and_check(kind, chance, folder):
    (folder / "endless.py").write_text(GRAPH)
    id = statereel.run(f"{folder / 'endless.py'}:graph", prompt="0", max_steps=1).id
    with ExitStack() as stack:
        if kind == "server":
            app = stack.enter_context(serving(home()))
            body = json.dumps({"at": 1, "settings": {"max_steps": STEPS}}).encode()
            urllib.request.urlopen(f"{app.url}reel/runs/{id}/continue", body).close()
            parent = app.process
        else:
            command = [sys.executable, "-m", "statereel", "continue", id, "--max-steps", str(STEPS)]
            parent = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
            stack.callback(parent.kill)
        with Store() as store:
            until(lambda: store.summary(id).length > 2)
        time.sleep(chance.random() * 0.3)
        workers, shown = psutil.Process(parent.pid).children(), statereel.load(id)
        assert shown.status == "running" and workers
        time.sleep(chance.random() * 0.02)
        for victim in workers if kind == "worker" else [parent]:
            victim.kill()
        assert parent.wait(60) == 1 or kind != "worker"
        until(lambda: all(map(is_gone, workers)))
    left = statereel.load(id)
    assert left.status == "stopped", left.outcome
    assert left.snapshots[: len(shown.snapshots)] == shown.snapshots
    after = left.invoke(max_steps=2)
    assert after.id == id
    assert [message["content"] for message in after.snapshots[-1].values["messages"]] == list(
        map(str, range(len(left.snapshots) + 2))
    )

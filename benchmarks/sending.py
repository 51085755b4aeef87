"""Sending a recorded request again, as the app does it: through a worker that has already loaded the graph."""

import os
import statistics
from pathlib import Path

from benchmarks.measures import Table, timed
from statereel.model.request_changes import RequestChange, Rewrite
from statereel.model.requests import Cursor, RunExperiment, Start
from statereel.project.targets import parse_target
from statereel.storage import Store
from statereel.worker.pool import POOL
from tests.support.planted import Planted

_REPEATS = 7
_AGENT = '''
from langchain.agents import create_agent
from statereel.offline import OfflineModel

def calculator(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b

graph = create_agent(OfflineModel(), [calculator], system_prompt="Be brief.")
'''


def _row(file: Path, messages: int) -> list[str]:
    history = [
        {"type": ("human", "ai")[number % 2], "content": f"Message {number}. " + f"{number * 7919:09} " * 100}
        for number in range(messages)
    ]
    run = POOL.call(Start(parse_target(f"{file}:graph"), "What is 12 plus 8?", {"messages": history}))
    with Store() as store:
        added, before = [], _stored_bytes(store)
        for number in range(_REPEATS):
            request = RunExperiment(Cursor(run), change=RequestChange(rewrites=[Rewrite("brief", f"brief, {number}")]))
            whole = timed(lambda: POOL.call(request))  # noqa: B023 (it is called at once)
            added.append(whole - store.experiments(run, id=request.id)[0].samples[0].ms / 1000)
        size = (_stored_bytes(store) - before) / _REPEATS
    return [f"{messages:,} messages of 1 kB", f"{statistics.median(added):.2f} s", f"{size / 1000:.1f} kB"]


def _stored_bytes(store: Store) -> float:
    with store.one_transaction() as db:
        values = db.execute("SELECT total(length(text) + coalesce(length(blob), 0)) FROM nodes").fetchone()[0]
        return float(values + db.execute("SELECT total(length(body)) FROM records").fetchone()[0])


def measure(folder: Path) -> Table:
    os.environ["STATEREEL_HOME"] = str(folder / "home")
    (file := folder / "agent.py").write_text(_AGENT, encoding="utf-8")
    return [["Sending again, after", "added to the model's time", "stored for a try"], _row(file, 10), _row(file, 1000)]


def measure_samples(folder: Path) -> Table:
    """The scripted model answers at once, so all the time is statereel's and LangChain's."""
    planted = Planted(2_000, "one", seed=0)
    run = planted.record()
    with Store() as store:
        before = _stored_bytes(store)
        took = timed(lambda: run.sample(n=100, calls="waive"))
        table, samples = store.load(run.id).table, store.experiments(run.id)[0].samples
        replies = [table.nodes[sample.reply or ""] for sample in samples]
        beyond = _stored_bytes(store) - before - sum(len(node.text) + len(node.blob or b"") for node in replies)
    size = sum(map(len, planted.sentences))
    return [
        ["100 samples of", "our time a call", "stored beyond the replies"],
        [f"a request of {size / 1000:.0f} kB", f"{took * 10:.0f} ms", f"{beyond / 1000:.0f} kB"],
    ]

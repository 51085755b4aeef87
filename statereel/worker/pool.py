"""Hands requests to warm workers. A worker serves one project, and is replaced when its files change."""

import atexit
import importlib.util
import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from statereel.errors import Refused
from statereel.model.graph import TargetInfo
from statereel.model.records import Failure, Outcome, Target, from_data, to_data
from statereel.model.requests import Describe, ListGraphs
from statereel.model.run import Run
from statereel.project import Project
from statereel.store import Store, home
from statereel.store.runs import ABANDONED
from statereel.targets import is_project, project_targets

_GRACE_SECONDS = 0.7
_MOST_IDLE = 3
_LIVE_CHARS = 4000
_BUILT_IN = "statereel.demos."
_SLOW_IMPORT = "langchain.agents"
CONTINUE = "Continue from the last snapshot."


def _saved_at(path: str) -> int | None:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None


def _unchanged(sources: dict[str, int | None]) -> bool:
    return all(_saved_at(path) == at for path, at in sources.items())


class _Worker:
    def __init__(self, *preload: str) -> None:
        # -P keeps the working folder off the path: the target decides what goes there.
        command = [sys.executable, "-P", "-m", "statereel.worker.process", *preload]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=_environment())
        self.project: str | None = None
        self.sources: dict[str, int | None] = {}

    def send(self, message: dict[str, Any]) -> None:
        assert self.process.stdin
        with suppress(OSError, ValueError):  # a dead worker shows as the end of its output
            self.process.stdin.write(json.dumps(message).encode() + b"\n")
            self.process.stdin.flush()

    def is_fit(self) -> bool:
        return self.process.poll() is None and _unchanged(self.sources)

    def kill(self) -> None:
        if self.process.poll() is None:
            with suppress(psutil.Error):
                for child in psutil.Process(self.process.pid).children(recursive=True):
                    child.kill()
            self.process.kill()

    def close(self) -> None:
        self.kill()
        self.process.wait()
        for path, saved in self.sources.items():
            if path.endswith(".py") and _saved_at(path) != saved:
                # Python trusts bytecode to the second, and a file may be saved twice in one.
                with suppress(OSError):
                    os.unlink(importlib.util.cache_from_source(path))
        for pipe in (self.process.stdin, self.process.stdout):
            with suppress(OSError):
                pipe.close() if pipe else None


def _environment() -> dict[str, str]:
    """From a checkout that is not installed, the worker has to be told where statereel is."""
    root = Path(__file__).parents[2]
    if not (root / "pyproject.toml").is_file():
        return dict(os.environ)
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(root)]))}


class Job:
    """A request on its way. `wait` gives its result, or raises the refusal."""

    def __init__(self, worker: _Worker, folder: Path, release: Callable[["Job", _Worker], None]) -> None:
        self.run: str | None = None
        self.snapshots = 0
        self.live_text = ""
        self.failure: Failure | None = None
        """Why the worker ended in mid-run, if it did."""
        self.sources: dict[str, int | None] = {}
        self.started = threading.Event()
        self.done = threading.Event()
        self._worker, self._folder, self._release = worker, folder, release
        self._answer: dict[str, Any] = {}
        self._stopped: Failure | None = None
        self._lock = threading.Lock()
        threading.Thread(target=self._follow, daemon=True).start()

    def wait(self) -> Any:
        self.done.wait()
        if "refused" in self._answer:
            raise Refused(self._answer["refused"])
        return self._answer["result"]

    def stop(self, why: Failure) -> None:
        """Between steps if that is soon, else by force: every snapshot is in the store already."""
        with self._lock:
            if self._answer:
                return
            self._stopped = why
            self._worker.send({"stop": to_data(why)})
        if not self.done.wait(_GRACE_SECONDS):
            with self._lock:
                if not self._answer:
                    self._worker.kill()
        self.done.wait()

    def _follow(self) -> None:
        answer: dict[str, Any] = {}
        try:
            for line in self._worker.process.stdout or ():
                event = json.loads(line) if line.endswith(b"\n") else {}
                if "started" in event:
                    self.run = event["started"]
                    self.started.set()
                elif "snapshot" in event:
                    self.snapshots, self.live_text = event["snapshot"] + 1, ""
                elif "token" in event:
                    self.live_text = (self.live_text + event["token"])[-_LIVE_CHARS:]
                elif event:
                    self._worker.sources |= event["sources"]
                    answer, self.sources = event, dict(self._worker.sources)
                    break
        finally:
            with self._lock:
                if "refused" in answer and self.run:
                    # The store failed in mid-run. Only the worker's end shows the run as stopped.
                    self._stopped = Failure("StoreError", answer["refused"], advice=CONTINUE)
                    self._worker.kill()
                    answer = {}
                self._answer = answer or self._after_death()
            self._release(self, self._worker)
            self.started.set()
            self.done.set()

    def _after_death(self) -> dict[str, Any]:
        status = self._worker.process.wait()
        cause = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        failure = self._stopped or Failure("WorkerExit", f"The process that ran the graph {cause}.", advice=CONTINUE)
        if self.run is None:
            return {"refused": f"{failure.message} The graph had not started: look at what its file does on import."}
        self.failure = failure
        with suppress(Refused), Store(self._folder) as store:  # a full disk cannot be told that it is full
            store.abandon(self.run, Outcome("stopped", error=failure))
        return {"result": self.run}


class Pool:
    def __init__(self) -> None:
        self._idle: list[_Worker] = []
        self._failures: dict[str, Failure] = {}
        self._busy: dict[Job, _Worker] = {}
        self._lock = threading.Lock()
        self._keep_spare = False
        self._described: dict[str, tuple[TargetInfo, dict[str, int | None]]] = {}
        atexit.register(self.close)

    def warm(self) -> None:
        """Start a worker now, and from here on replace one that is lost."""
        with self._lock:
            self._keep_spare = True
            if not self._idle and not self._busy:
                self._idle.append(_Worker(_SLOW_IMPORT))

    def submit(self, request: Any, tokens: bool = False) -> Job:
        folder, target = home(), _target_of(request)
        project = (
            "" if target is None or target.location.startswith(_BUILT_IN) else f"{target.folder}|{target.location}"
        )
        with self._lock:
            worker = self._take(project)
            if target and is_project(target.location):
                worker.sources |= {path: _saved_at(path) for path in _project_files(target)}
            job = Job(worker, folder, self._release)
            self._busy[job] = worker
        worker.send(
            {
                "kind": type(request).__name__,
                "request": to_data(request),
                "home": str(folder),
                "tokens": tokens,
            }
        )
        return job

    def call(self, request: Any) -> Any:
        return self.submit(request).wait()

    def begin(self, request: Any) -> str:
        """The run's id, as soon as the graph has started."""
        job = self.submit(request, tokens=True)
        job.started.wait()
        return job.run or str(job.wait())

    def describe(self, target: Target) -> TargetInfo:
        """Remembered until one of the target's files is saved: building a graph may be slow."""
        info, sources = self._described.get(repr(target), (None, {}))
        if info is None or not _unchanged(sources):
            job = self.submit(Describe(target))
            info = from_data(TargetInfo, job.wait())
            self._described[repr(target)] = info, job.sources
        return info

    def list_graphs(self, target: Target) -> list[Target]:
        if is_project(target.location):
            return project_targets(target)
        return [from_data(Target, item) for item in self.call(ListGraphs(target))]

    def job_of(self, run: str) -> Job | None:
        with self._lock:
            return next((job for job in self._busy if job.run == run), None)

    def explain(self, run: Run) -> None:
        """Puts in why the run stopped, where the store could not take it."""
        if run.error == ABANDONED and run.id in self._failures:
            run.outcome = Outcome("stopped", error=self._failures[run.id])

    def close(self) -> None:
        with self._lock:
            self._keep_spare = False
            idle, busy, self._idle = self._idle, list(self._busy.values()), []
        for worker in idle:
            worker.close()
        for worker in busy:
            worker.kill()

    def _take(self, project: str) -> _Worker:
        for worker in [worker for worker in self._idle if not worker.is_fit()]:
            self._idle.remove(worker)
            worker.close()
        # A worker that has served demos alone has imported nothing that could clash with a project.
        ranked = [w for w in self._idle if w.project == project] + [w for w in self._idle if not w.project]
        worker = ranked[0] if ranked else _Worker()
        if ranked:
            self._idle.remove(worker)
        worker.project = project
        return worker

    def _release(self, job: Job, worker: _Worker) -> None:
        with self._lock:
            self._busy.pop(job, None)
            if job.run and job.failure:
                self._failures[job.run] = job.failure
            self._idle.append(worker)
            unfit = [other for other in self._idle if not other.is_fit()] or self._idle[:-_MOST_IDLE]
            self._idle = [other for other in self._idle if other not in unfit]
            if self._keep_spare and not self._idle:
                self._idle.append(_Worker(_SLOW_IMPORT))
        for other in unfit:
            other.close()


def _target_of(request: Any) -> Target | None:
    cursor = getattr(request, "cursor", None)
    if cursor is None or cursor.target:
        return (cursor or request).target
    with Store() as store:
        return store.target_of(cursor.run)


def _project_files(target: Target) -> list[str]:
    with suppress(Refused):  # the worker reports a file that cannot be read
        env = Project.read(Path(target.location)).env_file()
        return [target.location, *([str(env)] if env else [])]
    return [target.location]


POOL = Pool()

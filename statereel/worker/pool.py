"""Sends requests to worker processes that are kept running, and follows each request to its result.

A worker serves one project on one interpreter, and is replaced when one of the project's files changes.
"""

import atexit
import glob
import importlib.util
import json
import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs
import psutil

from statereel.bridge import host
from statereel.bridge.host import detached
from statereel.errors import NotAllowed, Refused
from statereel.model.graph import TargetInfo
from statereel.model.records import Failure, Outcome, Target, from_data, stopped, to_data
from statereel.model.requests import Describe, ListGraphs
from statereel.model.run import Run
from statereel.project.targets import is_project, project_targets
from statereel.storage import Store, home
from statereel.storage.store import ABANDONED
from statereel.worker import PREPARE, interpreters

_BOOT = Path(__file__).with_name("boot.py")

_GRACE_SECONDS = 0.7
_LIVE_CHARS = 4000
_MOST_IDLE = 3  # besides the spare
_BUILT_IN = "statereel.demos."
_SLOW_IMPORT = "langchain.agents"


def saved_at(path: str) -> int | None:
    """Returns a file's modification time in nanoseconds, or None if it is missing."""
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None


def unchanged(sources: dict[str, int | None]) -> bool:
    """Returns whether each file still has the given modification time."""
    return all(saved_at(path) == at for path, at in sources.items())


class _Worker:
    """One worker process, as its parent sees it."""

    def __init__(self, python: str | None, *preload: str) -> None:
        """Starts the process.

        `python` is None for statereel's own interpreter. `preload` names modules to import early.
        """
        self.python = python
        # Nothing is written to a project's environment, so its bytecode goes to statereel's cache.
        self._bytecode = platformdirs.user_cache_path("statereel", appauthor=False) / "bytecode" if python else None
        # -P keeps the script's folder off the path: the target decides what goes there.
        flags = ["-P", "-B"] if python else ["-P"]
        self.process = subprocess.Popen(
            [python or sys.executable, *flags, str(_BOOT), str(self._bytecode or ""), *preload],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_environment(python),
            **detached(),
        )
        threading.Thread(target=self._end_orphans, daemon=True).start()
        self._sending = threading.Lock()
        self.project: str | None = None
        self.sources: dict[str, int | None] = {}
        """The modification time of each file that it has loaded.

        Never changed in place, since other threads read it.
        """
        self.is_retired = False

    def send(self, message: dict[str, Any]) -> None:
        assert self.process.stdin
        with self._sending, suppress(OSError, ValueError):  # a dead worker shows as the end of its output
            self.process.stdin.write(json.dumps(message).encode() + b"\n")
            self.process.stdin.flush()

    def note_source(self, path: str, saved: int | None) -> None:
        self.sources = self.sources | {path: saved}

    def forget_source(self, path: str) -> None:
        self.sources = {other: saved for other, saved in self.sources.items() if other != path}

    def is_fit(self) -> bool:
        """Returns whether it can take a request: it is alive, not retired, and its files are unchanged."""
        return not self.is_retired and self.process.poll() is None and unchanged(self.sources)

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
            if path.endswith(".py") and saved_at(path) != saved:
                # Python compares bytecode's timestamp in whole seconds, and a file may be saved twice in one.
                with suppress(OSError):
                    self._remove_bytecode(Path(path))
        for pipe in (self.process.stdin, self.process.stdout):
            with suppress(OSError):
                pipe.close() if pipe else None

    def _remove_bytecode(self, source: Path) -> None:
        if self._bytecode is None:
            os.unlink(importlib.util.cache_from_source(str(source)))
            return
        folder = self._bytecode / source.parent.relative_to(source.anchor)
        for compiled in folder.glob(f"{glob.escape(source.stem)}.*.pyc"):
            compiled.unlink()

    def _end_orphans(self) -> None:
        """When the worker ends, kills its process group.

        Programs that it started would otherwise hold its pipes open.
        """
        self.process.wait()
        if sys.platform != "win32":
            with suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)


def _environment(python: str | None) -> dict[str, str]:
    """Returns a worker's variables, with its virtual environment activated for the programs that a graph starts."""
    environment = dict(os.environ)
    if python and (Path(python).parents[1] / "pyvenv.cfg").is_file():
        programs = Path(python).parent
        environment["VIRTUAL_ENV"] = str(programs.parent)
        environment["PATH"] = os.pathsep.join([str(programs), *os.get_exec_path()])
    return environment


def _event_in(line: bytes) -> dict[str, Any]:
    """Parses a line from a worker. Returns {} for one that a kill cut off, or that other start-up code printed."""
    try:
        event = json.loads(line)
    except ValueError:
        return {}
    return event if isinstance(event, dict) else {}


class Job:
    """A request that was sent to a worker, with its progress so far."""

    def __init__(self, worker: _Worker, folder: Path, release: Callable[["Job", _Worker], None]) -> None:
        self.run: str | None = None
        self.snapshots = 0
        self.experiment: str | None = None
        """The id of the experiment that it is adding to, once that is stored."""
        self.samples = 0
        self.note = ""
        """What the experiment is waiting for, such as the end of a rate limit."""
        self.live_text = ""
        self.failure: Failure | None = None
        """Why the worker ended in the middle of the run, if it did."""
        self.started = threading.Event()
        self.done = threading.Event()
        self.prompts: queue.Queue[str | None] = queue.Queue()
        """The debugger's prompts, each waiting for a call of `answer`. Only an attended request has any."""
        self._worker, self._folder, self._release = worker, folder, release
        self._answer: dict[str, Any] = {}
        self._stopped: Failure | None = None
        self._busy_at = ""
        self._lock = threading.Lock()
        threading.Thread(target=self._follow, daemon=True).start()

    @property
    def sources(self) -> dict[str, int | None]:
        """The files that its worker has loaded so far."""
        return self._worker.sources

    def wait(self) -> Any:
        """Waits for the request's result and returns it, or raises Refused."""
        self.done.wait()
        if "needs" in self._answer:
            raise NotAllowed(self._answer["refused"], self._answer["needs"])
        if "refused" in self._answer:
            raise Refused(self._answer["refused"])
        return self._answer["result"]

    def answer(self, answer: Any) -> None:
        """Replies to the worker's pending prompt or question."""
        self._worker.send({"answer": answer})

    @property
    def is_stopping(self) -> bool:
        return self._stopped is not None

    def stop_sending(self, why: Failure) -> None:
        """Asks an experiment to send no more, and returns at once. It keeps the replies that are on their way."""
        with self._lock:
            if not self._answer:
                self._stopped = why
                self._worker.send({"stop": to_data(why)})

    def stop(self, why: Failure) -> None:
        """Asks the run to stop between steps, and kills the worker if that takes long.

        Every snapshot is already stored.
        """
        with self._lock:
            if self._answer:
                return
            self._stopped, self._busy_at = why, ""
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
                event = _event_in(line)
                if "started" in event:
                    self.run = event["started"]
                    self.started.set()
                elif "snapshot" in event:
                    self.snapshots, self.live_text = event["snapshot"] + 1, ""
                elif "experiment" in event:
                    self.experiment, self.samples, self.note = event["experiment"], event["samples"], event["note"]
                    self.started.set()
                elif "token" in event:
                    self.live_text = (self.live_text + event["token"])[-_LIVE_CHARS:]
                elif "source" in event:
                    self._worker.note_source(event["source"], event["saved"])
                elif "written" in event:
                    self._worker.forget_source(event["written"])
                elif "ask" in event:
                    self.answer(host.ask(event["ask"], *event["arguments"]))
                elif "prompt" in event:
                    self.prompts.put(event["prompt"])
                elif "busy_at" in event:
                    self._busy_at = event["busy_at"]
                elif event:
                    answer = event
                    break
        finally:
            with self._lock:
                if "refused" in answer and self.run:
                    # The store failed during the run. Unless its worker ends, the run would still show as running.
                    self._stopped = stopped(answer["refused"], "StoreError")
                    self._worker.kill()
                    answer = {}
                if answer.get("unfit"):
                    self._worker.is_retired = True
                self._answer = answer or self._after_death()
            self._release(self, self._worker)
            self.started.set()
            self.done.set()

    def _after_death(self) -> dict[str, Any]:
        status = self._worker.process.wait()
        cause = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        failure = self._stopped or stopped(f"The process that ran the graph {cause}.", "WorkerExit")
        if self.experiment:
            return {"result": self.experiment}
        if self.run is None:
            where = f"it was at {self._busy_at}" if self._busy_at else "look at what its file does on import."
            return {"refused": f"{failure.message} The graph had not started: {where}".strip()}
        self.failure = failure
        with suppress(Refused), Store(self._folder) as store:  # a full disk rejects this write too
            store.abandon(self.run, Outcome("stopped", error=failure))
        return {"result": self.run}


class Pool:
    """The worker processes of this process. `POOL` is the only instance."""

    def __init__(self) -> None:
        self._idle: list[_Worker] = []
        self._failures: dict[str, Failure] = {}
        self._busy: dict[Job, _Worker] = {}
        self._lock = threading.Lock()
        self._keep_spare = False
        self._loads: dict[tuple[str, str], Job] = {}
        self._loads_lock = threading.RLock()
        atexit.register(self.close)

    def warm(self, target: Target | None, at_once: bool = True) -> None:
        """From now on keeps a spare worker, which has imported LangGraph and no project.

        The first is for the target's interpreter. Without `at_once`, it waits for `prepare` or a request.
        """
        with self._lock:
            self._keep_spare = True
            if at_once and not self._idle and not self._busy:
                self._idle.append(_spare(_python_of(target)))

    def prepare(self, run: Run) -> None:
        """Readies the worker that would preview an edit at the run's end. None of the project's code is imported."""
        target = next((item.target for item in reversed(run.invocations) if item.target), None)
        with self._lock:
            if self._keep_spare and not self._idle and not self._busy:
                self._idle.append(_spare(None))  # never the interpreter that a run names: viewing starts no program
            worker = self._idle_for(_project_of(target), _python_of(target))
            if worker and target and run.status != "running":
                worker.send({"kind": PREPARE, "run": run.id, "home": str(home())})

    def submit(self, request: Any, tokens: bool = False, is_attended: bool = False) -> Job:
        """Sends a request to a worker and returns at once.

        With `tokens`, the job collects a model's text as it streams. With `is_attended`, the caller must answer the
        job's debugger prompts.
        """
        folder, target = home(), _target_of(request)
        python = _python_of(target)
        interpreters.check(python)
        with self._lock:
            worker = self._take(_project_of(target), python)
            job = Job(worker, folder, self._release)
            self._busy[job] = worker
        worker.send(
            {
                "kind": type(request).__name__,
                "request": to_data(request),
                "home": str(folder),
                "tokens": tokens,
                "is_attended": is_attended,
            }
        )
        return job

    def call(self, request: Any) -> Any:
        """Sends a request and waits for its result."""
        return self.submit(request).wait()

    def begin(self, request: Any) -> str:
        """Sends a request, and returns the run's id as soon as the graph has started."""
        job = self.submit(request, tokens=True)
        job.started.wait()
        return job.run or str(job.wait())

    def load(self, request: Describe | ListGraphs) -> Job:
        """Returns the job that loads a graph.

        Loading may be slow, so callers share one job until a file it read is saved.
        """
        key = _project_of(request.target), repr(request)
        with self._loads_lock:
            job = self._loads.get(key)
            if job and not job.done.is_set():
                # Only code counts here: an import may well be changing its own data files.
                if unchanged({path: saved for path, saved in job.sources.items() if path.endswith(".py")}):
                    return job
                self.reload(request.target)
            elif job and unchanged(job.sources):
                return job
            self._loads[key] = self.submit(request)
            return self._loads[key]

    def describe(self, target: Target) -> TargetInfo:
        return from_data(TargetInfo, self.load(Describe(target)).wait())

    def stop_loading(self, target: Target) -> None:
        """Stops each request for the target's project whose graph has not started.

        They all wait for the same import.
        """
        with self._lock:
            jobs = [job for job, worker in self._busy.items() if worker.project == _project_of(target)]
        for job in (job for job in jobs if not job.started.is_set()):
            job.stop(stopped(f"Loading {target.name} was stopped."))

    def reload(self, target: Target) -> None:
        """Makes the next request import the target's project again. A run in progress finishes on the old code."""
        project = _project_of(target)
        interpreters.forget()
        with self._loads_lock:
            with self._lock:
                for worker in [*self._idle, *self._busy.values()]:
                    if worker.project == project:
                        worker.is_retired = True
            self.stop_loading(target)
            self._loads = {key: job for key, job in self._loads.items() if key[0] != project}

    def list_graphs(self, target: Target) -> list[Target]:
        if is_project(target.location):
            return project_targets(target)
        return [from_data(Target, item) for item in self.call(ListGraphs(target))]

    def job_of(self, run: str) -> Job | None:
        """Returns the job that is running the run with this id, if any."""
        with self._lock:
            return next((job for job in self._busy if job.run == run), None)

    def explain(self, run: Run) -> None:
        """Sets the reason why the run stopped, if the store was unable to save it."""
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

    def _take(self, project: str, python: str | None) -> _Worker:
        """Returns an idle worker that suits the project and the interpreter, or starts a new one."""
        for unfit in [worker for worker in self._idle if not worker.is_fit()]:
            self._idle.remove(unfit)
            unfit.close()
        if worker := self._idle_for(project, python):
            self._idle.remove(worker)
        worker = worker or _Worker(python)
        worker.project = project
        return worker

    def _idle_for(self, project: str, python: str | None) -> _Worker | None:
        # A worker that has served demos alone has imported nothing that could clash with a project.
        idle = [worker for worker in self._idle if worker.python == python]
        return next(iter([w for w in idle if w.project == project] + [w for w in idle if not w.project]), None)

    def _release(self, job: Job, worker: _Worker) -> None:
        with self._lock:
            self._busy.pop(job, None)
            if job.run and job.failure:
                self._failures[job.run] = job.failure
            self._idle.append(worker)
            spare = self._idle_for("", worker.python)
            others = [other for other in self._idle if other is not spare]
            unfit = [other for other in self._idle if not other.is_fit()] or others[:-_MOST_IDLE]
            self._idle = [other for other in self._idle if other not in unfit]
            if self._keep_spare and not self._idle_for("", worker.python):
                with suppress(OSError):  # its interpreter is gone, which the next request will report
                    self._idle.append(_spare(worker.python))
        for other in unfit:
            other.close()


def _spare(python: str | None) -> _Worker:
    # The demos need that import. A project's environment may not have it.
    return _Worker(python) if python else _Worker(None, _SLOW_IMPORT)


def _python_of(target: Target | None) -> str | None:
    return None if target is None or interpreters.is_own(target.python) else target.python


def _project_of(target: Target | None) -> str:
    if target is None or target.location.startswith(_BUILT_IN):
        return ""
    return f"{target.folder}|{target.location}"


def _target_of(request: Any) -> Target | None:
    cursor = getattr(request, "cursor", None)
    if cursor is None or cursor.target:
        return (cursor or request).target
    with Store() as store:
        run = store.load(cursor.run)
        targets = [invocation.target for invocation in run.invocations]
        if all(target == targets[-1] for target in targets):
            return targets[-1] if targets else None
        return run.invocation_at(run.at(cursor.at)).target or targets[-1]


POOL = Pool()

"""Hands requests to warm workers. A worker serves one project on one interpreter, until its files change."""

import atexit
import threading
from contextlib import suppress
from typing import Any

from statereel.model.graph import TargetInfo
from statereel.model.records import Failure, Outcome, Target, from_data, stopped, to_data
from statereel.model.requests import Describe, ListGraphs
from statereel.model.run import Run
from statereel.store import Store, home
from statereel.store.runs import ABANDONED
from statereel.targets import is_project, project_targets
from statereel.worker import interpreters
from statereel.worker.handle import Worker, unchanged
from statereel.worker.job import Job

_MOST_IDLE = 3
_BUILT_IN = "statereel.demos."
_SLOW_IMPORT = "langchain.agents"


class Pool:
    def __init__(self) -> None:
        self._idle: list[Worker] = []
        self._failures: dict[str, Failure] = {}
        self._busy: dict[Job, Worker] = {}
        self._lock = threading.Lock()
        self._keep_spare = False
        self._loads: dict[tuple[str, str], Job] = {}
        self._loads_lock = threading.RLock()
        atexit.register(self.close)

    def warm(self, target: Target | None) -> None:
        """Start a worker for the target's interpreter now, and from here on replace one that is lost."""
        with self._lock:
            self._keep_spare = True
            if not self._idle and not self._busy:
                self._idle.append(_spare(_python_of(target)))

    def submit(self, request: Any, tokens: bool = False, is_attended: bool = False) -> Job:
        """The caller of an attended request answers the job's prompts."""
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
        return self.submit(request).wait()

    def begin(self, request: Any) -> str:
        """The run's id, as soon as the graph has started."""
        job = self.submit(request, tokens=True)
        job.started.wait()
        return job.run or str(job.wait())

    def load(self, request: Describe | ListGraphs) -> Job:
        """Loading may be slow, so all who ask share one job, until a file that it read is saved."""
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
        """Ends every request for the target's project whose graph has not started: they wait for the same import."""
        with self._lock:
            jobs = [job for job, worker in self._busy.items() if worker.project == _project_of(target) and not job.run]
        for job in jobs:
            job.stop(stopped(f"Loading {target.name} was stopped."))

    def reload(self, target: Target) -> None:
        """The next request imports the target's project anew. A run in progress ends on the code that it has."""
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

    def _take(self, project: str, python: str | None) -> Worker:
        for worker in [worker for worker in self._idle if not worker.is_fit()]:
            self._idle.remove(worker)
            worker.close()
        # A worker that has served demos alone has imported nothing that could clash with a project.
        idle = [worker for worker in self._idle if worker.python == python]
        ranked = [w for w in idle if w.project == project] + [w for w in idle if not w.project]
        worker = ranked[0] if ranked else Worker(python)
        if ranked:
            self._idle.remove(worker)
        worker.project = project
        return worker

    def _release(self, job: Job, worker: Worker) -> None:
        with self._lock:
            self._busy.pop(job, None)
            if job.run and job.failure:
                self._failures[job.run] = job.failure
            self._idle.append(worker)
            unfit = [other for other in self._idle if not other.is_fit()] or self._idle[:-_MOST_IDLE]
            self._idle = [other for other in self._idle if other not in unfit]
            if self._keep_spare and not self._idle:
                with suppress(OSError):  # its interpreter has gone, which the next request is told
                    self._idle.append(_spare(worker.python))
        for other in unfit:
            other.close()


def _spare(python: str | None) -> Worker:
    # The demos need that import. A project's environment may not have it.
    return Worker(python) if python else Worker(None, _SLOW_IMPORT)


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
        return run.invocation_at(run.at(cursor.at)).target


POOL = Pool()
